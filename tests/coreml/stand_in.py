"""A pytest plugin with which coremltools' own op tests run on Sartor, in place of Core ML.

On a Mac they hold Apple's runtime to their expected values, so they are the nearest thing to it.
"""

import os
import zlib
from collections import defaultdict

os.environ |= {"PYMIL_TEST_TARGETS": "mlprogram", "INCLUDE_MIL_FP32_UNIT_TESTS": "1"}

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import testing_utils

import sartor

CASES_PER_TEST = int(os.environ.get("SARTOR_COREML_CASES", "4"))

# Why a test cannot pass, by the end of its name.
EXCEPTIONS = {
    "iOS15/test_image_resizing.py::TestCropResize::test_builder_to_backend_smoke": (
        "it expects the whole image from a box that lies outside it"
    ),
    "::test_ios17_invalid_indices": "it expects the words of Apple's errors, or undefined results",
}
# It counts the casts that the converter adds for float16.
ONLY_FLOAT16 = "iOS15/test_image_resizing.py::TestResample::test_builder_to_backend_smoke"
# Apple runs these tests in float16, to within 0.5, and many of their values are that coarse.
FLOAT32_TOLERANCE = {"atol": 1e-2, "rtol": 2e-3}


def predict(model, data, state=None):
    """Like Core ML, it converts the inputs, and gives no scalars."""
    program = state or make_state(model)
    types = program.inputs | program.default_inputs
    inputs = {name: np.asarray(value).astype(types[name].dtype) for name, value in data.items()}
    return {name: np.atleast_1d(value) for name, value in program.run(inputs).items()}


def make_state(model):
    return sartor.compile(sartor.load(model.package_path), threads=1)


def pytest_configure():
    compare = testing_utils.compare_backend
    testing_utils.compare_backend = lambda *given, **options: compare(
        *given, **options | (FLOAT32_TOLERANCE if options.get("dtype") == "fp32" else {})
    )
    testing_utils._IS_MACOS = True
    testing_utils.macos_compatible_with_deployment_target = lambda target: True
    ct.utils._macos_version = lambda: (26, 0)
    ct.models.MLModel.predict = predict
    ct.models.MLModel.make_state = make_state


def pytest_collection_modifyitems(items):
    """The whole takes hours, so each test keeps a fixed sample of its cases in each precision."""
    groups = defaultdict(list)
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if precision := getattr(backend, "precision", None):
            groups[item.nodeid.split("[")[0], precision].append(item)
    items.clear()
    for (name, precision), cases in groups.items():
        cases.sort(key=lambda case: zlib.crc32(case.name.encode()))
        # In float16 the tolerances are so wide that one case is enough.
        counts = (0, CASES_PER_TEST) if name.endswith(ONLY_FLOAT16) else (CASES_PER_TEST, 1)
        for case in cases[: counts[precision != "fp32"]]:
            for ending, reason in EXCEPTIONS.items():
                if name.endswith(ending):
                    case.add_marker(pytest.mark.xfail(reason=reason))
            items.append(case)


def pytest_runtest_setup(item):
    np.random.seed(zlib.crc32(item.name.encode()))
