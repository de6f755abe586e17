add_executable(simulator caller.c faults.c judge.c main.c network.c schedule.c world.c)
target_link_libraries(simulator PRIVATE covey_test_support covey_inner)

# A short slice, the same every time. `make simulate` runs the campaign.
add_test(NAME simulator COMMAND simulator)
set_tests_properties(simulator PROPERTIES TIMEOUT 900)
