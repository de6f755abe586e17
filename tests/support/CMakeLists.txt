# What the suites of the public API share. It calls the library, and leaves the choice of the shared
# or the inner one to the program that links it.
add_library(covey_test_support STATIC
            cable.c check.c fabric.c job.c layout.c ledger.c narrow_model.c narrow_suite.c
            network.c recipe.c reference.c run.c setting.c shaped_suite.c sweep.c transcript.c
            trial.c trial_call.c window_rig.c window_suite.c)
target_include_directories(covey_test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(covey_test_support PUBLIC ${CMOCKA} Threads::Threads m ${CMAKE_DL_LIBS})
set_source_files_properties(fabric.c PROPERTIES COMPILE_DEFINITIONS
  "STRICT_FOLDER=\"${PROJECT_BINARY_DIR}/strict\";UNDER_STAND_IN=\"${STRICT_REAL_LIBFABRIC}\"")
if(TARGET strict_fabric)
  add_dependencies(covey_test_support strict_fabric)
endif()
# Jobs and recipes are written with their first fields only.
target_compile_options(covey_test_support PUBLIC -Wno-missing-field-initializers)
if(COVEY_SANITIZE)
  target_compile_definitions(covey_test_support PUBLIC TESTS_SANITIZED)
endif()
if(COVEY_SANITIZE MATCHES thread)
  target_compile_definitions(covey_test_support PUBLIC TESTS_UNDER_TSAN)
endif()
