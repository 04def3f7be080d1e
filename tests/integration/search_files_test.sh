#!/usr/bin/env bash
# usage: search_files_test.sh CASE COMMAND...
# Runs one of the cases below against the search_files that COMMAND starts.
set -euo pipefail
export LC_ALL=C
case_name=$1
search_files=("${@:2}")

scratch=$(mktemp -d)
trap 'chmod -R u+rwx "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir tree

fail() {
  echo "FAILED: $*"
  tail -n 40 out err
  exit 1
}

# search EXPECTED_STATUS ARGUMENT...
search() {
  local status=0
  "${search_files[@]}" "${@:2}" >out 2>err </dev/null || status=$?
  ((status == $1)) || fail "exit status $status, not $1, for: ${*:2}"
}

expect_output() { [[ $(<out) == "$1" ]] || fail "standard output is not: $1"; }
expect_message() { grep -Eq -- "$1" err || fail "standard error lacks: $1"; }
repeat_a() { head -c "$1" /dev/zero | tr '\0' a; }

write_awkward_files() {
  mkdir -p tree/deep/er tree/empty_folder outside
  printf 'ab\n\nxaxb\nba\n12 345\nend\n' >tree/plain
  printf 'ab\r\n\r\nxaxb\r\nend\r\n' >tree/crlf
  printf 'ab\rxaxb\rend\r' >tree/cr_only
  printf 'x\nab end' >tree/no_final_newline
  printf '\xef\xbb\xbfab\nab\n' >tree/utf8_bom
  printf '\xff\xfea\0b\0\n\0e\0n\0d\0' >tree/utf16
  printf 'a\xe9b caf\xe9\n\xc3\xa9\n' >tree/latin1
  printf 'ab\0ab\0\0a\0b\nab\0\nend\0' >tree/nul_bytes
  { seq 30000 && printf 'ab\0ab\n'; } >tree/late_nul
  head -c 20000 "$BASH" >tree/binary
  : >tree/empty
  printf '\n' >tree/one_blank_line
  local name
  for name in .hidden 'with space' 'colon:7' -dash '*' $'caf\xc3\xa9' $'bad\xffutf8' deep/er/nested; do
    printf 'ab\nab end\n' >"tree/$name"
  done
  printf 'ab\n' >outside/file
  ln -s plain tree/link_to_file
  ln -s ../outside tree/link_to_folder
  ln -s .. tree/deep/loop
  ln -s nowhere tree/dangling
  ln -s outside named_link
  mkfifo tree/pipe
}

agrees_with_grep() {
  write_awkward_files
  local pattern
  for pattern in 'a.*b' '^ab' 'end$' '^$' '' '^.$' '[0-9]{2,3} |^(x|ba)' '[^[:print:]]' $'\xe9' $'^x\nend'; do
    search 0 "$@" -- "$pattern" tree named_link outside/file
    grep -rEc -- "$pattern" tree named_link outside/file | grep -av ':0$' | sort >expected
    sort out | diff -a expected - || fail "the counts differ from grep's for: $pattern"
  done
  expect_message '^files: 22 searched, [0-9]+ with a match, 0 failed$'

  search 0 "$@" 'matches nothing' tree/empty_folder
  expect_output ''
}

agrees_with_grep_on_threads() { agrees_with_grep --threads; }

crash_costs_one_file() {
  local i
  for i in {100..199}; do echo ab >"tree/$i"; done
  repeat_a 200000 >tree/150
  ulimit -S -s 8192
  search 1 'a.*b' tree
  expect_output "$(printf 'tree/%s:1\n' {100..149} {151..199})"
  expect_message '^failed: tree/150: .*(SIGSEGV|[Ss]egmentation fault)'
  expect_message '^files: 99 searched, 99 with a match, 1 failed$'
  expect_message '^progress: 100/100, 1 failed'
}

timeout_costs_one_file() {
  echo aab | tee tree/before >tree/later
  repeat_a 40 >tree/endless
  search 1 --timeout 1.5 '(a+)+b' tree
  expect_output $'tree/before:1\ntree/later:1'
  expect_message '^failed: tree/endless: .*time'
}

unreadable_paths_are_reported() {
  mkdir tree/locked
  echo ab | tee tree/open tree/locked/file >tree/secret
  chmod 0 tree/secret tree/locked
  if ((EUID == 0)); then # Root reads everything, unless it gives that up.
    local powers=-dac_override,-dac_read_search
    search_files=(setpriv --bounding-set=$powers --inh-caps=$powers "${search_files[@]}")
  fi
  search 1 ab tree
  expect_output 'tree/open:1'
  expect_message '^failed: tree/secret: cannot open: Permission denied$'
  expect_message '^failed: tree/locked: cannot list: Permission denied$'
}

bad_usage_names_the_cause() {
  search 2 'a(b' tree && expect_message "bad pattern 'a\(b'"
  search 2 '\w+' tree && expect_message 'POSIX has no such escape.*alnum'
  search 2 ab missing && expect_message "cannot search 'missing': No such file"
  search 2 --timeout soon ab tree && expect_message "--timeout needs .*'soon'"
  search 2 --timeout=-1 ab tree && expect_message "--timeout needs .*'-1'"
  search 2 ab tree --timeout && expect_message '--timeout needs'
  search 2 --fast ab tree && expect_message "unknown option '--fast'"
  search 2 ab && expect_message 'expected a pattern and a path'
  expect_output ''
}

"$case_name"
