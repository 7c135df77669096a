# SPDX-License-Identifier: MIT
"""Real models as ONNX files, with inputs. Those that are not published so are exported, once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cases import Array
from huggingface_hub import hf_hub_download

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
PUBLISHED = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm quantized": (MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro quantized": (KOKORO, "onnx/model_quantized.onnx"),
}


def tokens(*shape: int) -> Array:
    return np.random.default_rng(0).integers(1000, 20000, shape)


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def ones(*shape: int) -> Array:
    return np.ones(shape, np.int64)


def sentences(batch: int, length: int) -> dict[str, Array]:
    mask = ones(batch, length)
    mask[0, length - length // 8 :] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask, "token_type_ids": 0 * mask}


def next_token(model: Any, ids: Any, mask: Any, *past: Any) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
    return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def transcribe(model: Any, features: Any, ids: Any, mask: Any) -> Any:
    return model(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False)[0]


def detect(model: Any, image: Any) -> Any:
    return model(image)[:2]


class Export(NamedTuple):
    architecture: str  # a class of transformers
    repository: str | None  # None for random weights, where the published ones need other packages
    inputs: list[Array]
    dynamic_axes: Sequence[tuple[int, ...]] | None = None
    forward: Callable[..., Any] = lambda model, *inputs: model(*inputs)[0]


IMAGE = [noise(1, 3, 224, 224)]
EXPORTS = {
    "bert": Export(
        "AutoModel", "google-bert/bert-base-uncased", [tokens(2, 64), ones(2, 64)], [(0, 1)] * 2
    ),
    "gpt2": Export(
        "AutoModelForCausalLM",
        "openai-community/gpt2",
        [tokens(1, 2), ones(1, 34), *noise(24, 1, 12, 32, 64)],
        [(1,)] * 2 + [(2,)] * 24,
        next_token,
    ),
    "t5": Export(
        "AutoModelForSeq2SeqLM",
        "google-t5/t5-small",
        [tokens(1, 64), ones(1, 64), tokens(1, 16)],
        [(1,)] * 3,
        lambda model, *inputs: model(*inputs, use_cache=False)[0],
    ),
    "resnet50": Export("AutoModelForImageClassification", "microsoft/resnet-50", IMAGE),
    "mobilenetv2": Export("MobileNetV2ForImageClassification", None, IMAGE),
    "vit": Export("AutoModelForImageClassification", "google/vit-base-patch16-224", IMAGE),
    "detr": Export("DetrForObjectDetection", None, [noise(1, 3, 320, 320)], forward=detect),
    "whisper": Export(
        "WhisperForConditionalGeneration",
        "openai/whisper-tiny",
        [noise(1, 80, 3000), tokens(1, 8), ones(1, 8)],
        forward=transcribe,
    ),
    "wav2vec2": Export("AutoModelForCTC", "facebook/wav2vec2-base-960h", [noise(1, 32000)], [(1,)]),
}
NAMES = [*PUBLISHED, *(f"{name} {way}" for name in EXPORTS for way in ("dynamo", "torchscript"))]


def inputs_of(name: str) -> dict[str, Array]:
    family = name.split()[0]
    if family == "minilm":
        return sentences(1, 128)
    if family == "piper":  # The scales of 0 turn its noise off.
        return {
            "input": tokens(1, 60) % 100,
            "input_lengths": ones(1) * 60,
            "scales": np.array([0, 1, 0], "f"),
        }
    if family == "kokoro":
        phonemes = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]])
        return {"input_ids": phonemes, "style": noise(1, 256) / 10, "speed": np.ones(1, "f")}
    return {f"x{i}": x for i, x in enumerate(EXPORTS[family].inputs)}


def network_of(export: Export) -> Any:
    import torch
    import transformers

    architecture = getattr(transformers, export.architecture)
    if export.repository:
        return architecture.from_pretrained(export.repository)
    torch.manual_seed(0)
    if "Detr" in export.architecture:
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        return architecture(transformers.DetrConfig(backbone_config=backbone, num_labels=91))
    return architecture(transformers.MobileNetV2Config(num_labels=1000, initializer_range=0.15))


def write_export(name: str, path: Path) -> None:
    import torch

    family, way = name.split()
    export, inputs = EXPORTS[family], inputs_of(name)
    module, options = torch.nn.Module(), dict[str, Any]()
    module.network = network_of(export)
    module.forward = lambda *tensors: export.forward(module.network, *tensors)
    if export.dynamic_axes and way == "dynamo":
        automatic = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in export.dynamic_axes]
        options["dynamic_shapes"] = (tuple(automatic),)
    elif export.dynamic_axes:
        pairs = zip(inputs, export.dynamic_axes, strict=True)
        options["dynamic_axes"] = {x: {axis: f"{x}_{axis}" for axis in axes} for x, axes in pairs}
    unfinished = path.with_suffix(".unfinished") / path.name
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        tensors = tuple(map(torch.tensor, inputs.values()))
        torch.onnx.export(
            module.eval(),
            tensors,
            unfinished,
            input_names=list(inputs),
            dynamo=way == "dynamo",
            verbose=False,
            **options,
        )
    # The model's own file sorts before its data, and is moved last.
    for file in sorted(unfinished.parent.iterdir(), reverse=True):
        file.rename(path.parent / file.name)
    unfinished.parent.rmdir()


def path_of(name: str, folder: Path) -> str:
    """`folder` keeps the exports."""
    if name in PUBLISHED:
        return str(hf_hub_download(*PUBLISHED[name]))
    path = folder / f"{name.replace(' ', '_')}.onnx"
    if not path.exists():
        write_export(name, path)
    return str(path)
