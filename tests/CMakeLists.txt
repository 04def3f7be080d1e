find_package(GTest REQUIRED)
include(GoogleTest)

# isopool_add_test_program(name SOURCES ... [LIBRARIES ...])
# Builds a GoogleTest program. It gets GoogleTest's main() unless it defines its own.
function(isopool_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE isopool::isopool isopool_test_support GTest::gmock GTest::gtest_main
                                        ${arg_LIBRARIES})
  isopool_warnings(${name})
endfunction()

# isopool_add_test(name SOURCES ... [LIBRARIES ...] [TIMEOUT seconds])
# Also registers each of its cases with CTest, under the label `name`, with a time limit of its own.
function(isopool_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "SOURCES;LIBRARIES")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 60)
  endif()
  isopool_add_test_program(${name} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${arg_TIMEOUT} LABELS ${name})
endfunction()

# isopool_add_run(name kind filter)
# Registers the cases that match a GoogleTest filter again, with other workers. The kind is `spawn` or `sandbox`.
function(isopool_add_run name kind filter)
  string(TOUPPER ${kind} variable)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX ${kind}. TEST_FILTER ${filter}
                       PROPERTIES TIMEOUT 60 LABELS ${kind} ENVIRONMENT ISOPOOL_TEST_${variable}=1)
endfunction()

# isopool_compile_quickly(target)
# For tests that are mostly templates. Apart, their files would each spend most of the time on the same headers
# and instances, and -O3 would take longer than they ever run.
function(isopool_compile_quickly target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

set(suites support contract unit compile_errors channel parts faults sandbox stress fuzz integration package)
if(ISOPOOL_BUILD_MPI)
  list(APPEND suites mpi)
endif()
foreach(suite IN LISTS suites)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt)
    add_subdirectory(${suite})
  endif()
endforeach()
