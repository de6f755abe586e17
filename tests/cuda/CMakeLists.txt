# Tests run twice: on the GPU, where they are skipped without one, and on a stand-in for the
# driver, which runs the same kernels on host threads. The stand-in proves nothing about a GPU.
# Each of the two runs again with COVEY_LINKS=tcp.
if(NOT COVEY_KERNELS)
  add_test(NAME cuda COMMAND sh -c "echo 'skipped: built without nvcc'; exit 77")
  set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77 LABELS cuda)
  return()
endif()

get_filename_component(nvcc_folder ${COVEY_NVCC} DIRECTORY)
find_path(COVEY_CUDA_INCLUDE cuda_fp8.h HINTS ${nvcc_folder}/../include REQUIRED)

enable_language(CXX)
set(standin_folder ${PROJECT_BINARY_DIR}/standin)
add_library(cuda_standin SHARED standin/kernels.cpp standin/memory.cpp standin/streams.cpp)
# The project's warnings about prototypes are for C alone, and LeakSanitizer can crash on the
# dynamic thread-local storage of a library that is loaded at run time.
get_target_property(options cuda_standin COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes -Wmissing-prototypes)
set_target_properties(cuda_standin PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${standin_folder} CXX_STANDARD 17
  COMPILE_OPTIONS "${options};-O1;-fno-strict-aliasing;-Wno-unknown-pragmas;-ftls-model=initial-exec")
target_include_directories(cuda_standin PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(cuda_standin SYSTEM PRIVATE ${COVEY_CUDA_INCLUDE})
target_link_libraries(cuda_standin PRIVATE Threads::Threads)

add_library(cuda_test_support STATIC gpu.c)
target_include_directories(cuda_test_support SYSTEM PUBLIC ${COVEY_CUDA_INCLUDE})
target_link_libraries(cuda_test_support PUBLIC covey_test_support ${CMAKE_DL_LIBS}
                      covey)

file(GLOB cuda_tests CONFIGURE_DEPENDS *_test.c)
foreach(source ${cuda_tests})
  get_filename_component(stem ${source} NAME_WE)
  set(name cuda_${stem})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE cuda_test_support)
  add_dependencies(${name} cuda_standin)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS cuda)
  add_network_test(cuda_tcp_${stem} ${name} tcp cuda_tcp)
  if(NOT stem STREQUAL huge_test)
    add_test(NAME standin_${stem} COMMAND ${name})
    set_tests_properties(standin_${stem} PROPERTIES TIMEOUT 900 LABELS standin
                         ENVIRONMENT LD_LIBRARY_PATH=${standin_folder})
    add_network_test(standin_tcp_${stem} ${name} tcp standin_tcp LD_LIBRARY_PATH=${standin_folder})
  endif()
endforeach()

set(window_kernels ${CMAKE_CURRENT_BINARY_DIR}/window_kernels.fatbin)
add_custom_command(
  OUTPUT ${window_kernels}
  COMMAND ${COVEY_NVCC} -fatbin ${COVEY_CUDA_TARGETS} -I${PROJECT_SOURCE_DIR}/include
          ${CMAKE_CURRENT_SOURCE_DIR}/window_kernels.cu -o ${window_kernels}
  DEPENDS window_kernels.cu window_kernels.h ${PROJECT_SOURCE_DIR}/include/covey_device.cuh
  VERBATIM)
add_library(cuda_stage STATIC stage.c ${window_kernels})
target_link_libraries(cuda_stage PUBLIC cuda_test_support)
set_source_files_properties(stage.c PROPERTIES
  OBJECT_DEPENDS ${window_kernels} COMPILE_DEFINITIONS KERNELS_FATBIN="${window_kernels}")
foreach(stem window window_kernel window_failure)
  target_link_libraries(cuda_${stem}_test PRIVATE cuda_stage)
endforeach()

# NVRTC needs no GPU. It is not built for sanitizers.
find_library(COVEY_NVRTC nvrtc HINTS ${nvcc_folder}/../lib64 ${nvcc_folder}/../lib)
if(COVEY_NVRTC AND NOT COVEY_SANITIZE)
  add_executable(nvrtc_test nvrtc.c)
  target_include_directories(nvrtc_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(nvrtc_test SYSTEM PRIVATE ${COVEY_CUDA_INCLUDE})
  target_compile_definitions(nvrtc_test PRIVATE INCLUDE_FOLDER="${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(nvrtc_test PRIVATE ${COVEY_NVRTC})
  add_test(NAME nvrtc_test COMMAND nvrtc_test)
else()
  add_test(NAME nvrtc_test COMMAND sh -c "echo 'skipped: no NVRTC, or a sanitizer'; exit 77")
endif()
set_tests_properties(nvrtc_test PROPERTIES SKIP_RETURN_CODE 77 LABELS standin)

# These have deadlines that must be met.
set_tests_properties(standin_order_test standin_destroy_test standin_tcp_order_test
                     standin_tcp_destroy_test PROPERTIES RUN_SERIAL ON)

# It needs network namespaces.
set_tests_properties(standin_hierarchy_test PROPERTIES SKIP_RETURN_CODE 77)
