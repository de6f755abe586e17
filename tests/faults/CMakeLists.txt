add_executable(faults calls.c main.c rank.c store.c tally.c trap.c trial.c ways.c
                      ../chaos/leftovers.c)
target_link_libraries(faults PRIVATE covey_test_support covey_inner)
target_compile_definitions(faults PRIVATE MOCK_TORCH="$<TARGET_FILE:mock_torch>")
add_dependencies(faults mock_torch)

# The linker diverts each function for which calls.c has a stand-in.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calls.c)
file(STRINGS calls.c heads REGEX "^[A-Z_]+\\([^,]+, [A-Za-z0-9_]+,")
foreach(head IN LISTS heads)
  string(REGEX REPLACE "^[^,]+, ([A-Za-z0-9_]+),.*" "\\1" name "${head}")
  target_link_options(faults PRIVATE LINKER:--wrap=${name})
endforeach()

# A short slice, drawn with the same seed every time, and for `make soak` all trials.
add_test(NAME faults COMMAND faults)
set_tests_properties(faults PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT FAULTS_TRIALS=64)
add_test(NAME faults_soak COMMAND faults)
set_tests_properties(faults_soak PROPERTIES TIMEOUT 7200 SKIP_RETURN_CODE 77 LABELS soak)

# A library with a sanitizer or with gcov imports what their runtimes need too.
if(NOT COVEY_SANITIZE AND NOT COVEY_COVERAGE)
  add_test(NAME faults_imports COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/imports_test.sh
           $<TARGET_FILE:covey> $<TARGET_FILE:faults> ${CMAKE_CURRENT_SOURCE_DIR}/spared.txt)
endif()
