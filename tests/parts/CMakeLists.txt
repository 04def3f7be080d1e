# The parts of the parent, each alone: no fork, no sleep and no real clock.
isopool_add_test(part_tests SOURCES
  backlog_test.cpp blame_test.cpp chunk_sizer_test.cpp clock_offset_test.cpp collector_test.cpp dispatcher_test.cpp
  idle_history_test.cpp lying_worker_test.cpp remedy_test.cpp result_loader_test.cpp scheduler_test.cpp supervisor_test.cpp
  yield_history_test.cpp
  sandbox_refusal_test.cpp sandboxed_exceptions_test.cpp sandboxed_values_test.cpp)
target_include_directories(part_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
isopool_compile_quickly(part_tests)
