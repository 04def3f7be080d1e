# isopool_add_contract_tests(target executors_header)
# Adds the tests that hold on every executor, MPI's too. The header, named from tests/, says which executors
# they run on: see local_executors.hpp.
function(isopool_add_contract_tests target executors_header)
  set(sources
      harness.cpp
      tasks.cpp
      actor_test.cpp
      after_test.cpp
      argument_types_test.cpp
      backpressure_test.cpp
      broadcast_test.cpp
      callbacks_test.cpp
      capture_test.cpp
      composition_test.cpp
      deadline_test.cpp
      exception_bases_test.cpp
      exceptions_test.cpp
      for_each_test.cpp
      future_test.cpp
      host_function_test.cpp
      idle_timeout_test.cpp
      isolation_test.cpp
      large_values_test.cpp
      map_chunks_test.cpp
      map_control_test.cpp
      map_progress_test.cpp
      map_test.cpp
      map_window_test.cpp
      pipeline_test.cpp
      plain_structs_test.cpp
      priority_test.cpp
      reduce_test.cpp
      report_test.cpp
      request_shutdown_test.cpp
      run_test.cpp
      shared_array_test.cpp
      shared_inputs_test.cpp
      shutdown_test.cpp
      stall_test.cpp
      stats_test.cpp
      stopping_test.cpp
      stream_test.cpp
      submit_test.cpp
      task_kinds_test.cpp
      waiting_test.cpp
      worker_start_test.cpp
      workers_test.cpp)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  target_sources(${target} PRIVATE ${sources})
  target_compile_definitions(${target} PRIVATE "ISOPOOL_EXECUTORS_HEADER=\"${executors_header}\"")
  isopool_compile_quickly(${target})
  target_compile_options(${target} PRIVATE -O0) # They instantiate the most, and the unit tests cover optimized code.
endfunction()

isopool_add_test(contract_tests SOURCES resize_test.cpp shared_memory_test.cpp)
isopool_add_contract_tests(contract_tests contract/local_executors.hpp)
# The first type of a suite is the thread pool, except in those for isolating executors.
set(process_pool_tests "*/1.*:Isolation/0.*:RemoteSubclasses/0.*:Isolated*/0.*:Capture/0.*")
foreach(kind spawn sandbox)
  isopool_add_run(contract_tests ${kind} "${process_pool_tests}-*.WorkersSeeDataLoadedBeforeThePool:*.InitializerMayCapture")
endforeach()
