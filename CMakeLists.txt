cmake_minimum_required(VERSION 3.22)
project(isopool
  VERSION 0.3.0
  DESCRIPTION "Futures and executors for C++20, with a process pool that survives crashes"
  LANGUAGES CXX)

option(ISOPOOL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ISOPOOL_BUILD_EXAMPLES "Build the examples and the manual's code" ${PROJECT_IS_TOP_LEVEL})
option(ISOPOOL_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(ISOPOOL_BUILD_MPI "Build isopool::mpi, which needs MPI" OFF)
option(ISOPOOL_FUZZ "Build tests/fuzz for libFuzzer, and everything with sanitizers; needs clang" OFF)
option(ISOPOOL_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(ISOPOOL_WARNINGS_AS_ERRORS "Treat warnings in isopool's own code as errors" ${ISOPOOL_BUILD_TESTS})

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "isopool runs on Linux only, not on ${CMAKE_SYSTEM_NAME}")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "isopool needs g++ 12 or later, not ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Configure a fresh build folder with CXX=g++-12.")
endif()
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <features.h>\n#if __GLIBC_PREREQ(2, 28)\nint main() {}\n#endif" ISOPOOL_HAS_GLIBC)
if(NOT ISOPOOL_HAS_GLIBC)
  message(FATAL_ERROR "isopool needs glibc 2.28 or later. It does not run on musl, as in Alpine Linux, since its "
                      "workers rely on glibc's loader, streams and exit handlers.")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_STANDARD 20 CACHE STRING "The C++ standard")
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()

if(ISOPOOL_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "ISOPOOL_FUZZ needs clang. Configure a fresh build folder with CXX=clang++.")
  endif()
  string(APPEND CMAKE_CXX_FLAGS
         " -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all")
endif()

include(GNUInstallDirs)
include(cmake/backtrace.cmake)
include(cmake/targets.cmake)

# A fully static program needs Boost's archive. The preloaded object is still a shared one.
set(static_flag "(^| )--?static(-pie)?( |$)")
if(CMAKE_EXE_LINKER_FLAGS MATCHES "${static_flag}" AND NOT DEFINED Boost_USE_STATIC_LIBS)
  set(Boost_USE_STATIC_LIBS ON)
endif()
string(REGEX REPLACE "${static_flag}" " " CMAKE_MODULE_LINKER_FLAGS "${CMAKE_MODULE_LINKER_FLAGS}")

find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS serialization)
find_package(Threads REQUIRED)

add_library(isopool)
add_library(isopool::isopool ALIAS isopool)
isopool_library_properties(isopool)
target_compile_features(isopool PUBLIC cxx_std_20)
target_include_directories(isopool
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(isopool PUBLIC Boost::serialization Threads::Threads ${CMAKE_DL_LIBS})
if(backtrace_path)
  target_compile_definitions(isopool PRIVATE ISOPOOL_BACKTRACE_PREFIX="${backtrace_prefix}")
  target_link_libraries(isopool PRIVATE $<BUILD_INTERFACE:${backtrace_path}> $<INSTALL_INTERFACE:${backtrace_name}>)
endif()
add_subdirectory(src)
include(cmake/preload.cmake)

if(ISOPOOL_BUILD_MPI)
  set(MPI_CXX_SKIP_MPICXX ON) # The C interface is all that is used.
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_subdirectory(src/mpi)
  isopool_library_properties(isopool_mpi)
  set_target_properties(isopool_mpi PROPERTIES EXPORT_NAME mpi)
endif()

if(ISOPOOL_BUILD_TESTS)
  enable_testing()
endif()
if(ISOPOOL_BUILD_EXAMPLES)
  add_subdirectory(examples)
  if(EXISTS ${PROJECT_SOURCE_DIR}/docs/CMakeLists.txt)
    add_subdirectory(docs)
  endif()
endif()
if(ISOPOOL_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(ISOPOOL_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(ISOPOOL_INSTALL)
  include(cmake/install.cmake)
endif()
