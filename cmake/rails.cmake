# Libraries that are loaded at run time, and of which the build needs only the headers, if any.

# Compiles the sources that follow with `macro`, if any, defined and the headers in `folder`.
function(use_headers folder macro)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
  if(NOT folder IN_LIST CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -isystem${folder})
  endif()
endfunction()

find_path(COVEY_HWLOC_INCLUDE hwloc.h)
if(COVEY_HWLOC_INCLUDE)
  use_headers(${COVEY_HWLOC_INCLUDE} HAVE_HWLOC src/topo/chassis_read.c)
else()
  message(STATUS "hwloc.h was not found, so this build treats all NICs as equally near")
endif()

find_path(COVEY_LIBFABRIC_INCLUDE rdma/fabric.h)
file(GLOB ofi_sources CONFIGURE_DEPENDS src/rail/ofi/*.c)
if(COVEY_LIBFABRIC_INCLUDE)
  use_headers(${COVEY_LIBFABRIC_INCLUDE} "" ${ofi_sources})
  list(FILTER ofi_sources INCLUDE REGEX "/absent.c$")
else()
  message(STATUS "rdma/fabric.h was not found, so this build has no ofi link")
  list(FILTER ofi_sources EXCLUDE REGEX "/(absent|process).c$")
endif()
set_source_files_properties(${ofi_sources} PROPERTIES HEADER_FILE_ONLY ON) # left out
