# What `cmake --install`, the CPack archive and the Python wheel hold. See docs/guide/installing.md.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Warpsmith)
set(data_folder ${CMAKE_INSTALL_DATADIR}/warpsmith)

install(TARGETS libwarpsmith EXPORT WarpsmithTargets
  LIBRARY COMPONENT Runtime NAMELINK_COMPONENT Development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS warpsmith-sim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT Runtime)

configure_package_config_file(cmake/package/WarpsmithConfig.cmake.in WarpsmithConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(WarpsmithConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Relative paths let an installed tree be moved.
file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/package/warpsmith.pc.in warpsmith.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME Development)
install(FILES runtime/include/warpsmith.h TYPE INCLUDE)
install(EXPORT WarpsmithTargets NAMESPACE Warpsmith:: DESTINATION ${package_folder})
install(FILES
  cmake/package/WarpsmithAddBundle.cmake
  cmake/package/WarpsmithSpillGate.cmake
  ${PROJECT_BINARY_DIR}/WarpsmithConfig.cmake
  ${PROJECT_BINARY_DIR}/WarpsmithConfigVersion.cmake
  DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/warpsmith.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(WARPSMITH_BUILD_COMPILER)
  install(TARGETS warpsmith COMPONENT Compiler)
  install(TARGETS warpsmith-opt)
  install(DIRECTORY arch-tables docs DESTINATION ${data_folder}
    REGEX "arch-tables/[^/]*\\.(cpp|h|txt)$" EXCLUDE)
  # This component is in the wheel too.
  install(DIRECTORY examples DESTINATION ${data_folder} COMPONENT Compiler
    REGEX "examples/CMakeLists.txt$|__pycache__" EXCLUDE)
  install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION ${data_folder})
  # Where the build had to fetch ptxas, the installed compiler needs it too.
  install(DIRECTORY ${PROJECT_BINARY_DIR}/cuda DESTINATION libexec/warpsmith
    USE_SOURCE_PERMISSIONS OPTIONAL COMPONENT Toolkit)
endif()

# The archive is for passing on, so NVIDIA's files stay out of it.
set(CPACK_COMPONENTS_ALL Compiler Development Runtime)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME warpsmith-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
