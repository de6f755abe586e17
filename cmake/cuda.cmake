# Compiles the kernels into a fatbin that the library embeds. Without nvcc all else builds as it is,
# and a call that needs a GPU gives COVEY_ERR_UNSUPPORTED.
set(COVEY_CUDA_ARCHS "80;90" CACHE STRING
    "Compute capabilities to compile for; the driver compiles the last one's PTX for newer GPUs")

find_program(COVEY_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin)
if(NOT COVEY_NVCC)
  message(STATUS "CUDA kernels: not built")
  return()
endif()
message(STATUS "CUDA kernels: ${COVEY_NVCC}, for ${COVEY_CUDA_ARCHS}")

set(COVEY_KERNELS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels.cu)
set(fatbin ${PROJECT_BINARY_DIR}/kernels.fatbin)
file(GLOB kernel_headers CONFIGURE_DEPENDS src/device/cuda/*.cuh)
foreach(arch ${COVEY_CUDA_ARCHS})
  list(APPEND COVEY_CUDA_TARGETS -gencode=arch=compute_${arch},code=sm_${arch})
  set(kernel_ptx -gencode=arch=compute_${arch},code=compute_${arch})
endforeach()
list(APPEND COVEY_CUDA_TARGETS ${kernel_ptx})

# No fused multiply-add: results must be the CPU's.
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${COVEY_NVCC} -fatbin -std=c++17 -fmad=false ${COVEY_CUDA_TARGETS}
          -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
          ${COVEY_KERNELS} -o ${fatbin}
  DEPENDS ${COVEY_KERNELS} ${kernel_headers} src/device/script.h src/base/types.h
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)
target_sources(covey_objects PRIVATE ${fatbin})
set_source_files_properties(src/device/cuda/context.c PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS KERNELS_FATBIN="${fatbin}")
