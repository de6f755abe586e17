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
foreach(stem ofi succession window_memory)
  target_sources(api_${stem}_test PRIVATE ../chaos/leftovers.c)
endforeach()

# The same promises hold over TCP.
foreach(stem agree argument buffer collective comm detection failure group grow huge interrupt
        message mismatch option process random request revoke sandbox shaped shrink succession
        teardown window window_argument window_failure)
  add_network_test(tcp_${stem}_test api_${stem}_test tcp tcp)
endforeach()

# The tests of rails take the link of TEST_NETWORK. More of this kind are in ../fabric.
add_network_test(ofi_rail_loss_test api_rail_loss_test ofi ofi)
if(NOT COVEY_SANITIZE)
  add_network_test(ofi_rail_test api_rail_test ofi ofi)
endif()

# And across machines, where a job has both links.
function(add_layout_test stem network)
  string(REGEX REPLACE "[+ ]" "_" suffix "${network}")
  add_network_test(machines_${stem}_${suffix} api_${stem}_test "${network}" machines)
endfunction()

foreach(stem collective failure random window)
  add_layout_test(${stem} 3+1+2)
endforeach()
if(NOT COVEY_SANITIZE)
  foreach(stem agree detection group grow message mismatch request revoke shrink)
    add_layout_test(${stem} 3+1+2)
  endforeach()
  foreach(network 1+1 2+2 interleaved "interleaved ipv6 reproducible")
    add_layout_test(collective "${network}")
  endforeach()
  # The other layouts contain these, and api_algorithm_test runs every algorithm on them.
  set_tests_properties(machines_collective_1_1 machines_collective_2_2 PROPERTIES LABELS soak)
endif()

# Some minutes of fresh seeds, for `make soak`.
add_test(NAME api_random_soak COMMAND api_random_test)
set_tests_properties(api_random_soak PROPERTIES TIMEOUT 7200 LABELS soak ENVIRONMENT PROGRAMS=3000)

# All but `huge` have deadlines that must be met, and its gigabytes can stall a machine.
foreach(stem comm failure huge)
  set_tests_properties(api_${stem}_test tcp_${stem}_test PROPERTIES RUN_SERIAL ON)
endforeach()
set_tests_properties(machines_failure_3_1_2 api_stranger_test PROPERTIES RUN_SERIAL ON)

# `make endure` runs it for long. A sanitizer's allocator would hide what it looks for.
add_executable(endurance endurance/main.c endurance/mix.c endurance/vitals.c)
target_link_libraries(endurance PRIVATE covey_test_support covey)
if(NOT COVEY_SANITIZE)
  add_test(NAME api_endurance COMMAND endurance 0.12)
  set_tests_properties(api_endurance PROPERTIES TIMEOUT 900 LABELS api)
endif()
