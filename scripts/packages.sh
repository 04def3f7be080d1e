# Shared by the scripts, which source it. All that it prints goes to standard error.

# require_packages PACKAGE[:COMMAND]...
# Installs the Debian packages that are missing. One whose COMMAND is on the path counts as present.
require_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This needs your system's equivalents of these Debian packages: ${*%%:*}" >&2
    return
  fi

  local entry missing=() as_root=()
  for entry in "$@"; do
    if [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null; then continue; fi
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${entry%%:*}" 2>/dev/null) == installed* ]]; then continue; fi
    missing+=("${entry%%:*}")
  done
  if ((${#missing[@]} == 0)); then return; fi

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing missing packages: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# require_build_tools [PACKAGE[:COMMAND]...]
# What the library needs, and any more packages. Unless CXX names a compiler, it sees to g++ 12 or later.
require_build_tools() {
  require_packages "g++:${CXX:-g++}" cmake:cmake make:make libboost-serialization-dev libseccomp-dev "$@"
  if [[ -z ${CXX:-} ]] && (($(g++ -dumpversion | cut -d. -f1) < 12)); then
    require_packages g++-12:g++-12
    export CXX=g++-12
  fi
}
