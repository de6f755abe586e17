find_library(CMOCKA cmocka REQUIRED)

# Every unit/*_test.c is a cmocka program that may use the library's inner headers.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE covey_inner ${CMOCKA})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()

add_subdirectory(support)
add_subdirectory(api)
add_subdirectory(reduce)
