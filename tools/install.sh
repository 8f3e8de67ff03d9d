# shellcheck shell=bash disable=SC2034
# What ./dev needs, and how it gets it: the system's packages where they are new enough, and otherwise from conda-forge.

# "debian-12", which alone has all the tests and packages; "apt", for newer Debians and Ubuntus; or "conda".
system_kind() {
  # shellcheck source=/dev/null
  case ${GPUTEND_LIBRARIES:-$(source /etc/os-release 2>/dev/null && echo "$ID-${VERSION_ID:-99}")} in
    debian-12) echo debian-12 ;;
    debian-1[3-9] | debian-[2-9]? | ubuntu-2[4-9].* | ubuntu-[3-9]?.*) echo apt ;;
    *) echo conda ;;
  esac
}
system=$(system_kind)

library_packages=(
  libboost1.81-dev libc-ares-dev libcereal-dev libcli11-dev libcrypt-dev libexpected-dev libfmt-dev libgrpc++-dev
  libprotobuf-dev libpugixml-dev libre2-dev libsqlite3-dev libssl-dev libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev
)
[[ $system == debian-12 ]] || library_packages[0]=libboost-dev
# These compile the GPUs' kernels. Version 19 does not know AMD's gfx950, and the other systems may have no later one.
kernel_compilers=(clang-22 lld-22)
[[ $system == debian-12 ]] || kernel_compilers=(clang-19 lld-19)
build_packages=(
  build-essential ccache cmake ninja-build protobuf-compiler protobuf-compiler-grpc "${kernel_compilers[@]}"
  "${library_packages[@]}"
)
test_packages=(
  busybox-static ca-certificates fish groff-base libgmock-dev libgtest-dev openssl python3-grpcio python3-pytest
  python3-pytest-xdist python3-yaml rpm systemd
)
[[ $system != debian-12 ]] || test_packages+=(libamdhip64-dev)
conda_platform=linux-${HOSTTYPE/x86_64/64}
conda_packages=(
  binutils=2 gcc=14.3 gxx=14.3 "sysroot_$conda_platform=2.28" ccache=4 cmake=4 ninja=1.13 clang-22=22.1.0 lld=22.1
  cereal=1.3.2 cli11=2.5.0 cpp-expected=1.3.1 fmt=11.2 libboost-headers=1.88 libgrpc=1.71 libprotobuf=5.29 libsqlite=3
  libxcrypt=4.4 nlohmann_json=3.12 openssl=3 pugixml=1.15 yaml-cpp=0.8 zlib=1.3
  fish=4 gmock=1.17 groff=1.23 grpcio=1.71 gtest=1.17 pytest=9 pytest-xdist=3 python=3.13 pyyaml=6
)
browser_packages=(chromium chromium-driver python3-selenium)
fuzz_packages=(clang-14 libclang-rt-14-dev llvm-14)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gputend
linters=$cache/linters-22.1.0/bin
script_linters=$cache/script-linters-10.1.0
toolchain=$cache/toolchain-$(cksum <<<"${conda_packages[*]}" | cut -d' ' -f1)
# Debian's has Debian's pytest.
python=/usr/bin/python3
[[ $system != conda ]] || python=$toolchain/bin/python3

die() {
  echo "dev: $*" >&2
  exit 2
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_updated=
update_apt() {
  [[ -n $apt_updated ]] || as_root apt-get update -qq
  apt_updated=yes
}

install_packages() {
  [[ $system != conda ]] || die "this command needs Debian 12, for its packages $*"
  [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]] || return 0
  echo "dev: installing packages" >&2
  update_apt
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -oDPkg::Lock::Timeout=300 "$@" >/dev/null
}

# Unpacked, not installed: installing these packages would start servers on the machine.
unpack_package() { # PACKAGE [PATH], whose program of the same name, or at that path, ends up in $servers
  [[ ! -x $servers/${2:-$1} ]] || return 0
  update_apt
  mkdir -p "$cache/servers"
  (cd "$cache/servers" && apt-get download -qq -oAPT::Sandbox::User="$(id -un)" "$1" && dpkg -x "$1"_*.deb . && rm "$1"_*.deb)
}
servers=$cache/servers/usr/bin
PATH=$servers:$PATH

