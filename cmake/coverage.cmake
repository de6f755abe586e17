# A build for gcov. Only src/ counts its lines, since every process writes a file for each source.
target_compile_options(covey_objects PRIVATE --coverage -fprofile-update=atomic)
add_link_options(--coverage)

# Forked ranks end by _exit, which would lose their counts. A process that is killed does lose them.
add_library(last_count STATIC tests/project/last_count.c)
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
link_libraries($<BUILD_INTERFACE:last_count>)
foreach(option --wrap=_exit --undefined=__wrap__exit --export-dynamic-symbol=__gcov_master)
  add_link_options($<${is_program}:LINKER:${option}>)
endforeach()

# Each library has its own copy of gcov's runtime. The program's copy finds the others only if they
# all share __gcov_master, so this gives a version script that exports it too.
function(export_counters script out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(READ ${script} text)
  string(REPLACE "local:" "__gcov_master; local:" text "${text}")
  get_filename_component(name ${script} NAME)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/${name} CONTENT "${text}")
  set(${out} ${PROJECT_BINARY_DIR}/${name} PARENT_SCOPE)
endfunction()
