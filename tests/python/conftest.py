import os

import pytest

# Every compile in the tests verifies the IR after each pass.
os.environ["SARTOR_VERIFY"] = "1"

pytest.register_assert_rewrite("harness", "support")
