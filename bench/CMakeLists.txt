add_library(race STATIC race.c gauge.c sums.c)
target_include_directories(race PUBLIC .)
target_link_libraries(race PUBLIC covey m Threads::Threads)
# The rewriting is part of every contender's time, so it should take as little as it can.
target_compile_options(race PUBLIC -O3 -Wno-missing-field-initializers)

add_executable(versus_hand versus_hand.c)
target_link_libraries(versus_hand PRIVATE race)

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(put_signal put_signal.c)
  target_link_libraries(put_signal PRIVATE race MPI::MPI_C)
endif()

foreach(name footprint line_rate narrow_rate plugin_rate rail_cut recording spare_cores
        startup window_allreduce)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE race)
endforeach()

target_include_directories(plugin_rate PRIVATE ${PROJECT_SOURCE_DIR}/adapters)
target_link_libraries(plugin_rate PRIVATE ${CMAKE_DL_LIBS})

# Gloo has only a C++ interface. Its programs are built on request, so that no other target depends on which
# version is installed.
find_library(GLOO_LIBRARY gloo)
find_path(GLOO_HEADERS gloo/allreduce.h)
include(CheckLanguage)
if(GLOO_LIBRARY AND GLOO_HEADERS)
  check_language(CXX)
endif()
if(GLOO_LIBRARY AND GLOO_HEADERS AND CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(HAS_GLOO ON)
endif()

add_subdirectory(recovery)
add_subdirectory(surface)

# Ordinary CUDA programs, which nvcc builds on request: ninja cuda_bench
if(COVEY_KERNELS)
  add_cuda_program(cuda_allreduce cuda_allreduce.cu)
  add_cuda_program(cuda_bandwidth cuda_bandwidth.cu)
  add_cuda_program(cuda_narrow cuda_narrow.cu)
  add_cuda_program(cuda_window cuda_window.cu)
  set(floor ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cuda_switch)
  add_custom_command(
    OUTPUT ${floor}
    COMMAND ${COVEY_NVCC} -O2 -std=c++17 ${COVEY_CUDA_TARGETS}
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_switch.cu -lcuda -o ${floor}
    DEPENDS cuda_switch.cu
    VERBATIM)
  add_custom_target(cuda_bench DEPENDS ${floor})
  add_dependencies(cuda_bench cuda_allreduce_program cuda_bandwidth_program cuda_narrow_program
                   cuda_window_program)
endif()
