# A user's project. It wants VERSION of Covey, with the COMPONENTS given.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C)

find_package(covey ${VERSION} REQUIRED COMPONENTS ${COMPONENTS})

add_executable(shared ../../project/user.c)
target_link_libraries(shared PRIVATE covey::covey)

if(covey_static_FOUND)
  add_executable(static ../../project/user.c)
  target_link_libraries(static PRIVATE covey::static)
endif()
