# What pip installs beside the Python sources: the library, its header and the command.

# A wheel cannot hold links, so the library is one file under the name that the loader looks for.
set_target_properties(covey PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS covey LIBRARY DESTINATION covey/lib NAMELINK_SKIP)
install(DIRECTORY include/ DESTINATION covey/include)
install(TARGETS covey_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
set_target_properties(covey_static PROPERTIES EXCLUDE_FROM_ALL ON)

# An editable install has all of python/ on its path.
if(NOT SKBUILD_STATE STREQUAL editable)
  install(FILES python/_covey_autoload.py DESTINATION .)
endif()
