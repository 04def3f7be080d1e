file(GLOB sources CONFIGURE_DEPENDS *.cpp)
isopool_add_test(isopool_sandbox SOURCES ${sources} LIBRARIES gomp)
target_include_directories(isopool_sandbox PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(isopool_sandbox PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(isopool_sandbox PRIVATE -O0)

# The suites whose names end in Guard also run without root, and as on the oldest kernel that a sandbox accepts.
foreach(variant nobody landlock_1)
  gtest_discover_tests(isopool_sandbox DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX ${variant}.
                       TEST_FILTER *Guard.*
                       PROPERTIES TIMEOUT 60 LABELS isopool_sandbox ENVIRONMENT ISOPOOL_TEST_SANDBOX=${variant})
endforeach()
