# SPDX-License-Identifier: MIT
"""Each layer is made in both libraries, takes PyTorch's state, and must then do as it does."""

import numpy as np
import pytest
import torch

import libtensor as lt

IMAGE, ROWS, STEPS = (2, 4, 7, 6), (3, 4), (5, 2, 8)
HIDDEN = np.triu(np.ones((5, 5), bool), 1)
PADDED = np.arange(5) >= np.array([[5], [3]])
LABELS, SHARES = np.array([1, 3, 0]), np.linspace(0, 1, 12).reshape(ROWS)
WEIGHTS = np.arange(1.0, 5)


def case(layer, *inputs, **keywords):
    """`layer` is evaluated with each library's nn. A shape among the inputs stands for floats."""
    return pytest.param(layer, inputs, keywords, id=f"{layer}{list(keywords) or ''}")


CASES = [
    *(case(f"{name}()", ROWS) for name in ("ReLU", "ReLU6", "SiLU", "Mish", "Hardswish", "GELU")),
    *(case(f"{name}()", ROWS) for name in ("Hardsigmoid", "Sigmoid", "Tanh", "Identity")),
    *(case(f"{name}(0.3)", ROWS) for name in ("LeakyReLU", "ELU", "Softplus")),
    *(case(f"{name}(0)", ROWS) for name in ("Softmax", "LogSoftmax", "Dropout")),
    case("GELU('tanh')", ROWS),
    case("Dropout2d(1)", IMAGE),
    case("Flatten()", IMAGE),
    case("Linear(4, 3)", ROWS),
    case("Linear(4, 3, bias=False)", ROWS),
    case("Embedding(5, 3, padding_idx=-2)", LABELS),
    case("Upsample(scale_factor=2)", IMAGE),
    case("Upsample((9, 4), mode='bilinear', align_corners=True)", IMAGE),
    case("Conv1d(2, 3, 3, padding='same')", STEPS),
    case("Conv2d(4, 6, (3, 2), 2, 1, groups=2)", IMAGE),
    case("Conv2d(4, 2, 3, padding=(1, 2), dilation=2, padding_mode='reflect')", IMAGE),
    case("Conv2d(4, 2, 2, padding='same', padding_mode='circular', bias=False)", IMAGE),
    case("Conv3d(2, 3, 2)", (1, *IMAGE)),
    case("ConvTranspose1d(2, 3, 3)", STEPS),
    case("ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)", IMAGE),
    case("ConvTranspose3d(2, 3, 2, 2)", (1, *IMAGE)),
    *(case(f"{name}(3, 2, 1, ceil_mode=True)", IMAGE) for name in ("MaxPool2d", "MaxPool3d")),
    *(case(f"{name}(3)", STEPS) for name in ("MaxPool1d", "AvgPool1d", "AdaptiveAvgPool1d")),
    case("AvgPool2d(3, 2, 1, count_include_pad=False)", IMAGE),
    *(case(f"AdaptiveAvgPool2d({size})", IMAGE) for size in (1, (3, None), (2, 4))),
    case("BatchNorm1d(4, momentum=None)", ROWS),
    case("BatchNorm2d(4)", IMAGE),
    case("BatchNorm3d(2, affine=False, track_running_stats=False)", (2, *IMAGE)),
    case("LayerNorm((7, 6))", IMAGE),
    case("RMSNorm(4)", ROWS),
    case("GroupNorm(2, 4)", IMAGE),
    case("Sequential(Linear(4, 4), ReLU(inplace=True), Sequential(Linear(4, 2)))[1:]", ROWS),
    case("LSTM(8, 3)", STEPS),
    case("LSTM(8, 3, bias=False)", (1, 8)),
    case("LSTM(8, 3, 2, batch_first=True, bidirectional=True)", STEPS, [(4, 5, 3), (4, 5, 3)]),
    case("GRU(8, 3, 2, bidirectional=True)", STEPS, (4, 2, 3)),
    case("MultiheadAttention(8, 2)", STEPS, STEPS, STEPS, attn_mask=HIDDEN),
    case("MultiheadAttention(8, 2)", (5, 8), (3, 8), (3, 8), average_attn_weights=False),
    case("MultiheadAttention(8, 4, kdim=3, vdim=2)", STEPS, (5, 2, 3), (5, 2, 2), PADDED, False),
    case("TransformerEncoderLayer(8, 2, 6, 0)", STEPS, HIDDEN, PADDED),
    case("TransformerEncoderLayer(8, 2, 6, 0, 'gelu', batch_first=True, norm_first=True)", STEPS),
    case("TransformerEncoder(TransformerEncoderLayer(8, 2, 6, 0), 2, LayerNorm(8))", STEPS, HIDDEN),
    case("TransformerDecoder(TransformerDecoderLayer(8, 2, 6, 0), 2)", STEPS, (3, 2, 8), HIDDEN),
    case("CrossEntropyLoss(tensor(WEIGHTS), label_smoothing=0.1)", ROWS, LABELS),
    case("NLLLoss(tensor(WEIGHTS), ignore_index=3)", ROWS, LABELS),
    *(case(f"{name}Loss(reduction='sum')", ROWS, ROWS) for name in ("MSE", "L1", "SmoothL1")),
    case("SmoothL1Loss(beta=0)", ROWS, ROWS),
    case("HuberLoss('none', 0.5)", ROWS, ROWS),
    case("BCELoss(tensor(WEIGHTS))", SHARES, SHARES[::-1]),
    case("BCEWithLogitsLoss(tensor(WEIGHTS), pos_weight=tensor(1 / WEIGHTS))", ROWS, SHARES),
    case("KLDivLoss(reduction='batchmean')", ROWS, SHARES),
    case("KLDivLoss(reduction='none', log_target=True)", ROWS, ROWS),
]


