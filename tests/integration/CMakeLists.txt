isopool_add_test(integration_tests SOURCES asio_test.cpp progress_bar_test.cpp std_serialization_test.cpp
                 LIBRARIES util)
isopool_asio_coroutines(integration_tests)

isopool_add_test_program(global_pool_test SOURCES global_pool_test.cpp)
isopool_compile_quickly(global_pool_test)
add_test(NAME GlobalPool.FinishesItsWorkAtExit COMMAND global_pool_test)
set_tests_properties(GlobalPool.FinishesItsWorkAtExit PROPERTIES TIMEOUT 60 LABELS integration_tests)

if(NOT ISOPOOL_BUILD_EXAMPLES)
  return()
endif()

# These are optional for the examples, but their tests leave none out.
find_package(CURL REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
isopool_add_test(example_tests SOURCES calculator_server_test.cpp fetch_urls_test.cpp loopback.cpp
                                       parameter_sweep_test.cpp printing_examples_test.cpp
                                       sql_sessions_test.cpp subprocess.cpp thumbnails_test.cpp
                 LIBRARIES JPEG::JPEG PNG::PNG)
target_compile_definitions(example_tests PRIVATE EXAMPLES_DIR="$<TARGET_FILE_DIR:primes>")
add_dependencies(example_tests calculator_server fetch_urls monte_carlo own_types parameter_sweep primes
                 sql_sessions thumbnails)

foreach(case agrees_with_grep agrees_with_grep_on_threads crash_costs_one_file timeout_costs_one_file
             unreadable_paths_are_reported bad_usage_names_the_cause)
  add_test(NAME SearchFiles.${case}
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/search_files_test.sh ${case} $<TARGET_FILE:search_files>)
  set_tests_properties(SearchFiles.${case} PROPERTIES TIMEOUT 60 LABELS example_tests)
endforeach()

find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME PythonExtension.crash_becomes_an_exception
         COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/examples/python_extension/demo.py)
set_tests_properties(PythonExtension.crash_becomes_an_exception PROPERTIES
  TIMEOUT 60 LABELS example_tests ENVIRONMENT PYTHONPATH=$<TARGET_FILE_DIR:calculator>
  PASS_REGULAR_EXPRESSION "^1.2 gives 3\n[(]+ gives Crash: task evaluate [^\n]*SIGSEGV[^\n]*\n[^\n]* gives 6\n1. gives ValueError: a number is missing\n40.2 gives 42\n$")

foreach(case failures_are_named_with_their_messages drains_on_a_signal_to_all_its_processes)
  add_test(NAME IndexFiles.${case}
           COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/index_files_test.py $<TARGET_FILE:index_files> ${case})
  set_tests_properties(IndexFiles.${case} PROPERTIES TIMEOUT 60 LABELS example_tests)
endforeach()
