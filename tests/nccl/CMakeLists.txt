# Every *_test.c is a cmocka program that sees libnccl.so.2 as a program built for NCCL does.
add_library(nccl_test_support STATIC calls.c ranks.c ../chaos/leftovers.c)
target_link_libraries(nccl_test_support PUBLIC covey_test_support covey_nccl covey ${CMAKE_DL_LIBS})

file(GLOB host_tests CONFIGURE_DEPENDS *_test.c)
list(FILTER host_tests EXCLUDE REGEX "/device_test.c$")
foreach(source ${host_tests})
  get_filename_component(stem ${source} NAME_WE)
  set(name nccl_${stem})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE nccl_test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS nccl)
endforeach()

# As in ../cuda: on the GPU, and on the stand-in for the driver.
if(COVEY_KERNELS)
  add_executable(nccl_device_test device_test.c)
  target_link_libraries(nccl_device_test PRIVATE nccl_test_support cuda_test_support)
  add_dependencies(nccl_device_test cuda_standin)
  add_test(NAME cuda_nccl_test COMMAND nccl_device_test)
  set_tests_properties(cuda_nccl_test PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS cuda)
  add_test(NAME standin_nccl_test COMMAND nccl_device_test)
  set_tests_properties(standin_nccl_test PROPERTIES TIMEOUT 900 LABELS standin
                       ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_standin>)
endif()
