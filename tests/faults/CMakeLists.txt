# These suites run the library hard but are themselves mostly assertions, which compile far faster as one unit
# and with little optimization.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The misbehaving tasks and the leak check, which tests/stress shares.
add_library(isopool_fault_kit STATIC
  kit/board.cpp kit/deaths.cpp kit/fault_test.cpp kit/leak_check.cpp kit/outcome.cpp kit/processes.cpp
  kit/scratch_file.cpp kit/tasks.cpp)
target_include_directories(isopool_fault_kit PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(isopool_fault_kit PUBLIC isopool::isopool isopool_test_support)
target_compile_options(isopool_fault_kit PRIVATE -O1)
isopool_warnings(isopool_fault_kit)
# Crash reports are checked against optimized code with line tables.
set_source_files_properties(kit/deaths.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-g1")

set(programs bound_host first_throw spawn_host static_pools)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # A sanitizer replaces the allocator itself.
  list(APPEND programs failing_allocations)
endif()
foreach(program IN LISTS programs)
  add_executable(isopool_${program} programs/${program}.cpp)
  target_link_libraries(isopool_${program} PRIVATE isopool::isopool isopool_exception_release)
  target_compile_options(isopool_${program} PRIVATE -O0)
  isopool_warnings(isopool_${program})
endforeach()

target_link_libraries(isopool_bound_host PRIVATE gomp)

add_library(isopool_blas_mkl_blis MODULE programs/counted_library.cpp) # Libraries are found by their names.
target_compile_features(isopool_blas_mkl_blis PRIVATE cxx_std_20)
isopool_warnings(isopool_blas_mkl_blis)
list(APPEND programs blas_mkl_blis)

add_executable(isopool_plugin_host programs/plugin_host.cpp)
target_link_libraries(isopool_plugin_host PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(isopool_plugin_host PRIVATE cxx_std_20)
isopool_warnings(isopool_plugin_host)
add_library(isopool_plugin OBJECT programs/plugin.cpp)
set_target_properties(isopool_plugin PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_link_libraries(isopool_plugin PRIVATE isopool::isopool)
target_compile_options(isopool_plugin PRIVATE -O0)
isopool_warnings(isopool_plugin)
foreach(copy a b)
  add_library(isopool_plugin_${copy} MODULE $<TARGET_OBJECTS:isopool_plugin>)
  target_link_libraries(isopool_plugin_${copy} PRIVATE isopool::isopool isopool_exception_release)
  target_link_options(isopool_plugin_${copy} PRIVATE LINKER:--exclude-libs,ALL)
  list(APPEND programs plugin_${copy})
endforeach()

# It takes isopool's symbols from the program that loads it.
add_library(isopool_late_library MODULE programs/late_library.cpp)
target_include_directories(isopool_late_library PRIVATE $<TARGET_PROPERTY:isopool,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(isopool_late_library PRIVATE cxx_std_20)
isopool_warnings(isopool_late_library)

# The second needs the first. Each prints its number from an ELF destructor.
foreach(number 1 2)
  add_library(isopool_with_destructor_${number} SHARED programs/with_destructor.cpp)
  target_compile_definitions(isopool_with_destructor_${number} PRIVATE ISOPOOL_NUMBER_OF_LIBRARY=${number})
  isopool_warnings(isopool_with_destructor_${number})
endforeach()
target_link_libraries(isopool_with_destructor_2 PRIVATE -Wl,--no-as-needed isopool_with_destructor_1)
list(APPEND programs with_destructor_2)

isopool_add_test(isopool_faults
  SOURCES crash_test.cpp descriptor_test.cpp failed_start_test.cpp host_resource_test.cpp host_signal_test.cpp
          host_structure_test.cpp idle_worker_test.cpp inherited_files_test.cpp no_memory_test.cpp
          reused_descriptor_test.cpp runtime_lock_test.cpp service_test.cpp slow_descendant_test.cpp
          spawn_test.cpp stack_test.cpp stale_code_test.cpp stopping_test.cpp transfer_test.cpp
          worker_exit_test.cpp worker_life_test.cpp worker_settings_test.cpp worker_signal_test.cpp
          worker_view_test.cpp actor_life_test.cpp file_descriptor_test.cpp restricted_host_test.cpp output_test.cpp
          library_threads_test.cpp stuck_worker_test.cpp
  LIBRARIES isopool_fault_kit gomp)
set_target_properties(isopool_faults PROPERTIES ENABLE_EXPORTS ON)
target_compile_options(isopool_faults PRIVATE -O0)
target_compile_definitions(isopool_faults PRIVATE
  ISOPOOL_FAILING_ALLOCATIONS_PROGRAM="${CMAKE_CURRENT_BINARY_DIR}/isopool_failing_allocations"
  ISOPOOL_BOUND_HOST_PROGRAM="$<TARGET_FILE:isopool_bound_host>"
  ISOPOOL_COUNTED_LIBRARY="$<TARGET_FILE:isopool_blas_mkl_blis>"
  ISOPOOL_HAS_LINES=$<BOOL:${backtrace_path}>
  ISOPOOL_SPAWN_HOST_PROGRAM="$<TARGET_FILE:isopool_spawn_host>"
  ISOPOOL_FIRST_THROW_PROGRAM="$<TARGET_FILE:isopool_first_throw>"
  ISOPOOL_STATIC_POOLS_PROGRAM="$<TARGET_FILE:isopool_static_pools>"
  ISOPOOL_VERSIONED_LIBRARIES="$<TARGET_FILE_DIR:isopool_version_1_none>"
  ISOPOOL_NEEDED_LIBRARY="$<TARGET_FILE:isopool_with_destructor_1>"
  ISOPOOL_NEEDING_LIBRARY="$<TARGET_FILE:isopool_with_destructor_2>"
  ISOPOOL_LATE_LIBRARY="$<TARGET_FILE:isopool_late_library>")
list(TRANSFORM programs PREPEND isopool_)
add_dependencies(isopool_faults ${programs} isopool_plugin_host isopool_late_library)

find_library(ISOPOOL_STATIC_BOOST libboost_serialization.a PATHS ${Boost_DIR}/../.. NO_DEFAULT_PATH)
if(ISOPOOL_STATIC_BOOST AND NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_executable(isopool_static_spawn_host $<TARGET_OBJECTS:isopool_spawn_host>)
  set_target_properties(isopool_static_spawn_host PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(isopool_static_spawn_host PRIVATE -static)
  target_link_libraries(isopool_static_spawn_host PRIVATE
    $<TARGET_FILE:isopool> ${ISOPOOL_STATIC_BOOST} ${backtrace_path} Threads::Threads)
  add_dependencies(isopool_static_spawn_host isopool_spawn_host)
  add_dependencies(isopool_faults isopool_static_spawn_host)
  target_compile_definitions(isopool_faults PRIVATE
    ISOPOOL_STATIC_SPAWN_HOST_PROGRAM="$<TARGET_FILE:isopool_static_spawn_host>")
endif()

set(not_under_spawn
  # These choose the start method themselves.
  Spawn.* NoMemory.AnyAllocation* StuckWorker.ALockThatWasHeld*
  # These are about what a fork copies: memory, descriptors, fork handlers and the captures of an initializer.
  Descriptors.RegularFileStaysOpen
  FailedStart.OwnSignalAtBirthGetsThreeTries
  FailedStart.OwnSignalInTheInitializerGetsThreeTries
  FailedStart.*ForkHandler*
  FailedStart.LoadersLockHeldAtManyForksInARowIsSurvived
  FailedStart.ServerThatAlwaysDies*
  HostStructure.ForkHandlerMayDropAFuture
  HostStructure.TaskFromALibraryLoadedLaterIsAClearError
  InheritedFiles.EachWorkerReadsFromTheOffsetOfTheFork
  InheritedFiles.MappingsOfALockedFile*
  InheritedFiles.WriterSharesItsOffset
  NestedPool.Inherited*
  PassedDescriptors.InheritedPipe*
  WorkerExit.BufferedOutputSurvivesShutdown
  WorkerExit.LibraryOfTheHost*
  WorkerView.MemoryIsAsAtConstructionInReplacementsToo
  WorkerView.UnflushedOutputOfTheHostToAFileAppearsOnce)
list(JOIN not_under_spawn : filter)
isopool_add_run(isopool_faults spawn -${filter})

# Two versions of a library to preload, and of one with tasks, which is built with and without a build ID.
foreach(version 1 2)
  add_library(isopool_preloaded_${version} MODULE programs/preloaded_library.cpp)
  target_compile_definitions(isopool_preloaded_${version} PRIVATE ISOPOOL_VERSION_OF_LIBRARY=${version})
  target_compile_options(isopool_preloaded_${version} PRIVATE -fno-sanitize=all) # The shell loads it too.
  target_link_options(isopool_preloaded_${version} PRIVATE -fno-sanitize=all)
  isopool_warnings(isopool_preloaded_${version})
  add_dependencies(isopool_faults isopool_preloaded_${version})

  add_library(isopool_version_${version} OBJECT programs/versioned_library.cpp)
  set_target_properties(isopool_version_${version} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(isopool_version_${version} PRIVATE
    $<TARGET_PROPERTY:isopool,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_features(isopool_version_${version} PRIVATE cxx_std_20)
  target_compile_definitions(isopool_version_${version} PRIVATE ISOPOOL_VERSION_OF_LIBRARY=${version})
  # A library with unique symbols is never unloaded.
  target_compile_options(isopool_version_${version} PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  isopool_warnings(isopool_version_${version})
  foreach(build_id sha1 none)
    add_library(isopool_version_${version}_${build_id} MODULE $<TARGET_OBJECTS:isopool_version_${version}>)
    target_link_options(isopool_version_${version}_${build_id} PRIVATE LINKER:--build-id=${build_id})
    add_dependencies(isopool_faults isopool_version_${version}_${build_id})
  endforeach()
endforeach()
