add_library(board STATIC board.c)

add_executable(harm harm.c)
target_link_libraries(harm PRIVATE board race)
add_executable(recover_covey recover_covey.c)
target_link_libraries(recover_covey PRIVATE board covey)
add_executable(successors successors.c)
target_link_libraries(successors PRIVATE race)

add_custom_target(recovery_bench)
add_dependencies(recovery_bench covey_command harm recover_covey successors)

if(MPI_C_FOUND)
  add_executable(recover_mpi recover_mpi.c)
  target_link_libraries(recover_mpi PRIVATE board MPI::MPI_C)
  add_dependencies(recovery_bench recover_mpi)
endif()

# Gloo has only a C++ interface. It is built on request, so that no other target depends on which
# version is installed.
find_library(GLOO_LIBRARY gloo)
find_path(GLOO_HEADERS gloo/allreduce.h)
include(CheckLanguage)
if(GLOO_LIBRARY AND GLOO_HEADERS)
  check_language(CXX)
endif()
if(GLOO_LIBRARY AND GLOO_HEADERS AND CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_executable(recover_gloo EXCLUDE_FROM_ALL recover_gloo.cc)
  set_target_properties(recover_gloo PROPERTIES CXX_STANDARD 17 COMPILE_OPTIONS "-O2;-Wall;-Wextra")
  target_include_directories(recover_gloo SYSTEM PRIVATE ${GLOO_HEADERS})
  target_link_libraries(recover_gloo PRIVATE board ${GLOO_LIBRARY} Threads::Threads)
  add_dependencies(recovery_bench recover_gloo)
endif()