install_from_conda() { # DIRECTORY PACKAGE...
  [[ ! -e $1/ready ]] || return 0
  command -v micromamba >/dev/null || die "this needs micromamba on the PATH, to install from conda-forge: ${*:2}"
  rm -rf "$1"
  micromamba create -y -q -c conda-forge -p "$@" >&2
  touch "$1/ready"
}

# Leaves the options that CMake needs for them in $tool_options.
install_build_tools() {
  tool_options=()
  if [[ $system != conda ]]; then
    install_packages "${build_packages[@]}"
    # A newer compiler has newer warnings, which must not stop a user's build.
    [[ $system != debian-12 ]] || tool_options=(-DCMAKE_COMPILE_WARNING_AS_ERROR=ON)
    return
  fi
  [[ -e $toolchain/ready ]] || command -v micromamba >/dev/null ||
    die "only Debian 12 and later, and Ubuntu 24.04 and later, have new enough libraries. On this system, put" \
      "micromamba on the PATH; ./dev then installs a compiler and the libraries into $cache, without root."
  install_from_conda "$toolchain" "${conda_packages[@]}"
  PATH=$toolchain/bin:$PATH
  tool_options=(-DCMAKE_PREFIX_PATH="$toolchain" -DCMAKE_C_COMPILER=gcc -DCMAKE_CXX_COMPILER=g++)
}

# Prints where glibc 2.28 and a C++ library for it are, or nothing without micromamba.
old_glibc() { # x86_64|aarch64
  local prefix=$cache/glibc-2.28-$1 platform=linux-${1/x86_64/64}
  [[ -e $prefix/ready ]] || command -v micromamba >/dev/null || return 0
  install_from_conda "$prefix" --no-deps "sysroot_$platform=2.28" {libgcc,libstdcxx}-devel_"$platform"=13.4.0 || return
  echo "$prefix"
}

# Debian's packages for arm64 are unpacked here, so that the machine's own package manager knows nothing of them.
arm64_root=$cache/arm64
unpack_arm64_packages() {
  local state=$arm64_root/var/lib package
  local apt=(apt-get -qq -oAPT::Architecture{,s}"=arm64" "-oDir::State::Lists=$state/apt" "-oDir::Cache=$state/apt"
    -oDir::State::status=/dev/null "-oAPT::Sandbox::User=$(id -un)")
  [[ ! -e $arm64_root/ready ]] || return 0
  rm -rf "$arm64_root"
  mkdir -p "$state"/{apt/partial,dpkg}
  "${apt[@]}" update
  (cd "$state/apt" && "${apt[@]}" download "${library_packages[@]}" lib{absl,gmock,grpc,gtest}-dev lib{c6,gcc-s1} \
    busybox-static ca-certificates)
  for package in "$state"/apt/*.deb; do
    dpkg -x "$package" "$arm64_root"
    printf 'Status: install ok installed\n%s\n\n' "$(dpkg-deb --field "$package")" >>"$state/dpkg/status"
  done
  rm -r "$state/apt"
  touch "$arm64_root/ready"
}

# Prints the directory of the real nvml.h and cuda.h, or nothing without micromamba. The tests also run ptxas.
nvml_include() {
  local prefix=$cache/nvidia-13.2
  [[ -e $prefix/ready ]] || command -v micromamba >/dev/null || return 0
  install_from_conda "$prefix" --no-deps cuda-nvml-dev=13.2.51 "cuda-cudart-dev_$conda_platform=13.2" || return
  # CUDA 13's no longer knows the cards before Turing.
  install_from_conda "$cache/ptxas-12.9" --no-deps cuda-nvcc-tools=12.9 || return
  dirname "$(find "$prefix" -name nvml.h -print -quit)"
}

# This clang-tidy skips system headers, which makes it several times quicker than Debian 12's.
install_linters() {
  install_packages git mypy python3 shellcheck
  install_from_conda "${linters%/bin}" clang-tools=22.1.0 clang-22=22.1.0 ruff=0.16.9
  install_from_conda "$script_linters" eslint=10.1.0 nodejs=24 typescript=5.9.3
}

script_linter() { CONDA_PREFIX=$script_linters PATH=$script_linters/bin:$PATH "$@"; }
