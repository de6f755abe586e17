cmake_minimum_required(VERSION 3.18)
project(covey VERSION 0.1.0 LANGUAGES C)

set(COVEY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
option(COVEY_TESTS "Build the tests" ON)
option(COVEY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
# Assertions stay on: they guard the library's invariants, and none is on the small path.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
# No fused multiply-add: results must not depend on the processor.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off $<$<BOOL:${COVEY_WERROR}>:-Werror>)
if(COVEY_SANITIZE)
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

file(GLOB_RECURSE COVEY_SOURCES CONFIGURE_DEPENDS src/*.c)
add_library(covey_objects OBJECT ${COVEY_SOURCES})
target_include_directories(covey_objects PUBLIC include src)
target_compile_options(covey_objects PRIVATE -fvisibility=hidden -fno-semantic-interposition)
target_link_libraries(covey_objects PUBLIC Threads::Threads OpenSSL::Crypto ${CMAKE_DL_LIBS} m)

# The same code with its inner symbols reachable, for the command and the tests.
add_library(covey_inner STATIC $<TARGET_OBJECTS:covey_objects>)
target_link_libraries(covey_inner PUBLIC covey_objects)

if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
