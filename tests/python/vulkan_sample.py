"""Chooses the share of the GPU cases that `make test` runs. The choice changes with each commit."""

import os
import subprocess

from gpu_checks import IS_FULL
from support import ROOT


def commit_number():
    """The start of the commit's hash as a number, or 0 outside a Git checkout."""
    try:
        commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True)
    except FileNotFoundError:
        return 0
    return int(commit.stdout[:6], 16) if commit.returncode == 0 else 0


SAMPLE = os.environ.get("SARTOR_VULKAN_SAMPLE") or ("all" if IS_FULL else str(commit_number()))
if SAMPLE != "all" and not SAMPLE.isdecimal():
    raise ValueError(f"SARTOR_VULKAN_SAMPLE: expected a whole number or all, got {SAMPLE!r}")


def sample_of(items, stride):
    """One item in `stride`, so that `stride` consecutive sample numbers cover all of them."""
    return items if SAMPLE == "all" else items[int(SAMPLE) % stride :: stride]
