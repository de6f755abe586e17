# libcovey.so and libcovey.a. Both show the linker covey_* and nothing else.

# Links a shared library or a module so that it exports what the version script names.
function(use_version_script target script)
  if(COVEY_COVERAGE)
    export_counters(${script} script)
  endif()
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_library(covey SHARED)
target_include_directories(covey PUBLIC ${public_headers})
target_link_libraries(covey PRIVATE covey_objects)
use_version_script(covey ${CMAKE_CURRENT_LIST_DIR}/covey.map)
# Never unloaded: the library's threads and fork handlers outlive a dlclose.
target_link_options(covey PRIVATE LINKER:-z,nodelete)
set_target_properties(covey PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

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
target_include_directories(covey_static PUBLIC ${public_headers})
target_link_libraries(covey_static PRIVATE ${COVEY_DEPENDENCIES})
set_target_properties(covey_static PROPERTIES OUTPUT_NAME covey EXPORT_NAME static LINKER_LANGUAGE C)
