# Compiles the kernels into a fatbin that the library embeds. Without nvcc all else builds as it is,
# and a call that needs a GPU gives COVEY_ERR_UNSUPPORTED.
set(COVEY_CUDA_ARCHS "80;90" CACHE STRING
    "Compute capabilities to compile for; the driver compiles the last one's PTX for newer GPUs")

find_program(COVEY_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NOT COVEY_NVCC)
  message(STATUS "CUDA kernels: not built")
  return()
endif()

# An older nvcc does not know the newer GPUs, which then run the PTX of one that it does know.
execute_process(COMMAND ${COVEY_NVCC} --list-gpu-arch OUTPUT_VARIABLE known_archs ERROR_QUIET)
foreach(arch ${COVEY_CUDA_ARCHS})
  string(REGEX MATCH "^[0-9]+" number ${arch})
  if(known_archs AND NOT known_archs MATCHES "compute_${number}\n")
    message(WARNING "${COVEY_NVCC} cannot compile for compute capability ${arch}; it is left out")
  else()
    list(APPEND archs ${arch})
  endif()
endforeach()

# Every nvcc refuses a host compiler that is too new for it, even for an empty file.
execute_process(COMMAND ${COVEY_NVCC} -E -x cu /dev/null
                RESULT_VARIABLE nvcc_failed OUTPUT_QUIET ERROR_VARIABLE nvcc_error)
if(nvcc_failed OR NOT archs)
  message(FATAL_ERROR "${COVEY_NVCC} cannot compile Covey's kernels for ${COVEY_CUDA_ARCHS}. "
                      "Point CUDA_HOME at another toolkit, or build for CPUs only:\n"
                      "  COVEY_CUDA=off pip install ...\n  make CUDA=off\n${nvcc_error}")
endif()
message(STATUS "CUDA kernels: ${COVEY_NVCC}, for ${archs}")

set(COVEY_KERNELS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels.cu)
set(fatbin ${PROJECT_BINARY_DIR}/kernels.fatbin)
file(GLOB kernel_headers CONFIGURE_DEPENDS include/* src/device/*.h src/device/cuda/*.cuh)
foreach(arch ${archs})
  list(APPEND COVEY_CUDA_TARGETS -gencode=arch=compute_${arch},code=sm_${arch})
  set(kernel_ptx -gencode=arch=compute_${arch},code=compute_${arch})
endforeach()
list(APPEND COVEY_CUDA_TARGETS ${kernel_ptx})

# No fused multiply-add: results must be the CPU's.
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${COVEY_NVCC} -fatbin -std=c++17 -fmad=false ${COVEY_CUDA_TARGETS}
          -Xfatbin=-compress-all "-DPORTABLE=static __device__ inline"
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
          ${COVEY_KERNELS} -o ${fatbin}
  DEPENDS ${COVEY_KERNELS} ${kernel_headers} src/base/types.h src/reduce/grid.h
          src/reduce/philox.h src/trace/blemish.h
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)
target_sources(covey_objects PRIVATE ${fatbin})
set_source_files_properties(src/device/cuda/context.c PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS KERNELS_FATBIN="${fatbin}")

# An ordinary CUDA program that uses the library, as a target that is built on request. Further
# arguments go to nvcc.
function(add_cuda_program name source)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  file(GLOB headers ${CMAKE_CURRENT_SOURCE_DIR}/*.cuh)
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${COVEY_NVCC} -O2 -std=c++17 ${COVEY_CUDA_TARGETS} -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${ARGN} -L$<TARGET_FILE_DIR:covey> -lcovey
            -Xlinker=-rpath,$<TARGET_FILE_DIR:covey> -o ${program}
    DEPENDS ${source} covey ${PROJECT_SOURCE_DIR}/include/covey_device.cuh ${headers}
    VERBATIM)
  add_custom_target(${name}_program DEPENDS ${program})
endfunction()
