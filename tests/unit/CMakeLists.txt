set(ISOPOOL_SHAPES_SEED 1 CACHE STRING "The seed of the random structs in the unit tests")
set(ISOPOOL_SHAPES_COUNT 40 CACHE STRING "How many random structs the unit tests have")
find_package(Python REQUIRED COMPONENTS Interpreter)
set(shapes struct_shapes_${ISOPOOL_SHAPES_SEED}_${ISOPOOL_SHAPES_COUNT}.cc)
add_custom_command(OUTPUT ${shapes} DEPENDS struct_shapes.py
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/struct_shapes.py ${ISOPOOL_SHAPES_SEED}
          ${ISOPOOL_SHAPES_COUNT} ${shapes})
isopool_add_test(struct_shapes SOURCES ${shapes})
target_compile_options(struct_shapes PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

# Each of these has private types with the names of the other's.
set_source_files_properties(private_types_test.cpp private_types_twin.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

isopool_add_test(unit_tests SOURCES
  deep_values_test.cpp
  dependency_graph_test.cpp
  errors_test.cpp
  process_pool_test.cpp
  promise_test.cpp
  shared_array_test.cpp
  subtasks_test.cpp
  then_test.cpp
  thread_pool_test.cpp
  timeline_test.cpp
  timeout_test.cpp
  toolchain_test.cpp
  wait_test.cpp completion_queue_test.cpp
  when_all_test.cpp
  aggregates_test.cpp
  boost_features_test.cpp
  inherited_serialize_test.cpp
  payload_size_test.cpp
  pointer_graphs_test.cpp
  private_types_test.cpp
  private_types_twin.cpp
  random_values_test.cpp
  unordered_test.cpp)
isopool_compile_quickly(unit_tests)
