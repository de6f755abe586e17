add_library(race STATIC race.c gauge.c)
target_include_directories(race PUBLIC .)
target_link_libraries(race PUBLIC covey m)
# The rewriting is part of every contender's time, so it should take as little as it can.
target_compile_options(race PUBLIC -O3)

add_executable(versus_hand versus_hand.c)
target_link_libraries(versus_hand PRIVATE race)

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(versus_mpi versus_mpi.c)
  target_link_libraries(versus_mpi PRIVATE race MPI::MPI_C)
endif()

foreach(name footprint line_rate startup)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE race)
endforeach()

add_subdirectory(recovery)

# Ordinary CUDA programs, which nvcc builds on request: ninja cuda_bench
if(COVEY_KERNELS)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cuda_allreduce)
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${COVEY_NVCC} -O2 -std=c++17 ${COVEY_CUDA_TARGETS} -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_allreduce.cu -L$<TARGET_FILE_DIR:covey> -lcovey
            -Xlinker=-rpath,$<TARGET_FILE_DIR:covey> -o ${program}
    DEPENDS cuda_allreduce.cu covey
    VERBATIM)
  set(floor ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cuda_switch)
  add_custom_command(
    OUTPUT ${floor}
    COMMAND ${COVEY_NVCC} -O2 -std=c++17 ${COVEY_CUDA_TARGETS}
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_switch.cu -lcuda -o ${floor}
    DEPENDS cuda_switch.cu
    VERBATIM)
  add_custom_target(cuda_bench DEPENDS ${program} ${floor})
endif()
