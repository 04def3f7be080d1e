# The library's internals, between threads, where ThreadSanitizer can see both sides.
isopool_add_test(channel_tests SOURCES
  call_queue_test.cpp cpu_quota_test.cpp file_mappings_test.cpp fork_lock_test.cpp heap_test.cpp mailbox_test.cpp
  modules_test.cpp mutex_test.cpp open_descriptors_test.cpp result_ring_test.cpp run_ring_test.cpp
  runtime_threads_test.cpp slabs_test.cpp)
target_include_directories(channel_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
isopool_compile_quickly(channel_tests)

add_library(isopool_library_with_gaps MODULE library_with_gaps.cpp)
target_link_options(isopool_library_with_gaps PRIVATE LINKER:-z,max-page-size=0x200000)
isopool_warnings(isopool_library_with_gaps)
add_dependencies(channel_tests isopool_library_with_gaps)
target_compile_definitions(channel_tests PRIVATE
  ISOPOOL_LIBRARY_WITH_GAPS="$<TARGET_FILE:isopool_library_with_gaps>")
