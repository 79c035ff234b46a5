#!/bin/sh
# Installs what `make demo`, `make test` or `make toolchains` needs, on Debian or Ubuntu. What is there already is left alone.
set -eu
purpose=${1:?usage: setup.sh demo|test|toolchains}
cd "$(dirname "$0")/.."

has() { command -v "$1" > /dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

refreshed=
refresh() {
  [ -z "$refreshed" ] || return 0
  has apt-get || { echo "setup: this needs apt. Elsewhere, see Installing in docs/check.md." >&2; exit 2; }
  echo "setup: some system packages are missing, so apt's package lists will be refreshed."
  as_root apt-get -qq update
  refreshed=yes
}
install() {
  refresh
  echo "setup: installing outside this folder, with apt: $*"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" > /dev/null
}
newest() { apt-cache pkgnames "$1" | grep -xE "$1[0-9]+" | sort -V | tail -n 1; }

find_python() {
  for python in python3 python3.14 python3.13 python3.12 python3.11; do
    "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null && return 0
  done
  return 1
}
if [ ! -x .venv/bin/pip ]; then
  find_python || { install python3 python3-venv && find_python; } || { install python3.11-venv && find_python; }
  "$python" -m venv .venv
fi

# The figures in the tests were taken with this release; a system without it gets its newest.
llvm=22
if [ "$purpose" != demo ] && ! has "clang++-$llvm"; then
  refresh
  apt-cache pkgnames "clang-$llvm" | grep -qx "clang-$llvm" || llvm=$(newest clang- | cut -d - -f 2)
fi
wanted="g++:g++"
extras=cuda
[ "$purpose" != toolchains ] || wanted="$wanted clang++-19:clang-19"
if [ "$purpose" != demo ]; then
  wanted="$wanted clang++-$llvm:clang-$llvm ld.lld-$llvm:lld-$llvm llvm-readelf-$llvm:llvm-$llvm git:git"
  wanted="$wanted clang-offload-bundler-$llvm:clang-tools-$llvm"
  extras=cuda,dev
  has chromium || has chromium-browser || has google-chrome || case $(. /etc/os-release && echo "$ID") in
    debian) wanted="$wanted chromium-headless-shell:chromium-headless-shell" ;;
    *) wanted="$wanted chromium-browser:chromium-browser" ;;
  esac
fi
missing=
for pair in $wanted; do has "${pair%:*}" || missing="$missing ${pair#*:}"; done
# shellcheck disable=SC2086
[ -z "$missing" ] || install $missing

if ! cmp -s pyproject.toml ".venv/installed-with-$extras"; then
  echo "setup: installing launchfit and nvcc into .venv"
  .venv/bin/pip install -q --disable-pip-version-check -e ".[$extras]"
  cp pyproject.toml ".venv/installed-with-$extras"
fi

# Each file's analysis starts a new Python, which may be set not to keep what it compiles.
.venv/bin/python -m compileall -q src

hip=.venv/share/launchfit/rocm
if [ "$purpose" = test ] && [ ! -s "$hip/share/hip/version" ]; then
  echo "setup: unpacking HIP's headers into $hip"
  [ -n "$(apt-get indextargets)" ] || refresh
  sh src/launchfit/evidence/compilers/hip-headers.sh "$hip"
fi

# Dry runs are tested with the oldest and the newest Triton, and with the one whose figures a GPU confirmed.
python=.toolchains/python
if [ "$purpose" = toolchains ] && ! cmp -s tests/toolchains/requirements.txt "$python/installed"; then
  echo "setup: installing PyTorch, Triton, CuPy, Numba and Warp into $python"
  .venv/bin/python -m venv "$python"
  add="$python/bin/pip install -q --disable-pip-version-check --no-compile"
  $add -r tests/toolchains/requirements.txt
  for triton in 3.2.0 3.6.0 3.9.0; do
    $add --no-deps --upgrade --target "$python/triton-$triton" "triton==$triton"
  done
  cp tests/toolchains/requirements.txt "$python/installed"
fi

python=.toolchains/cuda-python
if [ "$purpose" = toolchains ] && ! cmp -s tests/toolchains/cuda-requirements.txt "$python/installed"; then
  echo "setup: installing a CUDA build of PyTorch, and the languages that run on the stand-in GPU, into $python"
  .venv/bin/python -m venv "$python"
  add="$python/bin/pip install -q --disable-pip-version-check --no-compile"
  $add -r tests/toolchains/cuda-requirements.txt
  # cuTile's compiler needs a newer toolkit than PyTorch allows beside it.
  $add --no-deps --upgrade --target "$python/tileiras" "nvidia-cuda-tileiras==13.5.*" "nvidia-cuda-nvcc==13.5.*" \
    "nvidia-nvvm==13.5.*"
  cp tests/toolchains/cuda-requirements.txt "$python/installed"
fi

cuda12=.toolchains/cuda-12.9
if [ "$purpose" = toolchains ] && [ ! -x "$cuda12/bin/nvcc" ]; then
  has micromamba || { echo "setup: nvcc 12.9 comes from conda-forge, which takes micromamba." >&2; exit 2; }
  echo "setup: installing nvcc 12.9 into $cuda12"
  micromamba create -q -y -p "$PWD/$cuda12" -c conda-forge cuda-nvcc-tools=12.9 cuda-nvvm-impl=12.9 \
    cuda-nvcc-dev_linux-64=12.9 cuda-cudart-dev_linux-64=12.9 > /dev/null
fi
