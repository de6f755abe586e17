# Each vector unit against the scalar one: this processor's natively, and NEON under qemu-user.
file(GLOB reduce_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/reduce/*)
set(reduce_sources ${reduce_files} ${PROJECT_SOURCE_DIR}/src/base/types.c)
list(FILTER reduce_sources INCLUDE REGEX "\\.c$")

add_executable(vector_test vector_test.c)
target_include_directories(vector_test PRIVATE ..)
target_link_libraries(vector_test PRIVATE covey_inner)

# No test, but the benchmark of a kernel that the public header does not show.
add_executable(narrow_core narrow_core.c)
target_link_libraries(narrow_core PRIVATE race covey_inner)

function(add_vector_test unit)
  add_test(NAME vector_${unit}_test COMMAND ${ARGN})
  set_tests_properties(vector_${unit}_test PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

add_vector_test(avx2 vector_test avx2)
add_vector_test(avx512 vector_test avx512)

find_program(AARCH64_GCC aarch64-linux-gnu-gcc)
find_program(QEMU_AARCH64 NAMES qemu-aarch64 qemu-aarch64-static)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_vector_test(neon vector_test neon)
elseif(COVEY_SANITIZE)
  add_vector_test(neon sh -c "echo 'neon: skipped: the cross build has no sanitizers' && exit 77")
elseif(NOT AARCH64_GCC OR NOT QEMU_AARCH64)
  add_vector_test(neon sh -c
                  "echo 'neon: skipped: it needs aarch64-linux-gnu-gcc and qemu-aarch64' && exit 77")
else()
  set(program ${CMAKE_CURRENT_BINARY_DIR}/vector_test_aarch64)
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${AARCH64_GCC} -std=c11 -O2 -ffp-contract=off -Wall -Wextra -D_GNU_SOURCE -static
            -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/tests
            ${CMAKE_CURRENT_SOURCE_DIR}/vector_test.c ${reduce_sources} -lm -o ${program}
    DEPENDS vector_test.c modes.h ${reduce_files} ${reduce_sources}
            ${PROJECT_SOURCE_DIR}/src/base/types.h
    COMMENT "Building vector_test for AArch64"
    VERBATIM)
  add_custom_target(vector_test_cross ALL DEPENDS ${program})
  add_vector_test(neon ${QEMU_AARCH64} ${program} neon)
endif()
