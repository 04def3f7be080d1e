# A sanitized library links only into programs built the same way, which is no package to test.
if(NOT ISOPOOL_INSTALL OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(cases headers_compile_alone find_package_in_moved_prefix missing_component_is_named pkg_config
          other_c_library_is_refused_by_name fetch_content_shared static_program fortran_output_is_kept
          missing_language_feature_is_one_error files_are_flushed_without_pic)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND cases coverage_counts_each_line_once)
endif()
find_program(ISOPOOL_DPKG_DEB dpkg-deb)
if(ISOPOOL_DPKG_DEB)
  list(APPEND cases debian_package)
endif()
if(ISOPOOL_BUILD_MPI)
  list(APPEND cases mpi_component)
endif()

foreach(case IN LISTS cases)
  add_test(NAME Package.${case}
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${case} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.${case} PROPERTIES TIMEOUT 600 LABELS package
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};Boost_DIR=${Boost_DIR}")
endforeach()

# Never built here. It gives clang-tidy and editors the flags for the consumer's files.
if(ISOPOOL_BUILD_MPI)
  file(GLOB consumer_sources consumer/*.cpp)
  add_library(package_consumer OBJECT EXCLUDE_FROM_ALL ${consumer_sources})
  target_link_libraries(package_consumer PRIVATE isopool::mpi)
  set_source_files_properties(consumer/covered.cpp consumer/minimal.cpp consumer/uses_fortran.cpp consumer/uses_mpi.cpp
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
