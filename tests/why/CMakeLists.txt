# `covey why`, `top` and `trace` on real jobs with planted faults, and on dumps that `forge` makes up.
add_executable(forge forge.c)
target_link_libraries(forge PRIVATE covey_inner)
add_shell_tests(why_files files_test.sh)

add_library(why_test_support STATIC asking.c)
target_compile_definitions(why_test_support PRIVATE COMMAND_FILE="$<TARGET_FILE:covey_command>")
target_link_libraries(why_test_support PUBLIC covey_test_support covey)
add_dependencies(why_test_support covey_command)

foreach(stem fault reach recorder)
  add_executable(why_${stem}_test ${stem}_test.c)
  target_link_libraries(why_${stem}_test PRIVATE why_test_support)
  add_network_test(why_${stem}_test why_${stem}_test shm why)
endforeach()
set_target_properties(why_recorder_test PROPERTIES ENABLE_EXPORTS ON)

# FAULT_RANKS and FAULT_STRIDE choose the size, and every how manyth fault.
if(NOT COVEY_SANITIZE)
  add_network_test(why_fault_64 why_fault_test shm why FAULT_RANKS=64 FAULT_STRIDE=7)
  add_network_test(why_fault_machines why_fault_test 1+2+1 why FAULT_STRIDE=3)
endif()
foreach(network shm tcp 3+1+2)
  add_network_test(why_fault_soak_${network} why_fault_test ${network} soak FAULT_RANKS=64)
endforeach()

if(COVEY_KERNELS)
  add_executable(why_gpu_test gpu_test.c)
  target_link_libraries(why_gpu_test PRIVATE why_test_support cuda_test_support)
  add_dependencies(why_gpu_test cuda_standin)
  add_network_test(cuda_why_test why_gpu_test shm cuda)
  add_network_test(standin_why_test why_gpu_test shm standin
                   LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
endif()
