import os
import platform
import subprocess
import zlib

import pytest

# Every compile in the tests verifies the IR after each pass.
os.environ["SARTOR_VERIFY"] = "1"
# Or a test might pass on code that an earlier one compiled.
os.environ["SARTOR_CACHE_MB"] = "0"
# Debian's lavapipe and validation layer, unless `make test-vulkan` names newer ones.
os.environ.setdefault(
    "VK_ICD_FILENAMES", f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
)
os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"

pytest.register_assert_rewrite("gpu_checks", "harness", "support")


def pytest_terminal_summary(terminalreporter):
    failures = terminalreporter.getreports("failed") + terminalreporter.getreports("error")
    if any("test_vulkan_ops.py::" in report.nodeid for report in failures):
        from vulkan_sample import SAMPLE

        terminalreporter.line(f"To repeat this sample of GPU cases: SARTOR_VULKAN_SAMPLE={SAMPLE}")


@pytest.fixture(autouse=True)
def own_random_values(request):
    """A test's values must not depend on the tests that its worker ran before."""
    from support import normal

    normal.calls = zlib.crc32(request.node.nodeid.encode())


@pytest.fixture
def silent_validation(capfd):
    """The layer reports on the standard output."""
    yield
    assert capfd.readouterr().out == ""


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """A folder that the build is installed in."""
    from support import BUILD

    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", folder], check=True, capture_output=True
    )
    return folder
