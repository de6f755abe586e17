# What find_package(covey) reads. It finds all else from its own folder, so an installation may move.
include(CMakePackageConfigHelpers)

# The export sets follow `libdir`.
function(install_cmake_package libdir)
  set(folder ${libdir}/cmake/covey)
  set(version_file ${PROJECT_BINARY_DIR}/covey-config-version.cmake)
  write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/covey-config.cmake ${version_file} DESTINATION ${folder})
  foreach(export ${ARGN})
    install(EXPORT ${export} NAMESPACE covey:: FILE covey-${export}.cmake DESTINATION ${folder})
  endforeach()
endfunction()
