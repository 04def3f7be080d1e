#!/usr/bin/env bash
# usage: package_test.sh CASE SOURCE_DIR BUILD_DIR
# Runs one of the cases below: a project outside the checkout takes isopool in one way and runs tasks.
set -euo pipefail
case_name=$1
source_dir=$2
build_dir=$3

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$source_dir/tests/package/consumer" .
prefix=$scratch/moved

fail() {
  echo "FAILED: $*"
  exit 1
}

install_and_move() {
  cmake --install "$1" --prefix "$scratch/original" >/dev/null
  mv original "$prefix"
  if grep -rIlF -e "$scratch/original" -e "$source_dir/include" -e "$1/" "$prefix"; then
    fail "installed files name the places they came from"
  fi
}

# build_and_run BUILD_FOLDER PROGRAM CMAKE_OPTION...
build_and_run() {
  cmake -S consumer -B "$1" "${@:3}"
  cmake --build "$1" --target "$2"
  "$1/$2"
}

headers_compile_alone() {
  install_and_move "$build_dir"
  local header
  for header in "$prefix"/include/isopool/*.hpp; do
    if [[ $header == */mpi_pool_executor.hpp ]]; then continue; fi # See mpi_component.
    echo "#include <isopool/${header##*/}>" |
      "$CXX" -std=c++20 -Wall -Wextra -Wpedantic -Wconversion -Werror -fsyntax-only -I "$prefix/include" -x c++ - ||
      fail "${header##*/} does not compile alone"
  done
}

find_package_in_moved_prefix() {
  install_and_move "$build_dir"
  build_and_run found uses_own_libraries -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
}

missing_component_is_named() {
  install_and_move "$build_dir"
  find "$prefix" -name 'isopool-mpi-targets*' -delete
  if cmake -S consumer -B found -DCMAKE_PREFIX_PATH="$prefix" -DCOMPONENTS=mpi 2>errors; then
    fail "an absent component was found"
  fi
  grep ISOPOOL_BUILD_MPI=ON errors || fail "the error does not give the fix: $(<errors)"
}

other_c_library_is_refused_by_name() {
  mkdir musl
  echo '#define _FEATURES_H' >musl/features.h
  if cmake -S "$source_dir" -B configured -DCMAKE_CXX_FLAGS="-I$scratch/musl" -DCMAKE_CXX_COMPILER_FORCED=ON 2>errors; then
    fail "it was configured without glibc"
  fi
  grep 'isopool needs glibc' errors || fail "the error does not name the cause: $(<errors)"
}

mpi_component() {
  install_and_move "$build_dir"
  cmake -S consumer -B found -DCMAKE_PREFIX_PATH="$prefix" -DCOMPONENTS=mpi
  cmake --build found --target uses_mpi
  # A lone rank that opens no network socket.
  OMPI_MCA_btl=self OMPI_MCA_ess_singleton_isolated=1 found/uses_mpi
}

# Installs the library, and sets `flags` to what a program needs.
use_pkg_config() {
  install_and_move "$build_dir"
  PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name isopool.pc)")
  export PKG_CONFIG_PATH
  read -ra flags <<<"-std=c++20 $(pkg-config --cflags --libs isopool)"
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir isopool)
  export LD_LIBRARY_PATH
}

pkg_config() {
  use_pkg_config
  "$CXX" consumer/minimal.cpp -o minimal "${flags[@]}"
  ./minimal
}

missing_language_feature_is_one_error() {
  use_pkg_config
  local flag
  for flag in -fno-rtti -fno-exceptions; do
    if "$CXX" "$flag" -fsyntax-only consumer/minimal.cpp "${flags[@]}" 2>errors; then fail "it compiled with $flag"; fi
    [[ $(grep -c 'error:' errors) == 1 ]] && grep -q "error: .*isopool: .*$flag" errors || fail "$(<errors)"
  done
}

coverage_counts_each_line_once() {
  use_pkg_config
  "$CXX" --coverage consumer/covered.cpp -o covered "${flags[@]}"
  ./covered
  gcov --stdout covered.gcda >counts
  grep -E '^ +3:.*// in tasks' counts && grep -E '^ +1:.*// in the program' counts || fail "$(grep '// in ' counts)"
}

