#!/usr/bin/env bash
# usage: loss_test.sh kill|stop LOSS_TESTS [GTEST_FILTER]
# Launches the program of loss_test.cpp on loopback, with a rank for each test to lose, and two more.
set -euo pipefail
fault=$1 program=$2 filter=${3:-LostRank.*}
here=$(dirname "$(realpath "$0")")
ranks=$([[ $filter == LostRank.\* ]] && echo 12 || echo 3)

options=()
if [[ $fault == kill ]]; then read -ra options < <("$here/recovery_options" "$ranks"); fi
output=$(mktemp)
trap 'rm "$output"' EXIT
ISOPOOL_TEST_FAULT=$fault "$here/launch" "${options[@]}" --bind-to none -n "$ranks" \
  "$program" --gtest_color=no --gtest_filter="$filter" 2>&1 </dev/null | tee "$output"
# Under --enable-recovery, Open MPI 4 reports success whatever the program's status.
grep -aqF '[  PASSED  ]' "$output" && ! grep -aqF '[  FAILED  ]' "$output"
