# Every *_fuzz.c is a libFuzzer target that may use the library's inner headers. Only `make fuzz`
# links them; other builds compile them, so that they are linted and cannot rot.
file(GLOB fuzz_targets CONFIGURE_DEPENDS *_fuzz.c)
add_custom_target(fuzzers)
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  if(COVEY_SANITIZE MATCHES fuzzer)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE covey_inner)
  add_dependencies(fuzzers ${name})
endforeach()

# That one goes on into the commands that read dumps.
target_include_directories(dump_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/cli)
if(COVEY_SANITIZE MATCHES fuzzer)
  file(GLOB judging CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/why/*.c)
  target_sources(dump_fuzz PRIVATE ${judging} ${PROJECT_SOURCE_DIR}/cli/options.c)
endif()
