# Stands in for the top of a release's tree, which scripts/check-compatibility has unpacked into RELEASE_DIR.
cmake_minimum_required(VERSION 3.22)
project(isopool_compatibility CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
find_package(isopool REQUIRED COMPONENTS mpi)
set(PROJECT_SOURCE_DIR ${RELEASE_DIR})
include(${RELEASE_DIR}/cmake/targets.cmake)
enable_testing()

set(ISOPOOL_WARNINGS_AS_ERRORS ON) # A new warning would break a user's -Werror.
set(ISOPOOL_BUILD_EXAMPLES ON)
set(ISOPOOL_BUILD_MPI ON)
add_subdirectory(${RELEASE_DIR}/examples examples)
add_subdirectory(${RELEASE_DIR}/tests tests)

add_test(NAME SearchFiles.on_mpi
         COMMAND bash ${RELEASE_DIR}/tests/integration/search_files_test.sh crash_costs_one_file
                 ${RELEASE_DIR}/tests/mpi/launch --bind-to none -n 3 $<TARGET_FILE:search_files_mpi>)
set_tests_properties(SearchFiles.on_mpi PROPERTIES TIMEOUT 120)
