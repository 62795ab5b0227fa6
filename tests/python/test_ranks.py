"""Several processes under mpirun, which talk through shared memory alone."""

import os
import subprocess
import sys

import numpy as np
import pytest
import small_training
from support import assert_close

import sartor as s

MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "btl",
    "self,vader",
    "-n",
    "2",
]
PRELUDE = """
import numpy as np, sartor as s
def program(build, dtype="float32"):
    graph = s.Graph()
    graph.output("y", build(graph.input("x", ["n"], dtype)))
    return s.compile(graph, threads=1)
"""


def on_two_ranks(*arguments):
    return subprocess.run(
        [*MPIRUN, sys.executable, *arguments], capture_output=True, text=True, timeout=300
    )


def test_two_ranks_reach_the_weights_of_one_on_the_joined_batch(tmp_path):
    result = on_two_ranks(small_training.__file__, tmp_path, "20", "0")
    assert result.returncode == 0, result.stderr
    alone = s.compile(small_training.build())
    for step in range(20):
        alone.run(small_training.batch(step))
    ranks = [alone.clone(), alone.clone()]
    for number, rank in enumerate(ranks):
        s.load_checkpoint(rank, tmp_path / f"rank{number}.safetensors")
    np.testing.assert_equal(ranks[0].variables, ranks[1].variables)
    for name in "first", "second":
        assert_close(ranks[0].variable(name), alone.variable(name), 2e-5, cancels=True)


def test_each_type_and_the_gradient():
    script = """
for dtype in "int8", "uint16", "int32", "int64", "float16", "float64":
    x = np.array([1, 100], dtype) + s.mpi_rank()
    total = program(s.all_reduce, dtype).run({"x": x})["y"]
    np.testing.assert_equal(total, np.array([3, 201]).astype(dtype))
slope = program(lambda x: s.gradients(s.all_reduce(x) * (s.mpi_rank() + 1), [x])[0])
assert slope.run({"x": np.ones(1, "f")})["y"] == 3 and s.mpi_size() == 2
"""
    result = on_two_ranks("-c", PRELUDE + script)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("np.ones(1 + s.mpi_rank(), 'f')", "another size or type on another rank"),
        ("np.ones(1, 'd' if s.mpi_rank() else 'f')", "expected float32[n], got float64[1]"),
    ],
)
def test_a_fault_on_one_rank_ends_them_all(script, message):
    result = on_two_ranks("-c", f"{PRELUDE}program(s.all_reduce).run({{'x': {script}}})")
    assert result.returncode != 0
    assert message in result.stderr


def test_a_rank_without_the_component_does_not_go_on_alone(tmp_path):
    launched = {"OMPI_COMM_WORLD_SIZE": "2", "SARTOR_MPI_LIBRARY": str(tmp_path / "none.so")}
    command = [sys.executable, "-c", "import sartor; sartor.mpi_rank()"]
    result = subprocess.run(command, env=os.environ | launched, capture_output=True, text=True)
    assert "expected libsartor_mpi.so under mpirun, got none" in result.stderr


def mpi_size_under(environment):
    command = [sys.executable, "-c", "import sartor; print(sartor.mpi_size())"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["SLURM_STEP_NUM_TASKS", "WORLD_SIZE", "FLUX_JOB_SIZE"])
def test_processes_of_a_launcher_without_mpi_do_not_go_on_alone(name):
    assert f"expected 4 MPI ranks, as {name} says, got 1" in mpi_size_under({name: "4"}).stderr
    assert mpi_size_under({name: "1"}).stdout == "1\n"


@pytest.mark.parametrize("name", ["PMI_RANK", "PMI_FD", "PALS_RANKID", "MV2_COMM_WORLD_RANK"])
def test_other_mpi_launchers_are_recognised(name):
    result = mpi_size_under({name: "1", "SARTOR_MPI_LIBRARY": "/dev/null"})
    assert "expected libsartor_mpi.so under mpirun" in result.stderr


def test_a_batch_script_runs_alone():
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
    assert mpi_size_under(job | {"SARTOR_MPI_LIBRARY": "/dev/null"}).stdout == "1\n"
