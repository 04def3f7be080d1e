# Untested: this port follows vcpkg's documentation, but vcpkg has never run it.
#
# It builds the checkout that holds it. vcpkg's binary cache hashes this folder and not the sources,
# so after they change, remove the package and install it with --binarysource=clear.
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${SOURCE_PATH}/include/isopool/isopool.hpp")
  message(FATAL_ERROR "This port must stay in packaging/vcpkg/isopool of an isopool checkout.")
endif()

# A sandboxed pool opens libseccomp.so.2 with dlopen, which would not find a copy in vcpkg's tree.
message(STATUS "PoolOptions::sandbox needs the system's libseccomp. Install libseccomp-dev or libseccomp-devel first.")

vcpkg_cmake_configure(
  SOURCE_PATH "${SOURCE_PATH}"
  OPTIONS
    -DISOPOOL_BUILD_TESTS=OFF
    -DISOPOOL_BUILD_EXAMPLES=OFF)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(CONFIG_PATH lib/cmake/isopool)

# The .pc file finds the headers relative to itself, and the debug tree keeps none.
set(debug_pc "${CURRENT_PACKAGES_DIR}/debug/lib/pkgconfig/isopool.pc")
if(EXISTS "${debug_pc}")
  vcpkg_replace_string("${debug_pc}" "/../../include" "/../../../include")
endif()
vcpkg_fixup_pkgconfig()

file(REMOVE_RECURSE
  "${CURRENT_PACKAGES_DIR}/debug/include"
  "${CURRENT_PACKAGES_DIR}/debug/share"
  "${CURRENT_PACKAGES_DIR}/share/doc")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/${PORT}")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
