# What the suites of the public API share. It calls the library, and leaves the choice of the shared
# or the inner one to the program that links it.
add_library(covey_test_support STATIC check.c job.c layout.c ledger.c network.c recipe.c
                                      reference.c setting.c sweep.c trial.c trial_call.c)
target_include_directories(covey_test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(covey_test_support PUBLIC ${CMOCKA} Threads::Threads m)
# Jobs and recipes are written with their first fields only.
target_compile_options(covey_test_support PUBLIC -Wno-missing-field-initializers)
if(COVEY_SANITIZE)
  target_compile_definitions(covey_test_support PUBLIC TESTS_SANITIZED)
endif()
if(COVEY_SANITIZE MATCHES thread)
  target_compile_definitions(covey_test_support PUBLIC TESTS_UNDER_TSAN)
endif()
