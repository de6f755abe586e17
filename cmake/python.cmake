# What pip installs beside the Python sources: the libraries, the header, the command and the
# extension module.

# A wheel cannot hold links, so the library is one file under the name that the loader looks for.
set_target_properties(covey PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS covey EXPORT shared LIBRARY DESTINATION covey/lib NAMELINK_SKIP
        INCLUDES DESTINATION covey/include)
install_cmake_package(covey/lib shared)
install(TARGETS covey_nccl LIBRARY DESTINATION covey/lib/covey NAMELINK_SKIP)
install(TARGETS covey_plugin LIBRARY DESTINATION covey/lib)
install(DIRECTORY include/ DESTINATION covey/include)
install(TARGETS covey_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
set_target_properties(covey_static PROPERTIES EXCLUDE_FROM_ALL ON)

# An editable install has all of python/ on its path.
if(NOT SKBUILD_STATE STREQUAL editable)
  install(FILES python/_covey_autoload.py DESTINATION .)
endif()

find_package(Python COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "Covey needs Python's headers. To get them:\n"
                      "  sudo apt-get install python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev"
                      "    # Debian, Ubuntu\n"
                      "  sudo dnf install python3-devel         # Fedora, RHEL\n")
endif()

file(GLOB native_sources CONFIGURE_DEPENDS python/covey/_native*.c)
Python_add_library(_native MODULE WITH_SOABI ${native_sources})
target_link_libraries(_native PRIVATE covey)
set_target_properties(_native PROPERTIES C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)
if(SKBUILD_SABI_COMPONENT)
  target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030B0000)
  set_target_properties(_native PROPERTIES SUFFIX .abi3.so)
endif()
install(TARGETS _native LIBRARY DESTINATION covey)
