cmake_minimum_required(VERSION 3.18)

file(STRINGS include/covey.h version_lines REGEX "^#define COVEY_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version_lines}")
list(JOIN version . version)
project(covey VERSION ${version} LANGUAGES C
        DESCRIPTION "Collective communication on host and CUDA memory")

set(COVEY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
option(COVEY_COVERAGE "Count the lines of src/ that run, for gcov" OFF)
option(COVEY_CUDA "Build the CUDA kernels, if nvcc is found" ON)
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

add_compile_definitions(_GNU_SOURCE GPU_VENDOR_HEADER="device/cuda/vendor.h")
# No fused multiply-add, whatever CFLAGS says: results must not depend on the processor or the build.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fno-fast-math -ffp-contract=off $<$<BOOL:${COVEY_WERROR}>:-Werror>)
if(COVEY_SANITIZE)
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
  # ThreadSanitizer cannot see fences, but ours only hasten wake-ups and guard no data.
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)
find_package(OpenSSL COMPONENTS Crypto)
if(NOT OpenSSL_FOUND)
  message(FATAL_ERROR "Covey needs OpenSSL's headers. To get them:\n"
                      "  sudo apt-get install libssl-dev    # Debian, Ubuntu\n"
                      "  sudo dnf install openssl-devel     # Fedora, RHEL\n")
endif()

file(GLOB_RECURSE COVEY_SOURCES CONFIGURE_DEPENDS src/*.c)
add_library(covey_objects OBJECT ${COVEY_SOURCES})
target_include_directories(covey_objects PUBLIC include src)
target_compile_options(covey_objects PRIVATE -fvisibility=hidden -fno-semantic-interposition)
set(COVEY_DEPENDENCIES Threads::Threads OpenSSL::Crypto ${CMAKE_DL_LIBS} m)
target_link_libraries(covey_objects PUBLIC ${COVEY_DEPENDENCIES})

# Two fresh 8-byte stores read back by one 16-byte load stall the small path.
file(GLOB small_path_sources src/comm/*.c src/exec/*.c)
set_source_files_properties(${small_path_sources} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

include(cmake/rails.cmake)
if(COVEY_CUDA)
  include(cmake/cuda.cmake)
endif()
if(COVEY_COVERAGE)
  include(cmake/coverage.cmake)
endif()

# The same code with its inner symbols reachable, for the command and the tests.
add_library(covey_inner STATIC $<TARGET_OBJECTS:covey_objects>)
target_link_libraries(covey_inner PUBLIC covey_objects)

include(cmake/libraries.cmake)
add_subdirectory(adapters/nccl)
add_subdirectory(adapters/plugin)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
add_library(command_objects OBJECT ${command_sources})
target_include_directories(command_objects PUBLIC cli)
target_link_libraries(command_objects PUBLIC covey_inner)
add_executable(covey_command)
set_target_properties(covey_command PROPERTIES OUTPUT_NAME covey)
target_link_libraries(covey_command PRIVATE command_objects)

include(cmake/package.cmake)
if(SKBUILD)
  include(cmake/python.cmake)
  return()
endif()

add_library(example_model OBJECT examples/model.c)
foreach(name train elastic)
  add_executable(${name} examples/${name}.c)
  target_link_libraries(${name} PRIVATE example_model covey m)
endforeach()
if(COVEY_KERNELS)
  add_cuda_program(cuda_put_signal examples/cuda/put_signal.cu)
  add_custom_target(cuda_examples)
  add_dependencies(cuda_examples cuda_put_signal_program)
endif()

# What plain `make` builds and `make install` installs.
add_custom_target(product)
add_dependencies(product covey covey_static covey_nccl covey_plugin covey_command)
include(cmake/install.cmake)

add_subdirectory(bench)

if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