def build(lib, layer):
    names = vars(lib.nn) | {"tensor": lambda x: lib.asarray(x.copy()), "WEIGHTS": WEIGHTS}
    return eval(layer, names).to(lib.float64)


def flattened(value):
    if isinstance(value, tuple | list):
        return [x for part in value for x in flattened(part)]
    return [] if value is None else [value]


def run(lib, layer, inputs, keywords):
    """Returns the outputs in training and after it, the gradients, and the state."""
    random, leaves = np.random.default_rng(0), []

    def given(value):
        if isinstance(value, tuple):
            leaves.append(lib.asarray(random.normal(size=value)).requires_grad_())
            return leaves[-1] * 1
        if isinstance(value, list):
            return tuple(map(given, value))
        return lib.asarray(value.copy()) if isinstance(value, np.ndarray) else value

    def call():
        return flattened(layer(*map(given, inputs), **{k: given(v) for k, v in keywords.items()}))

    outputs = call()
    loss = sum((x * lib.asarray(np.array(random.normal(size=x.shape)))).sum() for x in outputs)
    if loss.requires_grad:
        loss.backward()
    gradients = [x.grad for x in (*leaves, *layer.parameters())]
    layer.eval()
    found = *outputs, *gradients, *call(), *layer.state_dict().values()
    return [np.array(x.detach().tolist()) for x in found]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("layer", "inputs", "keywords"), CASES)
def test_a_layer_does_as_pytorchs(layer, inputs, keywords):
    if not hasattr(torch.nn, layer.partition("(")[0]):
        pytest.skip("this PyTorch is too old to have the layer")
    torch.manual_seed(0)
    ours, theirs = build(lt, layer), build(torch, layer)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))
    ours.load_state_dict(theirs.state_dict())
    results = run(lt, ours, inputs, keywords), run(torch, theirs, inputs, keywords)
    for found, expected in zip(*results, strict=True):
        assert found.shape == expected.shape
        # PyTorch computes the slope of hardsigmoid in float32.
        np.testing.assert_allclose(found, expected, 1e-7 if "Hardsig" in layer else 1e-10, 1e-11)


INITIALIZED = [
    "Linear(300, 200)",
    "Conv2d(32, 200, 3, groups=2)",
    "ConvTranspose2d(32, 200, 2)",
    "Embedding(100, 50)",
    "BatchNorm2d(4)",
    "LSTM(20, 64)",
    "TransformerEncoderLayer(200, 2, 200)",
]
FILLS = [
    "uniform_(x, -1, 3)",
    "normal_(x, 1, 2)",
    "trunc_normal_(x, 0, 1, -1, 2)",
    "constant_(x, 3)",
    "ones_(x)",
    "zeros_(x)",
    "xavier_uniform_(x, calculate_gain('tanh'))",
    "xavier_normal_(x)",
    "kaiming_uniform_(x, 2)",
    "kaiming_normal_(x, mode='fan_out', nonlinearity='relu')",
]


def assert_same_distribution(ours, theirs):
    """The Kolmogorov-Smirnov test, which would refuse one right answer in a million."""
    ours, theirs = (np.sort(np.ravel(x.detach().tolist())) for x in (ours, theirs))
    points = np.concatenate([ours, theirs])
    gaps = np.searchsorted(ours, points, "right") - np.searchsorted(theirs, points, "right")
    assert abs(gaps).max() / len(ours) < 2.7 * np.sqrt(2 / len(ours))


@pytest.mark.parametrize("layer", INITIALIZED)
def test_a_layer_starts_as_pytorchs(layer):
    lt.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (eval(layer, vars(lib.nn).copy()) for lib in (lt, torch))
    if hasattr(ours, "reset_parameters"):
        ours.reset_parameters()
    for name, values in theirs.state_dict().items():
        assert_same_distribution(ours.state_dict()[name], values)


@pytest.mark.parametrize("fill", FILLS)
def test_a_fill_draws_as_pytorchs(fill):
    lt.manual_seed(0), torch.manual_seed(0)
    scopes = (vars(lib.nn.init) | {"x": lib.empty((64, 32, 3, 3))} for lib in (lt, torch))
    assert_same_distribution(*(eval(fill, scope) for scope in scopes))


@pytest.mark.parametrize("p", [1, 2, 3, float("inf")])
def test_normalize_does_as_pytorchs_also_for_a_zero_vector(p):
    def found(lib):
        x = lib.asarray(np.array([[3.0, -4, 1], [0, 0, 0]])).requires_grad_()
        y = lib.nn.functional.normalize(x, p, eps=0.5)
        (y * lib.asarray(WEIGHTS[:3])).sum().backward()
        return y.tolist(), x.grad.tolist()

    np.testing.assert_allclose(found(lt), found(torch), 1e-12, 1e-15)


def test_binary_cross_entropy_has_pytorchs_finite_slopes_at_the_ends():
    def slopes(lib):
        x = lib.asarray(SHARES).requires_grad_()
        lib.nn.functional.binary_cross_entropy(x, lib.asarray(SHARES[::-1].copy())).backward()
        return x.grad.tolist()

    # PyTorch's floor of 1e-12 is a float32.
    np.testing.assert_allclose(slopes(lt), slopes(torch), 1e-7)
    with pytest.raises(ValueError, match=r"`target` is \(3,\), and `input` \(3, 1\)"):
        lt.nn.binary_cross_entropy_with_logits(lt.zeros((3, 1)), lt.zeros(3))


def test_rms_norm_divides_by_the_root_of_the_mean_square():
    assert lt.nn.RMSNorm(2, eps=3)(lt.asarray([1.0, -1])).tolist() == [0.5, -0.5]
