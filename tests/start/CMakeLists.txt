add_executable(start_store_test store_test.c)
target_link_libraries(start_store_test PRIVATE covey_test_support covey)
add_test(NAME start_store_test COMMAND start_store_test)
set_tests_properties(start_store_test PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)

add_executable(start_member member.c)
target_link_libraries(start_member PRIVATE covey)
add_executable(mock_torch mock_torch.c)

add_shell_tests(start env_test.sh)
# PMIx and MPI are not built with the sanitizers, which then see races and leaks in them.
if(NOT COVEY_SANITIZE)
  add_shell_tests(start_mpirun mpirun_test.sh)
  # For `make launchers`.
  add_shell_tests(launchers_slurm slurm_test.sh)
  add_shell_tests(launchers_torchrun torchrun_test.sh)
endif()
