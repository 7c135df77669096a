# SPDX-License-Identifier: MIT
"""Published models against ONNX Runtime. `make bench-models` compares the exported ones too."""

import numpy as np
import onnxruntime
import pytest
from model_errors import MAX_ERROR, MAX_ERROR_AT_CUTS, distance, errors_between_cuts
from model_files import PUBLISHED, inputs_of, path_of, sentences

import libtensor as lt


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model(name, tmp_path):
    error, at_cuts = errors_between_cuts(path_of(name, tmp_path), inputs_of(name))
    print(f"{name}: off by {error:.0e} of the norm, and by {at_cuts:.0e} at most at its cuts")
    assert error < MAX_ERROR
    assert at_cuts < MAX_ERROR_AT_CUTS


def test_minilm_on_many_shapes_and_in_bf16(tmp_path):
    path = path_of("minilm", tmp_path)
    session, exact, rounded = (
        onnxruntime.InferenceSession(path),
        lt.Model(path),
        lt.Model(path, precision="bf16"),
    )
    errors = []
    for shape in np.random.default_rng(0).integers((1, 1), (5, 40), (40, 2)).tolist():
        inputs = sentences(*shape)
        (expected,) = session.run(None, inputs)
        assert distance(exact.run(inputs)["last_hidden_state"], expected) < 1e-5
        errors.append(distance(rounded.run(inputs)["last_hidden_state"], expected))
    print(f"minilm in bf16: off by {max(errors):.1e} of the norm at most")
    assert max(errors) < 2e-2
    assert exact.run(dict.fromkeys(exact.inputs, np.zeros((0, 8), np.int64)))[
        "last_hidden_state"
    ].shape == (0, 8, 384)