# expect_rows ROWS ARGUMENT...: uses_fortran writes those rows, each once, to its file and to standard output.
expect_rows() {
  rm -f rows
  timeout 60 ./uses_fortran "${@:2}" >printed || fail "status $? with: ${*:2}"
  [[ $(sort rows | xargs) == "$1" && $(xargs <printed) == "$1" ]] || fail "$(tail rows printed), with: ${*:2}"
}

fortran_output_is_kept() {
  use_pkg_config
  gfortran -fPIC -c consumer/rows.f90
  gfortran -shared rows.o -o librows.so
  "$CXX" -c consumer/uses_fortran.cpp "${flags[@]}"
  "$CXX" uses_fortran.o -o uses_fortran "${flags[@]}"
  expect_rows "1 2" load ./librows.so
  "$CXX" -rdynamic uses_fortran.o rows.o -o uses_fortran "${flags[@]}" "$(gfortran -print-file-name=libgfortran.so)"
  expect_rows "0 1 2" linked
  expect_rows "1 2" failed_flush
  for _ in {1..10}; do # The exit races with a flush that has waited for the statement.
    [[ $(timeout 60 ./uses_fortran inside_print >printed && xargs <printed) == 7 ]] || fail "no pool inside a statement"
  done
  timeout 60 ./uses_fortran throw_in_print 2>said && grep -q "left its unit locked" said || fail "a locked unit hangs"
  timeout 60 ./uses_fortran records && [[ $(<records) == 12 ]] || fail "the records are $(<records)"
  if [[ -f $LD_LIBRARY_PATH/libisopool.a ]]; then
    "$CXX" -rdynamic uses_fortran.o rows.o -o uses_fortran "${flags[@]}" "$(gfortran -print-file-name=libgfortran.a)" \
      -lquadmath
    expect_rows "0 1 2" linked
  fi
}

static_program() {
  LDFLAGS=-static cmake -S "$source_dir" -B static -DCMAKE_BUILD_TYPE=None -DISOPOOL_BUILD_TESTS=OFF
  cmake --build static --target primes
  if ldd static/examples/primes; then fail "it is not static"; fi
  static/examples/primes
}

# Link-time optimization compiles the library again with the program's flags.
files_are_flushed_without_pic() {
  cat >main.cpp <<'END'
#include <cstdio>
#include <cstdlib>
#include "worker/output.hpp"
int main() {
  std::fputs("kept", std::fopen("log", "w"));
  isopool::detail::flush_c_and_cpp_streams();
  std::_Exit(0);
}
END
  "$CXX" -std=c++20 -O2 -fno-pic -no-pie -ffunction-sections -Wl,--gc-sections -I"$source_dir/src" \
    main.cpp "$source_dir/src/worker/output.cpp"
  ./a.out
  [[ $(<log) == kept ]] || fail "the file was not flushed"
}

debian_package() {
  cpack --config "$build_dir/CPackConfig.cmake" -B packages
  dpkg-deb --field packages/libisopool-dev_*.deb Depends | grep libboost-serialization || fail "Boost is no dependency"
  dpkg-deb --field packages/libisopool-dev_*.deb Depends | grep libseccomp2 || fail "libseccomp is no dependency"
  dpkg-deb --extract packages/libisopool-dev_*.deb root
  build_and_run found minimal -DCMAKE_PREFIX_PATH="$scratch/root/usr"
}

# The one case that compiles the library again, so it also covers a shared build and its installation.
fetch_content_shared() {
  mkdir repository
  cp -r "$source_dir"/{CMakeLists.txt,LICENSE,cmake,include,src,tests,examples} repository
  git -C repository init -q -b main
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm snapshot

  build_and_run fetched uses_own_libraries -DGIT_URL="file://$scratch/repository" \
    -DBUILD_SHARED_LIBS=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DISOPOOL_INSTALL=ON
  ctest --test-dir fetched -N | grep 'Total Tests: 0' || fail "tests leak into the consumer"

  install_and_move "$scratch/fetched"
  rm -r fetched
  build_and_run found minimal -DCMAKE_PREFIX_PATH="$prefix"
  ldd found/minimal | grep "$prefix/.*/libisopool.so" || fail "the shared library is not the one in use"
}

"$case_name"
