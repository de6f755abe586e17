# The strict fabric, and its own tests. fabric.c is the manual. A test that runs under it depends on
# the target strict_fabric, and has ${PROJECT_BINARY_DIR}/strict on LD_LIBRARY_PATH.
find_path(STRICT_FABRIC_INCLUDE rdma/fabric.h)
find_library(STRICT_REAL_LIBFABRIC NAMES libfabric.so.1 fabric)
if(NOT STRICT_FABRIC_INCLUDE OR NOT STRICT_REAL_LIBFABRIC)
  add_test(NAME strict COMMAND sh -c "echo 'skipped: built without libfabric'; exit 77")
  set_tests_properties(strict PROPERTIES SKIP_RETURN_CODE 77 LABELS strict)
  return()
endif()

set(strict_folder ${PROJECT_BINARY_DIR}/strict)
add_library(strict_fabric SHARED arrive.c av.c bus.c cq.c domain.c endpoint.c fabric.c faults.c
                                 gpu.c hmem.c info.c personality.c post.c read.c region.c rule.c
                                 transmit.c wire.c)
set_target_properties(strict_fabric PROPERTIES
  OUTPUT_NAME fabric SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${strict_folder})
target_include_directories(strict_fabric PRIVATE .. ${PROJECT_SOURCE_DIR}/src
                                                 ${PROJECT_SOURCE_DIR}/include)
target_include_directories(strict_fabric SYSTEM PUBLIC ${STRICT_FABRIC_INCLUDE})
target_compile_definitions(strict_fabric PRIVATE REAL_LIBFABRIC="${STRICT_REAL_LIBFABRIC}")
# LeakSanitizer can crash on the dynamic thread-local storage of a library loaded at run time.
target_compile_options(strict_fabric PRIVATE -fvisibility=hidden -ftls-model=initial-exec)
target_link_options(strict_fabric PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
target_link_libraries(strict_fabric PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB strict_tests CONFIGURE_DEPENDS *_test.c)
if(NOT COVEY_KERNELS) # then there is no stand-in for the CUDA driver
  list(FILTER strict_tests EXCLUDE REGEX /gpu_test.c$)
endif()
add_library(strict_client STATIC client.c)
target_include_directories(strict_client PUBLIC ..)
target_link_libraries(strict_client PUBLIC strict_fabric ${CMOCKA} Threads::Threads)
foreach(source ${strict_tests})
  get_filename_component(stem ${source} NAME_WE)
  add_executable(strict_${stem} ${source})
  target_link_libraries(strict_${stem} PRIVATE strict_client)
  add_test(NAME strict_${stem} COMMAND strict_${stem})
  set_tests_properties(strict_${stem} PROPERTIES TIMEOUT 120 LABELS strict
                       ENVIRONMENT LD_LIBRARY_PATH=${strict_folder})
endforeach()
target_link_libraries(strict_region_test PRIVATE covey_inner)

if(COVEY_KERNELS)
  add_dependencies(strict_gpu_test cuda_standin)
  target_include_directories(strict_gpu_test PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                     ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(strict_gpu_test PRIVATE ${CMAKE_DL_LIBS})
  set_tests_properties(strict_gpu_test PROPERTIES
                       ENVIRONMENT LD_LIBRARY_PATH=${strict_folder}:${PROJECT_BINARY_DIR}/standin)
else()
  add_test(NAME strict_gpu_test COMMAND sh -c "echo 'skipped: built without nvcc'; exit 77")
endif()
set_tests_properties(strict_gpu_test PROPERTIES SKIP_RETURN_CODE 77 LABELS strict)
