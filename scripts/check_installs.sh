#!/usr/bin/env bash
# Runs a model outside the checkout from each way of installing: the wheel and the .deb files in
# dist/, which `make wheel deb` writes, and pip from this repository's last commit.
# Usage: scripts/check_installs.sh [wheel] [deb] [git]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root/examples/shapes/shapes.onnx" model.onnx
unset PYTHONPATH
export SARTOR_CACHE_DIR=$scratch/cache ORT_DISABLE_TELEMETRY=1

expect_result() {
  grep -F '"probabilities" float32[1, 4]'
}

# In a new environment, with the Python that $1 names. $2 is what pip installs, and the rest is
# for venv.
check_python() {
  rm -rf venv
  "$1" -m venv "${@:3}" venv
  venv/bin/pip install -q "$2" onnxruntime mypy
  cat >user.py <<'PYTHON'
import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(name)

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

import sartor

inputs = {"pictures": np.random.default_rng(0).random((3, 1, 24, 24), np.float32)}
sartor.compile(sartor.load("model.onnx"), cache=False).save("model.sartor")
program: sartor.Program = sartor.load_program("model.sartor")
(expected,) = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
np.testing.assert_allclose(program.run(inputs)["probabilities"], expected, atol=1e-5)
if "torch" in sys.modules:
    assert sys.modules["torch"].ones(300, 300).matmul(sys.modules["torch"].ones(300))[0] == 300
with open("/proc/self/maps") as maps:
    assert not [line for line in maps if "libLLVM" in line or "libMLIR" in line]
print("imported", *sys.argv[1:], "and ran the model")
PYTHON
  local others=(onnxruntime)
  if venv/bin/python -c 'import torch' 2>/dev/null; then others+=(torch); fi
  for other in "${others[@]}"; do
    venv/bin/python user.py sartor "$other"
    venv/bin/python user.py "$other" sartor
  done
  venv/bin/mypy --strict user.py
  venv/bin/sartor run model.sartor --random | expect_result
}

# Unpacked and not installed, so that it needs no root. apt says whether it could be installed.
unpack_deb() {
  apt-get install --simulate -qq "$root/dist/$1"_*.deb >/dev/null
  dpkg-deb --extract "$root/dist/$1"_*.deb "$1"
}

check_deb() {
  unpack_deb sartor
  unpack_deb sartor-runtime
  sartor/usr/bin/sartor run model.onnx --random | expect_result
  sartor/usr/bin/sartor compile model.onnx -o model.sartor
  sartor-runtime/usr/bin/sartor-run model.sartor --random | expect_result
  if dpkg-deb --field "$root"/dist/sartor-runtime_*.deb Depends | grep -i 'llvm\|mlir'; then
    exit 1
  fi
}

# Where `make models` has set PyTorch up, its environment shows that the two import side by side.
check_git() {
  local python=$root/.cache/torch/bin/python
  [ -x "$python" ] || python=${PYTHON:-python3}
  check_python "$python" "git+file://$root" --system-site-packages
}

[ $# -gt 0 ] || set -- wheel deb git
for way in "$@"; do
  echo "== $way"
  case $way in
  wheel) check_python "${PYTHON:-python3}" "$(echo "$root"/dist/sartor-*.whl)" ;;
  deb) check_deb ;;
  git) check_git ;;
  *) echo "expected wheel, deb or git, got '$way'" >&2 && exit 2 ;;
  esac
done
