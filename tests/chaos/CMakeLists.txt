add_executable(chaos actor.c calls.c errands.c journal.c judge.c leftovers.c main.c run.c scenario.c
                     trap.c)
target_link_libraries(chaos PRIVATE covey_test_support covey)

# A short slice, the same every time. `make chaos` runs the campaign.
add_test(NAME chaos COMMAND chaos)
set_tests_properties(chaos PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 RUN_SERIAL ON)
