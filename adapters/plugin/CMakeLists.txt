# lib/libnccl-net-covey.so, for NVIDIA's NCCL. It has its own copy of the layers that it stands on,
# so it is one file to install, and shares nothing with a libcovey in the same process.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(covey_plugin MODULE ${sources})
target_include_directories(covey_plugin PRIVATE ..)
target_link_libraries(covey_plugin PRIVATE covey_inner)
set_target_properties(covey_plugin PROPERTIES OUTPUT_NAME nccl-net-covey)
use_version_script(covey_plugin ${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
# Never unloaded: its fork and exit handlers outlive a dlclose.
target_link_options(covey_plugin PRIVATE LINKER:-z,nodelete)
if(NOT COVEY_SANITIZE)
  target_link_options(covey_plugin PRIVATE LINKER:-z,defs)
endif()
