# Every *_test.c is a cmocka program that sees the library as its users do.
file(GLOB api_tests CONFIGURE_DEPENDS *_test.c)
foreach(source ${api_tests})
  get_filename_component(stem ${source} NAME_WE)
  set(name api_${stem})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE covey_test_support covey)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS api)
endforeach()

# Some minutes of fresh seeds, for `make soak`.
add_test(NAME api_random_soak COMMAND api_random_test)
set_tests_properties(api_random_soak PROPERTIES TIMEOUT 7200 LABELS soak ENVIRONMENT PROGRAMS=3000)

# The first two have deadlines that must be met, and the third's gigabytes can stall a machine.
set_tests_properties(api_comm_test api_failure_test api_huge_test PROPERTIES RUN_SERIAL ON)
