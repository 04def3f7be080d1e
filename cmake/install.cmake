include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/isopool)
get_target_property(library_type isopool TYPE)

install(TARGETS isopool EXPORT isopool-targets)
install(EXPORT isopool-targets NAMESPACE isopool:: DESTINATION ${config_dir})
install(DIRECTORY include/isopool TYPE INCLUDE PATTERN mpi_pool_executor.hpp EXCLUDE)
install(FILES LICENSE TYPE DOC)

# An export set of its own, so that only those who ask for the component need MPI.
if(ISOPOOL_BUILD_MPI)
  set_target_properties(isopool_mpi PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS isopool_mpi EXPORT isopool-mpi-targets)
  install(EXPORT isopool-mpi-targets NAMESPACE isopool:: DESTINATION ${config_dir})
  install(FILES include/isopool/mpi_pool_executor.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/isopool)
endif()

configure_file(cmake/isopool-config.cmake.in isopool-config.cmake @ONLY)
# A program that was written against any release works with every later one.
write_basic_package_version_file(isopool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/isopool-config.cmake ${PROJECT_BINARY_DIR}/isopool-config-version.cmake
  DESTINATION ${config_dir})

# The .pc file's paths are relative to the file itself, so the prefix can be moved.
file(RELATIVE_PATH pc_include_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(library_type STREQUAL "STATIC_LIBRARY" AND backtrace_name)
  set(pc_static_libs "-l${backtrace_name}")
endif()
configure_file(cmake/isopool.pc.in isopool.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/isopool.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The isopool authors")
  set(CPACK_DEBIAN_PACKAGE_NAME libisopool-dev)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  # The library holds compiled Boost templates, so it needs the very Boost that it was built with.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libboost-serialization${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev")
  # A sandboxed pool opens this with dlopen, so no link line names it.
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libseccomp2")
  if(ISOPOOL_BUILD_MPI)
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS libopenmpi-dev)
  endif()
  include(CPack)
endif()
