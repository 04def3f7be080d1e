set(launch ${CMAKE_CURRENT_SOURCE_DIR}/launch)
set(three_ranks ${launch} --bind-to none -n 3)

function(add_mpi_test name)
  add_test(NAME Mpi.${name} COMMAND ${ARGN})
  # Jobs that share Open MPI's session folder race to make and remove it, and the loser fails to start.
  set(session_base ${CMAKE_CURRENT_BINARY_DIR}/sessions/${name})
  file(MAKE_DIRECTORY ${session_base})
  set_tests_properties(Mpi.${name} PROPERTIES TIMEOUT 300 LABELS mpi
                       ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE};OMPI_MCA_orte_tmpdir_base=${session_base}")
endfunction()

# Starting a job takes longer than most cases, so one job runs many.
isopool_add_test_program(mpi_tests SOURCES main.cpp lookahead_test.cpp ranks_test.cpp transfer_test.cpp
                         LIBRARIES isopool::mpi)
isopool_add_contract_tests(mpi_tests mpi/mpi_executors.hpp)
set(own_suites "Lookahead.*:Ranks.*:Transfer.*")
add_mpi_test(contract ${three_ranks} $<TARGET_FILE:mpi_tests> --gtest_filter=-${own_suites})
add_mpi_test(contract_under_spawn env ISOPOOL_TEST_SPAWN=1 ${three_ranks} $<TARGET_FILE:mpi_tests>
             --gtest_filter=-${own_suites})
add_mpi_test(across_ranks ${three_ranks} $<TARGET_FILE:mpi_tests> --gtest_filter=${own_suites})

isopool_add_test_program(mpi_sandbox_tests SOURCES main.cpp sandbox_test.cpp LIBRARIES isopool::mpi)
isopool_compile_quickly(mpi_sandbox_tests)
add_mpi_test(sandbox ${three_ranks} $<TARGET_FILE:mpi_sandbox_tests>)
# These are the suites whose values take a way of their own through a sandboxed rank.
add_mpi_test(contract_in_a_sandbox env ISOPOOL_TEST_SANDBOX=1 ${three_ranks} $<TARGET_FILE:mpi_tests>
             --gtest_filter=Submitting/*:Mapping/*:Actors/*:Broadcasts/*:HostFunctions/*:Streams/*:ReadOnlyArrays/*:Reduce/*)

isopool_add_test(mpi_part_tests SOURCES distributor_test.cpp message_test.cpp LIBRARIES isopool::mpi)
target_include_directories(mpi_part_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
isopool_compile_quickly(mpi_part_tests)

isopool_add_test_program(mpi_transport_tests SOURCES transport_test.cpp LIBRARIES isopool::mpi)
target_include_directories(mpi_transport_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
isopool_compile_quickly(mpi_transport_tests)
add_mpi_test(transport ${launch} --bind-to none -n 2 $<TARGET_FILE:mpi_transport_tests>)

isopool_add_test_program(mpi_loss_tests SOURCES main.cpp loss_test.cpp LIBRARIES isopool::mpi)
isopool_compile_quickly(mpi_loss_tests)
set(loss_test bash ${CMAKE_CURRENT_SOURCE_DIR}/loss_test.sh)
add_mpi_test(killed_ranks ${loss_test} kill $<TARGET_FILE:mpi_loss_tests>)
add_mpi_test(frozen_ranks ${loss_test} stop $<TARGET_FILE:mpi_loss_tests>)
add_mpi_test(kept_ranks ${loss_test} stop $<TARGET_FILE:mpi_loss_tests> KeptRank.*)

add_executable(mpi_lifecycles lifecycles.cpp call_checker.cpp)
target_link_libraries(mpi_lifecycles PRIVATE isopool::mpi)
set_target_properties(mpi_lifecycles PROPERTIES ENABLE_EXPORTS ON) # for the library that it loads
add_dependencies(mpi_lifecycles isopool_late_library)
isopool_compile_quickly(mpi_lifecycles)
isopool_warnings(mpi_lifecycles)
foreach(case code_before_the_pool_runs_everywhere_and_after_it_once program_runs_alone_without_mpirun
             return_from_main_ends_every_rank_with_pools_alive exit_in_a_callback_ends_the_job_with_its_status
             serve_returns_at_shutdown finalizing_mpi_dismisses_the_ranks misuse_names_the_cause
             different_programs_are_refused task_in_a_library_runs_on_the_ranks_that_have_it
             bound_rank_gets_one_warning rank_replaces_its_last_worker_once_it_can
             rank_keeps_its_directory_and_environment_and_follows_a_changed_umask
             two_live_pools_take_turns_in_mpi program_keeps_its_status_after_a_loss
             ranks_end_after_a_long_silence_of_rank_0 serve_throws_on_a_rank_that_was_given_up
             communicator_that_lost_a_rank_is_refused finalizing_after_a_loss_ends_the_job)
  add_mpi_test(${case} bash ${CMAKE_CURRENT_SOURCE_DIR}/lifecycle_test.sh ${case} $<TARGET_FILE:mpi_lifecycles>
               $<TARGET_FILE:mpi_tests> $<TARGET_FILE:isopool_late_library>)
endforeach()

add_mpi_test(writable_array_does_not_compile ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
             "-DINCLUDES=$<TARGET_PROPERTY:mpi_lifecycles,INCLUDE_DIRECTORIES>"
             -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/compile_errors/writable_array.cpp
             -P ${PROJECT_SOURCE_DIR}/tests/compile_errors/check_first_error.cmake)

if(ISOPOOL_BUILD_EXAMPLES)
  foreach(case agrees_with_grep crash_costs_one_file timeout_costs_one_file)
    add_mpi_test(search_files_${case} bash ${PROJECT_SOURCE_DIR}/tests/integration/search_files_test.sh ${case}
                 ${three_ranks} $<TARGET_FILE:search_files_mpi>)
  endforeach()
endif()
