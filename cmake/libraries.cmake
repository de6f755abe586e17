# libcovey.so and libcovey.a. Both show the linker covey_* and nothing else.

set(version_script ${CMAKE_CURRENT_LIST_DIR}/covey.map)
add_library(covey SHARED)
target_include_directories(covey PUBLIC include)
target_link_libraries(covey PRIVATE covey_objects)
# Never unloaded: the library's threads and fork handlers outlive a dlclose.
target_link_options(covey PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)
set_target_properties(covey PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                       LINK_DEPENDS ${version_script})

# An archive ignores visibility. So the objects are first linked into one, whose inner symbols can
# be made local; then they collide with none of the program's.
set(whole_object ${PROJECT_BINARY_DIR}/covey.o)
add_custom_command(
  OUTPUT ${whole_object}
  COMMAND ${CMAKE_LINKER} -r -o ${whole_object} --whole-archive $<TARGET_FILE:covey_inner>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=covey_* ${whole_object}
  DEPENDS covey_inner
  COMMENT "Hiding the inner symbols of libcovey.a"
  VERBATIM)
add_library(covey_static STATIC ${whole_object})
target_include_directories(covey_static PUBLIC include)
target_link_libraries(covey_static PRIVATE $<TARGET_PROPERTY:covey_objects,LINK_LIBRARIES>)
set_target_properties(covey_static PROPERTIES OUTPUT_NAME covey LINKER_LANGUAGE C)
