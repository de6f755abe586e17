# `make test-fabric`: the suites of the other folders, over ofi and over rails. The label
# fabric_slice picks a few minutes of them, with each suite, protocol and personality.

# add_fabric_test(NAME PROGRAM NETWORK [SLICE] [ENV NAME=value...])
function(add_fabric_test name program network)
  cmake_parse_arguments(test SLICE "" ENV ${ARGN})
  add_network_test(fabric_${name} ${program} "${network}" fabric ${test_ENV})
  if(test_SLICE)
    set_property(TEST fabric_${name} APPEND PROPERTY LABELS fabric_slice)
  endif()
  if(program MATCHES "^(api_failure_test|chaos)$") # their deadlines must be met
    set_tests_properties(fabric_${name} PROPERTIES RUN_SERIAL ON)
  endif()
endfunction()

# add_suites(NAME NETWORK [SLICE suite...] [MORE suite...]) runs api_<suite>_test.
function(add_suites name network)
  cmake_parse_arguments(suites "" "" "SLICE;MORE" ${ARGN})
  foreach(suite ${suites_SLICE})
    add_fabric_test(${name}_${suite} api_${suite}_test "${network}" SLICE)
  endforeach()
  foreach(suite ${suites_MORE})
    if(NOT suite IN_LIST suites_SLICE)
      add_fabric_test(${name}_${suite} api_${suite}_test "${network}")
    endif()
  endforeach()
endfunction()

set(data collective message window)
set(all ${data} failure window_failure)

# Real providers.
add_suites(tagged tagged SLICE window MORE ${all} rail rail_loss)
add_suites(write write SLICE collective failure MORE ${all} rail rail_loss)
add_suites(rxm_tagged "provider=tcp+ofi_rxm tagged" MORE ${all} rail_loss)
# With writes it crashes when a connection ends, so Covey does not choose them there by itself.
add_suites(rxm_write "provider=tcp+ofi_rxm write" SLICE message MORE ${data})
# udp;ofi_rxd is left out: in libfabric 1.17 its fi_cq_read at times never returns.
add_suites(sockets provider=sockets MORE message)

# What hardware demands, and all that it may do short of failing.
set(unruly faults=reorder+delay+again)
add_suites(efa "strict=efa ${unruly}" SLICE message window_failure MORE ${all})
add_suites(efa_tagged "strict=efa tagged ${unruly}" MORE ${data})
add_suites(efa_direct "strict=efa-direct ${unruly}" SLICE window MORE ${all})
add_suites(verbs "strict=verbs ${unruly}" SLICE window_failure MORE ${all})
add_suites(cxi "strict=cxi ${unruly}" SLICE window MORE ${all})
add_suites(cxi_write "strict=cxi write ${unruly}" MORE ${data})

# The links' contract.
foreach(network tagged write provider=tcp+ofi_rxm strict=efa strict=efa-direct strict=verbs strict=cxi)
  string(MAKE_C_IDENTIFIER ${network} name)
  if(network MATCHES strict)
    string(APPEND network " ${unruly}")
  endif()
  add_fabric_test(contract_${name} remote_test "${network}" SLICE)
endforeach()

# Operations that fail, or that land after they were given up. A lone rail may then be left for TCP.
foreach(personality efa efa-direct verbs cxi)
  string(REPLACE - _ name ${personality})
  set(words "strict=${personality} hasty fallback faults=reorder")
  add_suites(${name}_fail "${words}+fail=1000" MORE ${data})
  add_suites(${name}_late "${words}+late=2000" MORE ${data})
endforeach()
set_property(TEST fabric_verbs_fail_message fabric_efa_direct_late_window
             APPEND PROPERTY LABELS fabric_slice)

# Rails between machines whose own ranks share memory.
add_suites(rails "3+1+2 rails=2" SLICE message window MORE ${all})
add_suites(ofi_rails "3+1+2 rails=2 ofi" MORE ${all})

# The plugins for NCCL. Where a provider may fill memory in any order, they read only without LL128.
foreach(network tagged provider=tcp+ofi_rxm strict=efa strict=efa-direct strict=verbs strict=cxi)
  string(MAKE_C_IDENTIFIER ${network} name)
  if(network MATCHES strict)
    string(APPEND network " hasty fallback ${unruly}+fail=500")
  endif()
  foreach(suite net rma)
    add_fabric_test(${name}_plugin_${suite} plugin_${suite}_test "${network}" ENV NCCL_PROTO=^LL128)
  endforeach()
endforeach()
add_fabric_test(ofi_plugin_failure plugin_failure_test ofi SLICE)
add_fabric_test(ofi_plugin_rail plugin_rail_test ofi SLICE)
add_fabric_test(rails_plugin_failure plugin_failure_test "1+1 rails=2")
set_property(TEST fabric_strict_efa_plugin_net fabric_strict_cxi_plugin_rma
             APPEND PROPERTY LABELS fabric_slice)

add_fabric_test(chaos_ofi chaos shm SLICE ENV CHAOS_NETWORK=ofi CHAOS_SEED=1 CHAOS_RUNS=20)
add_fabric_test(chaos_rails chaos shm SLICE ENV CHAOS_NETWORK=rails=2 CHAOS_SEED=101 CHAOS_RUNS=20)
add_fabric_test(chaos_ofi_rails chaos shm ENV "CHAOS_NETWORK=ofi rails=2" CHAOS_SEED=201 CHAOS_RUNS=40)
add_fabric_test(chaos_strict chaos shm ENV "CHAOS_NETWORK=strict=efa ${unruly}" CHAOS_SEED=301
                CHAOS_RUNS=40)

if(COVEY_KERNELS)
  add_fabric_test(standin_collective cuda_collective_test ofi
                  ENV LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
endif()
