#!/usr/bin/env bash
# usage: lifecycle_test.sh CASE LIFECYCLES OTHER_PROGRAM TASK_LIBRARY
# Runs one of the cases below. LIFECYCLES is the program of lifecycles.cpp.
set -euo pipefail
export LC_ALL=C
case_name=$1 program=$2 other_program=$3 task_library=$4
launch=$(dirname "$(realpath "$0")")/launch

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*"
  tail -n 40 out err
  exit 1
}

# run EXPECTED_STATUS COMMAND...
# The pipe ends only when every rank, fork server and worker has.
run() {
  local status=0
  "${@:2}" 2>err </dev/null | sort >out || status=$?
  ((status == $1)) || fail "exit status $status, not $1"
}

ranks() { run 0 "$launch" --bind-to none -n "$1" "$program" "$2"; }
expect_output() { [[ $(<out) == "$(printf '%s\n' "$@" | sort)" ]] || fail "the output is not: $*"; }
expect_lines() { (($(grep -Ec -- "$2" "${3:-out}") == $1)) || fail "there are not $1 lines with: $2"; }
expect_silence() { [[ ! -s err ]] || fail "standard error is not empty"; }

code_before_the_pool_runs_everywhere_and_after_it_once() {
  ranks 3 two_pools
  expect_output before before before '6 workers give 49' '9 workers give 49'
  sed -i '/^isopool: rank .* workers but is bound to /d' err # Due if the tests themselves are pinned.
  expect_silence
}

program_runs_alone_without_mpirun() {
  OMPI_MCA_btl=self OMPI_MCA_pml=ob1 OMPI_MCA_ess_singleton_isolated=1 run 0 "$program" two_pools
  expect_output before '2 workers give 49' '3 workers give 49'
}

return_from_main_ends_every_rank_with_pools_alive() {
  ranks 3 pools_alive_at_exit
  expect_output '3 workers give 49'
  expect_silence
}

exit_in_a_callback_ends_the_job_with_its_status() {
  run 3 "$launch" --bind-to none -n 2 "$program" exit_in_a_callback
  expect_lines 0 'without calling|signal' err
}

serve_returns_at_shutdown() {
  ranks 3 own_communicator
  expect_output '4 workers give 49' '2 workers give 49' done done done
}

finalizing_mpi_dismisses_the_ranks() {
  ranks 2 own_mpi_without_communicator
  expect_lines 1 '^2 workers give 49$'
  expect_lines 1 '^refused: the pool is shut down'
  expect_lines 1 '^refused: MPI has been finalized'
  expect_silence
  ranks 2 finalize_before_shutdown
  expect_output cancelled
  expect_silence
}

rank_replaces_its_last_worker_once_it_can() {
  ranks 1 no_descriptor_for_a_while
  expect_output '1 workers give 49' crashed '1 workers give 49'
}

misuse_names_the_cause() {
  ranks 2 misuse
  expect_lines 2 '^refused: .*only between MPI_Init_thread and MPI_Finalize'
  expect_lines 2 '^refused: .*the others call serve\(\), but this is rank [01]$'
  expect_lines 1 '^refused: .*max_workers'
  ranks 2 single_threaded_mpi
  expect_lines 2 '^refused: .*MPI_THREAD_SERIALIZED'
}

different_programs_are_refused() {
  run 0 "$launch" --bind-to none -n 2 "$program" two_pools : -n 1 "$other_program"
  expect_lines 1 '^refused: rank 2 \(host .+\) runs a different program from rank 0'
  expect_lines 0 workers
}

task_in_a_library_runs_on_the_ranks_that_have_it() {
  run 0 "$launch" --bind-to none -n 1 env "TASK_LIBRARY=$task_library" "$program" task_in_a_library \
    : -n 1 env "TASK_LIBRARY=$task_library" "$program" task_in_a_library : -n 1 "$program" task_in_a_library
  expect_lines 1 '^negated: -5$'
  expect_lines 1 '^refused'
  expect_lines 1 '^refused: task late_negate is in a library that the workers of rank 2 '
}

rank_keeps_its_directory_and_environment_and_follows_a_changed_umask() {
  mkdir first second
  umask 022
  run 0 "$launch" --bind-to none -n 1 env -C first PLACE=one "$program" settings_of_ranks \
    : -n 1 env -C second PLACE=two "$program" settings_of_ranks
  expect_output 'first one 63' 'second two 63'
}

bound_rank_gets_one_warning() {
  run 0 "$launch" --bind-to hwthread:overload-allowed -n 2 "$program" two_pools
  expect_lines 1 '^6 workers give 49$'
  local warnings=$(($(getconf _NPROCESSORS_ONLN) > 1 ? 2 : 0)) # With one CPU, binding takes nothing away.
  expect_lines "$warnings" '^isopool: rank [01] .* 2 workers but is bound to 1 CPU; .*--bind-to none' err
  expect_lines "$warnings" '^isopool' err
}

two_live_pools_take_turns_in_mpi() {
  ranks 3 two_live_pools
  expect_output 500
  expect_silence
}

program_keeps_its_status_after_a_loss() {
  ANNOUNCE_FINALIZE=1 run 3 "$launch" --bind-to none -n 3 "$program" status_after_a_loss
  expect_lines 0 '^finalizing$' err
  expect_lines 1 '^isopool: rank [12] \(host .+\) was given up, since it was silent for 300 ms$' err
  expect_lines 1 '^isopool' err
  expect_lines 1 '^destroyed$'
  expect_lines 1 '^unloaded$'
}

finalizing_after_a_loss_ends_the_job() {
  ANY_THREAD_FINALIZES=1 run 1 "$launch" --bind-to none -n 2 "$program" finalize_after_a_loss
  expect_lines 1 '^isopool: the job is aborted, since MPI_Finalize would wait' err
}

communicator_that_lost_a_rank_is_refused() {
  ranks 3 second_pool_after_a_loss
  expect_lines 3 '^refused: an earlier pool has lost a rank of this communicator'
}

is_alive() { [[ -e /proc/$1 ]] && ! grep -qs '^State:.Z' "/proc/$1/status"; }

ranks_end_after_a_long_silence_of_rank_0() {
  local options rank_0 rank worker
  read -ra options < <("$(dirname "$launch")/recovery_options" 2)
  touch out
  "$launch" "${options[@]}" --bind-to none -n 2 "$program" rank_0_freezes >out 2>err </dev/null &
  until read -r rank_0 rank worker <out; do sleep 0.05; done
  while is_alive "$rank" || is_alive "$worker"; do sleep 0.05; done
  kill -KILL "$rank_0" || true
  wait
  expect_lines 1 '^isopool: rank 1 \(host .+\) has lost rank 0, since it was silent for 1.5 s$' err
}

serve_throws_on_a_rank_that_was_given_up() {
  ranks 2 served_rank_freezes
  expect_lines 1 '^refused: rank 1 .* has lost rank 0, since it has given this rank up$'
}

"$case_name"
