# A test takes three of CTest's slots, and scripts/run-tests gives it three for each job. A test
# that mostly sleeps through deadlines takes one, so three of those run in the place of one other.

# Each uses at most a quarter of a core. Under a sanitizer none does.
set(sleepers
    "^(api|tcp|machines)_(agree|detection|grow|interrupt|shrink|succession|window_failure)_"
    "^(api|ofi|fabric_.*)_rail(_loss)?(_test)?$"
    "^api_(absence|cluster|founding|parting|partition|shortage)_test$" "^(join|start_store)_test$"
    "^why_fault_[tm]" "^why_re" "plugin_(failure|rma|rail|read)(_test)?$")
list(JOIN sleepers "|" sleepers)

function(list_tests folder out)
  get_directory_property(tests DIRECTORY ${folder} TESTS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    list_tests(${child} more)
    list(APPEND tests ${more})
  endforeach()
  set(${out} ${tests} PARENT_SCOPE)
endfunction()

list_tests(${PROJECT_SOURCE_DIR}/tests busy)
set(idle ${busy})
if(COVEY_SANITIZE)
  set(idle "")
else()
  list(FILTER idle INCLUDE REGEX "${sleepers}")
  list(FILTER busy EXCLUDE REGEX "${sleepers}")
endif()

# CMake cannot set properties of another folder's tests, but CTest can. Sleepers start first, so
# that they fill the slots together and none is left to run alone at the end.
set(script ${CMAKE_CURRENT_BINARY_DIR}/slots.cmake)
file(WRITE ${script} "set_tests_properties(${busy} PROPERTIES PROCESSORS 3)\n")
if(idle)
  file(APPEND ${script} "set_tests_properties(${idle} PROPERTIES COST 1000)\n")
endif()
set_directory_properties(PROPERTIES TEST_INCLUDE_FILES ${script})
