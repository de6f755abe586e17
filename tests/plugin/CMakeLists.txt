# Every *_test.c is a cmocka program that loads the plugin and drives it as NVIDIA's NCCL does. More
# networks are in ../fabric.
add_library(plugin_test_support STATIC driver.c traffic.c crew.c ../chaos/leftovers.c)
target_include_directories(plugin_test_support PUBLIC ${PROJECT_SOURCE_DIR}/adapters)
target_compile_definitions(plugin_test_support PRIVATE PLUGIN_FILE="$<TARGET_FILE:covey_plugin>")
target_link_libraries(plugin_test_support PUBLIC covey_test_support covey ${CMAKE_DL_LIBS})
add_dependencies(plugin_test_support covey_plugin)

foreach(stem net failure rma rail read tuner)
  add_executable(plugin_${stem}_test ${stem}_test.c)
  target_link_libraries(plugin_${stem}_test PRIVATE plugin_test_support)
  add_network_test(plugin_${stem}_test plugin_${stem}_test shm plugin)
endforeach()
foreach(stem net rma)
  add_network_test(ofi_plugin_${stem}_test plugin_${stem}_test ofi plugin)
endforeach()
add_network_test(rails_plugin_net_test plugin_net_test "1+1 rails=2" plugin)

# As in ../cuda: on the GPU, and on the stand-in for the driver.
if(COVEY_KERNELS)
  add_executable(plugin_gpu_test gpu_test.c)
  target_link_libraries(plugin_gpu_test PRIVATE plugin_test_support cuda_test_support)
  add_dependencies(plugin_gpu_test cuda_standin)
  add_network_test(cuda_plugin_test plugin_gpu_test shm cuda)
  add_network_test(standin_plugin_test plugin_gpu_test shm standin
                   LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin)
endif()
