# lib/covey/libnccl.so.2. It has a folder of its own, so that it replaces NVIDIA's only on request.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(covey_nccl SHARED ${sources})
target_include_directories(covey_nccl PUBLIC ..)
target_link_libraries(covey_nccl PRIVATE covey Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(covey_nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/covey
  INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)

# A tool may define ncclX and call pncclX, so the library's own calls must not reach that tool.
target_link_options(covey_nccl PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS abi.h)
file(READ abi.h abi)
string(REGEX REPLACE "X\\(([A-Z][A-Za-z0-9]+), \"" "nccl\\1(" abi "${abi}")
string(REGEX MATCHALL "nccl[A-Z][A-Za-z0-9]+\\(" exports "${abi}")
foreach(export ${exports})
  string(REPLACE "(" "" name ${export})
  target_link_options(covey_nccl PRIVATE LINKER:--defsym=p${name}=${name})
endforeach()
if(NOT COVEY_SANITIZE)
  target_link_options(covey_nccl PRIVATE LINKER:-z,defs)
endif()
