# SPDX-License-Identifier: MIT
"""The two models as PyTorch's own modules, whose tensors have the published names."""

import json
from pathlib import Path

import torch
from torch import nn


def group(**parts):
    return nn.ModuleDict(parts)


class MiniLM(nn.Module):
    def __init__(self, vocabulary=30522, width=384, positions=512):
        super().__init__()

        def output(inputs):
            return group(dense=nn.Linear(inputs, width), LayerNorm=nn.LayerNorm(width, 1e-12))

        def layer():
            parts = nn.ModuleDict({x: nn.Linear(width, width) for x in ["query", "key", "value"]})
            return group(
                attention=nn.ModuleDict({"self": parts, "output": output(width)}),
                intermediate=group(dense=nn.Linear(width, 4 * width)),
                output=output(4 * width),
            )

        self.embeddings = group(
            word_embeddings=nn.Embedding(vocabulary, width),
            position_embeddings=nn.Embedding(positions, width),
            token_type_embeddings=nn.Embedding(2, width),
            LayerNorm=nn.LayerNorm(width, 1e-12),
        )
        self.encoder = group(layer=nn.ModuleList(layer() for _ in range(6)))

    def forward(self, ids):
        """One sentence, so that there is no padding and no mask."""
        tables, ids = self.embeddings, torch.tensor(ids)
        x = tables.word_embeddings(ids) + tables.token_type_embeddings(torch.zeros_like(ids))
        x = tables.LayerNorm(x + tables.position_embeddings(torch.arange(len(ids))))
        for layer in self.encoder.layer:
            parts, mix = layer.attention["self"].values(), layer.attention.output
            q, k, v = (part(x).view(len(ids), 12, -1) for part in parts)
            scores = torch.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
            heads = torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)
            x = mix.LayerNorm(x + mix.dense(heads.flatten(1)))
            wide = nn.functional.gelu(layer.intermediate.dense(x))
            x = layer.output.LayerNorm(x + layer.output.dense(wide))
        return nn.functional.normalize(x.mean(0), dim=0)


def convolution(inputs, outputs, side, stride):
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs)


class Block(nn.Module):
    def __init__(self, inputs, stride):
        super().__init__()
        outputs = inputs * stride
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3, 1)
        self.downsample = nn.Sequential(*convolution(inputs, outputs, 1, 2) if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self, width=64, classes=1000):
        super().__init__()
        self.conv1, self.bn1 = convolution(3, width, 7, 2)
        for stage, stride in enumerate([1, 2, 2, 2], 1):
            blocks = nn.Sequential(Block(width, stride), Block(width * stride, 1))
            self.add_module(f"layer{stage}", blocks)
            width *= stride
        self.fc = nn.Linear(width, classes)

    def forward(self, pixels):
        """One image, [224, 224, 3]."""
        x = torch.tensor(pixels) / 255
        x = (x - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        x = self.bn1(self.conv1(x.permute(2, 0, 1)[None])).relu()
        x = nn.functional.max_pool2d(x, 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))[0]


MODELS = {"minilm": MiniLM, "resnet18": ResNet18}


def random_model(name, **sizes):
    """No norm is left as the identity."""
    torch.manual_seed(0)
    model = MODELS[name](**sizes).eval().requires_grad_(False)
    for x in model.state_dict().values():
        if x.ndim == 1:
            x += torch.rand_like(x) / 4
    return model


def save(tensors, path):
    """As safetensors, whose package a machine with a GPU need not have."""
    names = {torch.float32: "F32", torch.float16: "F16", torch.int64: "I64"}
    header, end = {}, 0
    for name, x in tensors.items():
        start, end = end, end + x.numpy().nbytes
        header[name] = {"dtype": names[x.dtype], "shape": x.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(x.numpy().tobytes() for x in tensors.values())
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path
