# `make test-packages`. A project of its own, since each test builds Covey anew. As in
# ../CMakeLists.txt, each function test_* of the script is a test.
cmake_minimum_required(VERSION 3.18)
project(covey_packages LANGUAGES NONE)
enable_testing()

get_filename_component(checkout ../.. ABSOLUTE)
file(STRINGS package_test.sh heads REGEX "^test_[a-z0-9_]+\\(\\) {$")
foreach(head ${heads})
  string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" name ${head})
  add_test(NAME package_${name} COMMAND bash ${PROJECT_SOURCE_DIR}/package_test.sh ${name})
  set_tests_properties(package_${name} PROPERTIES TIMEOUT 1800 SKIP_RETURN_CODE 77 PROCESSORS 3
                       ENVIRONMENT "SOURCE=${checkout};BUILT=${PROJECT_BINARY_DIR}")
endforeach()
