#!/usr/bin/env bash
# usage: namespace_test.sh kill|stop|cut|host|slow LOSS_TESTS
# Runs the tests of loss_test.cpp with each rank on a host of its own, which is a network namespace. It needs root
# and iproute2, so CTest does not run it. All that it makes lies in namespaces of its own, and goes with them.
# FILTER may name some of the tests.
#
#   kill, stop   the rank gets that signal
#   cut          its link goes down
#   host         its link goes down, and all its processes are killed, the launcher's too
#   slow         no rank is lost, though a transfer takes many times the timeout
set -euo pipefail
self=$(realpath "$0")
network=10.77.0

make_hosts() {
  mount -t sysfs none /sys
  mount -t tmpfs none /run
  export TMPDIR=/run # Pids repeat in each namespace, and Open MPI names its folders by them.
  ip link set lo up
  ip link add hub type bridge
  ip address add $network.1/24 dev hub
  ip link set hub up
  for ((rank = 1; rank < $1; ++rank)); do
    local host=$network.$((rank + 1))
    ip netns add "$host"
    ip link add "link$rank" type veth peer name eth0 netns "$host"
    ip link set "link$rank" master hub up
    ip -n "$host" address add "$host/24" dev eth0
    ip -n "$host" link set eth0 up
    ip -n "$host" link set lo up
  done
}

# await SECONDS COMMAND
await() {
  local end=$((SECONDS + $1))
  until "$2"; do
    ((SECONDS <= end)) || return 1
    sleep 0.1
  done
}

run_test() {
  local fault=$1 program=$2 mpirun=${MPIEXEC:-mpirun} ranks=3 hosts options
  make_hosts $ranks
  hosts=$(seq -s, -f "$network.%g" $ranks)
  case $("$mpirun" --version) in
    HYDRA*)
      export FI_PROVIDER=tcp UCX_TLS=self,tcp UCX_TCP_BRIDGE_ENABLE=y
      options=(-launcher rsh -launcher-exec "$self" -localhost "$network.1" -hosts "$hosts" -disable-auto-cleanup)
      ;;
    *)
      # A host that passes on messages for others would take them with it.
      read -ra options < <("$(dirname "$self")/recovery_options" $ranks)
      options+=(--allow-run-as-root --bind-to none --host "$hosts" --mca plm_rsh_agent "$self"
        --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl 'self,tcp' -x ISOPOOL_TEST_FAULT)
      ;;
  esac
  export ISOPOOL_TEST_FAULT=$fault
  if [[ $fault == cut || $fault == host ]]; then ISOPOOL_TEST_FAULT="$self --$fault"; fi
  local filter=$FILTER output=/run/output
  if [[ $fault == slow ]]; then
    filter=KeptRank.LargeTransferIsNoSilence
    tc qdisc add dev link1 root tbf rate 500mbit burst 256k latency 20ms
    tc -n $network.2 qdisc add dev eth0 root tbf rate 500mbit burst 256k latency 20ms
  fi
  "$mpirun" "${options[@]}" -n $ranks "$program" --gtest_color=no --gtest_filter="$filter" >$output 2>&1 </dev/null &
  local launcher=$! ending='is still waiting'
  has_ended() { [[ ! -e /proc/$launcher ]]; }
  has_verdict() { has_ended || grep -aqs '^\[  PASSED  \]' $output; }
  # A launcher may wait long for a host that it cannot reach. It ends with this namespace.
  await 40 has_verdict && await 3 has_ended && { wait $launcher && ending='gave 0' || ending="gave $?"; }
  if ! grep -aqs '^\[  PASSED  \] 1 test' $output; then
    cat $output
    echo "FAILED: $filter, and the launcher $ending"
    return 1
  fi
  echo "passed: $filter, and the launcher $ending"
}

case $1 in
  --inside) run_test "$2" "$3" ;;
  --cut) ip link set "link$2" down ;;
  --host)
    ip link set "link$2" down
    ip netns pids "$network.$(($2 + 1))" | xargs -r kill -KILL || true
    ;;
  "$network".*) # The launcher calls this in place of ssh.
    exec ip netns exec "$1" unshare --uts sh -c "hostname host${1##*.}; ${*:2}"
    ;;
  *)
    tests=$(sed -n 's/^TEST_F(LostRank, \(.*\)) {$/LostRank.\1/p' "$(dirname "$self")/loss_test.cpp")
    if [[ $1 == slow ]]; then tests=slow; fi
    status=0
    for test in ${FILTER:-$tests}; do
      FILTER=$test unshare --net --mount --pid --fork --mount-proc --kill-child "$self" --inside "$1" "$(realpath "$2")" || status=1
    done
    exit $status
    ;;
esac
