add_library(race STATIC race.c)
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

add_executable(footprint footprint.c)
target_link_libraries(footprint PRIVATE race)
