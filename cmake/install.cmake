include(GNUInstallDirs)

install(TARGETS covey EXPORT shared INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS covey_static EXPORT static INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install_cmake_package(${CMAKE_INSTALL_LIBDIR} shared static)
install(TARGETS covey_command)
install(TARGETS covey_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/covey)
install(TARGETS covey_plugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# Where `covey run --nccl` looks. From the command's folder, so that the prefix may change.
set(installed_libdir "${CMAKE_INSTALL_FULL_LIBDIR}")
if(NOT IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  file(RELATIVE_PATH installed_libdir "${CMAKE_INSTALL_FULL_BINDIR}" "${installed_libdir}")
endif()
set_source_files_properties(cli/run/preload.c PROPERTIES
                            COMPILE_DEFINITIONS "INSTALLED_LIBDIR=\"${installed_libdir}\"")

foreach(kind libdir includedir)
  string(TOUPPER ${kind} upper)
  set(${kind} "${CMAKE_INSTALL_${upper}}")
  if(NOT IS_ABSOLUTE "${${kind}}")
    set(${kind} "\${prefix}/${${kind}}")
  endif()
endforeach()

# covey.pc names the prefix, which is known only at the time of installing.
string(CONFIGURE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  string(REPLACE " " "\\ " prefix "${prefix}")
  set(libdir [=[@libdir@]=])
  set(includedir [=[@includedir@]=])
  set(description "@PROJECT_DESCRIPTION@")
  set(version @PROJECT_VERSION@)
  configure_file("@CMAKE_CURRENT_LIST_DIR@/covey.pc.in" "@PROJECT_BINARY_DIR@/covey.pc" @ONLY)
]] write_pc @ONLY)
install(CODE "${write_pc}")
install(FILES ${PROJECT_BINARY_DIR}/covey.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
