# SPDX-License-Identifier: MIT
"""The `onnx` package's own cases. Each passes, or is refused at load, by name."""

import collections
import unittest
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test import BackendTest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from libtensor import onnx_backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {case.name: case for case in collect_testcases(None) if case.model}

OUR_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}
# These expect NumPy's random numbers, which the standard does not ask for.
RANDOM = [
    name
    for name in CASES
    if "bernoulli" in name or ("training_dropout" in name and "zero_ratio" not in name)
]
# These expect the rounding errors of the package's own code, and are not counted as passed.
ROUNDED = ["test_dft_inverse", "test_dft_inverse_opset19", "test_attention_4d_causal_fp16_expanded"]


def arrays(values):
    return [
        onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for x in values
    ]


def is_in_scope(model):
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in OUR_TYPES for port in ports) and not any(
        node.domain for node in model.graph.node
    )


def outcome_of(case):
    try:
        loaded = onnx_backend.prepare(case.model)
    except RuntimeError as error:
        assert "library lacks" in str(error)
        return "refused"
    # The second run replays what the first has captured.
    for inputs, expected in case.data_sets * 2:
        for ours, theirs in zip(loaded.run(arrays(inputs)), arrays(expected), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if case.name not in RANDOM + ROUNDED:
                BackendTest.assert_similar_outputs([theirs], [ours], case.rtol, case.atol)
    return "random" if case.name in RANDOM else "rounded" if case.name in ROUNDED else "passed"


def test_no_case_gives_a_wrong_value_and_most_pass():
    counts, wrong = collections.Counter(), []
    for case in CASES.values():
        try:
            outcome = outcome_of(case)
        except Exception as error:
            wrong.append(f"{case.name}: {error}")
        else:
            counts[
                outcome if is_in_scope(case.model) else f"{outcome}, of other types or domains"
            ] += 1
    print(f"onnx {onnx.__version__}, {len(CASES)} node cases: {dict(counts)}")
    assert wrong == []
    assert counts["passed"] >= 1925


@pytest.mark.parametrize("name", ROUNDED)
def test_a_case_that_expects_rounding_errors_is_as_near_to_the_exact_result(name):
    ((inputs, (expected,)),) = CASES[name].data_sets
    plain = CASES[name.removesuffix("_expanded")].model
    wide = {
        port.name: x.astype(float)
        for port, x in zip(plain.graph.input, inputs, strict=True)
        if x.dtype.kind == "f"
    }
    feeds = {port.name: x for port, x in zip(plain.graph.input, inputs, strict=True)} | wide
    (exact,) = ReferenceEvaluator(plain).run(None, feeds)
    (ours,) = onnx_backend.run_model(CASES[name].model, inputs)
    assert np.linalg.norm(ours - exact) <= np.linalg.norm(expected - exact)


@pytest.mark.parametrize("name", [name for name in RANDOM if "dropout" in name])
def test_dropout_keeps_or_drops_each_element(name):
    (x, ratio, is_training), _ = CASES[name].data_sets[0]
    y, *mask = onnx_backend.run_model(CASES[name].model, [x, ratio, is_training])
    np.testing.assert_allclose(y, x * (mask[0] if mask else y != 0) / (1 - ratio), 1e-6)


def test_the_packages_runner_drives_the_backend():
    runner = BackendTest(onnx_backend, __name__).include(
        r"test_(softmax_axis_\d|if|loop11|lstm_defaults)_cpu"
    )
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.wasSuccessful(), result.errors + result.failures
    assert result.testsRun - len(result.skipped) == 6


def test_a_single_node():
    node = onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(2)])["y"].tolist() == [1, 2]
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("ABACUS")


@pytest.mark.parametrize("name", ["squeezenet", "inception_v1", "shufflenet"])
def test_the_packages_whole_networks(name):
    """Their weights are constants, in opset 9."""
    path = f"{onnx.__path__[0]}/backend/test/data/light/light_{name}"
    loaded = onnx_backend.prepare(onnx.load(f"{path}.onnx"))
    (shape,) = [port.shape for port in loaded.model.inputs.values() if not port.has_default]
    x = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    (expected,) = arrays([onnx.load_tensor(f"{path}_output_0.pb")])
    np.testing.assert_allclose(loaded.run(x)[0], expected, 1e-3, 1e-7)
