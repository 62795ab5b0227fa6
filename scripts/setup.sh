#!/usr/bin/env bash
# Installs what a make target is missing: Debian's packages, and Python's into .cache/.
# Usage: scripts/setup.sh runtime|build|test|deb|wheel|models|lint|peers|sweep|torch|coreml|npu|vulkan
set -euo pipefail
cd "$(dirname "$0")/.."

venv=.cache/venv
runtime_packages=(cmake ninja-build libflatbuffers-dev flatbuffers-compiler libxxhash-dev
  libcli11-dev nlohmann-json3-dev libzip-dev libvulkan-dev)

die() {
  printf 'setup: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" -eq 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || die "expected root or sudo, to run: $*"
    sudo "$@"
  fi
}

debian_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    die "expected Debian, got $(uname -s) without apt-get. Install the equivalents of these," \
      "and then run make with SKIP_SYSTEM_PACKAGES=1: $*"
  fi
  local missing=()
  for package in "$@"; do
    [[ "$(dpkg-query -W -f '${Status}' "$package" 2>/dev/null)" == *"ok installed"* ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "setup: installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    die "apt-get could not install ${missing[*]}. On Debian 12, LLVM 22 needs the security updates."
}

system_packages() {
  [ -n "${SKIP_SYSTEM_PACKAGES:-}" ] || debian_packages "$@"
}

python_packages() {
  [ -x $venv/bin/pip ] || "${PYTHON:-python3}" -m venv $venv
  if ! cmp -s "requirements/$1.txt" "$venv/$1.installed"; then
    $venv/bin/pip install -q -r "requirements/$1.txt"
    cp "requirements/$1.txt" "$venv/$1.installed"
  fi
}

# PyPI's build of PyTorch brings gigabytes of CUDA, so conda-forge's comes first. The Python is the
# build's, so that it can import Sartor.
with_torch() {
  local folder=$1 version
  shift
  python_packages build
  version=$($venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
  if [ ! -x "$folder/bin/pip" ] && command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$PWD/$folder" -c conda-forge "python=$version" pip \
      'torchvision=*=cpu*' "$@"
  fi
  [ -x "$folder/bin/pip" ] || "${PYTHON:-python3}" -m venv "$folder"
}

torch_environment() {
  local packages=(torch torchvision timm transformers onnx onnxscript onnxruntime pytest
    pytest-xdist expecttest hypothesis xxhash)
  [ "$(cat .cache/torch/installed 2>/dev/null)" != "${packages[*]}" ] || return 0
  rm -rf .cache/torch
  with_torch .cache/torch pytorch-cpu
  .cache/torch/bin/pip install -q "${packages[@]}"
  echo "${packages[*]}" >.cache/torch/installed
}

# coremltools converts from an older PyTorch.
coreml_environment() {
  ! cmp -s requirements/coreml.txt .cache/coreml/installed || return 0
  with_torch .cache/coreml pytorch-cpu=2.7 'numpy<2.4'
  .cache/coreml/bin/pip install -q -r requirements/coreml.txt
  cp requirements/coreml.txt .cache/coreml/installed
}

# Arm's tools disagree on their dependencies, so each has an environment of its own.
npu_environments() {
  local folder=.cache/npu
  for name in tosa vela runner; do
    cmp -s "requirements/npu-$name.txt" "$folder/$name/installed" && continue
    "${PYTHON:-python3}" -m venv "$folder/$name"
    "$folder/$name/bin/pip" install -q -r "requirements/npu-$name.txt"
    cp "requirements/npu-$name.txt" "$folder/$name/installed"
  done
}

# Debian's SPIR-V tools predate the graph extensions. Its lavapipe lacks cooperative matrices and
# what Arm's layer needs, and cuts long loops short.
vulkan_environment() {
  [ ! -f .cache/vulkan/lib/libVkLayer_khronos_validation.so ] || return 0
  command -v micromamba >/dev/null || die "expected micromamba, for spirv-tools and mesa-lavapipe"
  micromamba create -y -q -p "$PWD/.cache/vulkan" -c conda-forge mesa-lavapipe spirv-tools \
    libvulkan-loader vulkan-validation-layers
}

case "${1:-}" in
runtime) system_packages "${runtime_packages[@]}" g++ ;;
build)
  system_packages "${runtime_packages[@]}" ca-certificates clang-22 lld-22 llvm-22-dev \
    libmlir-22-dev mlir-22-tools libzstd-dev zlib1g-dev libprotozero-dev libtomlplusplus-dev \
    libspng-dev libturbojpeg0-dev python3-dev python3-venv python3-numpy
  python_packages build
  ;;
test)
  system_packages libgtest-dev libgmock-dev llvm-22-tools qemu-user libclang-rt-22-dev g++ \
    libopenmpi-dev openmpi-bin dataset-fashion-mnist mesa-vulkan-drivers vulkan-validationlayers \
    spirv-tools chromium
  [ "$(uname -m)" = aarch64 ] ||
    system_packages libstdc++-12-dev-arm64-cross binutils-aarch64-linux-gnu
  python_packages test
  # Conformance is counted in this release's node tests. Only its data is used.
  [ -d .cache/onnx-1.22/onnx ] || $venv/bin/pip install -q --target .cache/onnx-1.22 --no-deps onnx==1.22.0
  ;;
deb) system_packages dpkg-dev file ;;
wheel | models | sweep) python_packages "$1" ;;
lint)
  system_packages clang-format-22 clang-tidy-22
  python_packages lint
  ;;
peers)
  # Without its dependencies, OpenVINO comes without its telemetry.
  $venv/bin/pip install -q --upgrade --target .cache/peers --no-deps onnxruntime openvino
  $venv/bin/pip install -q sympy
  ;;
torch) torch_environment ;;
coreml) coreml_environment ;;
npu)
  npu_environments
  vulkan_environment
  ;;
vulkan) vulkan_environment ;;
*) die "expected runtime, build, test, deb, wheel, models, lint, peers, sweep, torch, coreml, npu or vulkan, got '${1:-}'" ;;
esac
