find_library(CMOCKA cmocka REQUIRED)

# Every unit/*_test.c is a cmocka program that may use the library's inner headers.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
if(COVEY_SANITIZE MATCHES thread) # these compute for long, and start no thread
  list(FILTER unit_tests EXCLUDE REGEX "/(algorithm|braid|rounding|survey|tuner|verify)_test.c$")
endif()
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE covey_inner ${CMOCKA})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
target_link_options(nics_test PRIVATE LINKER:--wrap=dlopen,--wrap=device_add_pci)
target_link_options(shortage_test PRIVATE LINKER:--wrap=getrandom)

# Runs a program's jobs on a network, in the words of support/network.h. More arguments go into the
# environment.
function(add_network_test name program network label)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS ${label}
                       ENVIRONMENT "TEST_NETWORK=${network};${ARGN}")
endfunction()

add_subdirectory(strict)
add_subdirectory(support)
target_link_libraries(remote_test PRIVATE covey_test_support covey_inner)
add_network_test(ofi_remote_test remote_test ofi ofi)
add_subdirectory(api)
add_subdirectory(chaos)
add_subdirectory(faults)
add_subdirectory(sim)
add_subdirectory(reduce)
add_subdirectory(cuda)
add_subdirectory(plugin)
add_subdirectory(fabric)
add_subdirectory(nccl)
add_subdirectory(fuzz)

# Each function test_* of the script is a test. See harness.sh.
function(add_shell_tests prefix script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} heads REGEX "^test_[a-z_]+\\(\\) {$")
  foreach(head ${heads})
    string(REGEX REPLACE "^test_([a-z_]+).*" "\\1" name ${head})
    add_test(NAME ${prefix}_${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${name})
    set_tests_properties(${prefix}_${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT
      "SOURCE=${PROJECT_SOURCE_DIR};BUILT=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER}")
  endforeach()
endfunction()

add_subdirectory(start)
add_subdirectory(why)

add_shell_tests(command command/main_test.sh)
add_shell_tests(command_topology command/topology_test.sh)
add_executable(blueprint command/blueprint.c)
target_include_directories(blueprint PRIVATE .)
target_link_libraries(blueprint PRIVATE covey_inner)
add_shell_tests(command_run command/run_test.sh)
add_shell_tests(command_restart command/restart_test.sh)
add_executable(joiner command/joiner.c)
target_link_libraries(joiner PRIVATE covey)
add_shell_tests(command_bench command/bench_test.sh)
add_shell_tests(command_tune command/tune_test.sh)
add_executable(faulty_covey command/faulty_allreduce.c)
target_link_libraries(faulty_covey PRIVATE command_objects)
target_link_options(faulty_covey PRIVATE LINKER:--wrap=covey_allreduce)
add_shell_tests(bench_recovery command/recovery_bench_test.sh)
add_shell_tests(command_network command/network_test.sh)
add_executable(listener command/listener.c)
target_link_libraries(listener PRIVATE covey)
set(crowd command_network_hundreds_of_ranks_over_tcp_with_few_descriptors)
set_tests_properties(${crowd} PROPERTIES TIMEOUT 600 RUN_SERIAL ON)
if(COVEY_SANITIZE)
  set_property(TEST ${crowd} APPEND PROPERTY ENVIRONMENT MANY_RANKS=32)
endif()

# A sanitized library is not what users get, and does not link without its runtime.
if(NOT COVEY_SANITIZE)
  add_shell_tests(project project/project_test.sh)
  add_shell_tests(bench_surface command/surface_bench_test.sh)
endif()

# Last, since it looks at all the tests above.
add_subdirectory(schedule)
