# SPDX-License-Identifier: MIT
"""The training benchmark's models. Each is written once, for `lib`: torch or libtensor."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Batch: TypeAlias = tuple[np.ndarray, np.ndarray]


def gpt(
    lib: Any,
    vocabulary: int = 512,
    length: int = 256,
    width: int = 384,
    heads: int = 6,
    layers: int = 6,
) -> Any:
    nn = lib.nn

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).split(width, 2)
            q, k, v = (part.view(*x.shape[:2], heads, -1).transpose(1, 2) for part in parts)
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(y.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(self.norm2(x))

    class GPT(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.positions = nn.Parameter(lib.zeros((length, width)))
            self.blocks = nn.Sequential(*(Block() for _ in range(layers)))
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=False)

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.tokens(tokens) + self.positions)
            return self.head(self.norm(x)).flatten(0, 1)

    return GPT()


def conv_norm(
    nn: Any, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> Any:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return conv, nn.BatchNorm2d(outputs)


def classifier(nn: Any, features: int) -> Any:
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, 1000)


def resnet18(lib: Any) -> Any:
    nn = lib.nn

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            self.body = nn.Sequential(
                *conv_norm(nn, inputs, outputs, 3, stride),
                nn.ReLU(inplace=True),
                *conv_norm(nn, outputs, outputs, 3),
            )
            self.skip = nn.Sequential(*(conv_norm(nn, inputs, outputs, 1, 2) if stride > 1 else ()))

        def forward(self, x: Any) -> Any:
            y = self.body(x)
            y += self.skip(x)
            return nn.functional.relu(y, inplace=True)

    widths = 64, 64, 64, 128, 128, 256, 256, 512, 512
    stem = *conv_norm(nn, 3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *map(Block, widths, widths[1:]), *classifier(nn, 512))


def mobilenet_v2(lib: Any) -> Any:
    nn = lib.nn

    def unit(*arguments: int) -> Any:
        return *conv_norm(nn, *arguments), nn.ReLU6(inplace=True)

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
            super().__init__()
            wide = inputs * expansion
            self.has_skip = stride == 1 and inputs == outputs
            self.body = nn.Sequential(
                *(unit(inputs, wide, 1) if expansion > 1 else ()),
                *unit(wide, wide, 3, stride, wide),
                *conv_norm(nn, wide, outputs, 1),
            )

        def forward(self, x: Any) -> Any:
            return x + self.body(x) if self.has_skip else self.body(x)

    blocks, inputs = [Block(32, 16, 1, 1)], 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, count, stride in stages:
        blocks += [Block(inputs, outputs, stride, 6)]
        blocks += [Block(outputs, outputs, 1, 6) for _ in range(count - 1)]
        inputs = outputs
    return nn.Sequential(*unit(3, 32, 3, 2), *blocks, *unit(320, 1280, 1), *classifier(nn, 1280))


def unet(lib: Any, width: int = 32, levels: int = 4, classes: int = 4) -> Any:
    nn = lib.nn

    def double_conv(inputs: int, outputs: int) -> Any:
        first, second = conv_norm(nn, inputs, outputs, 3), conv_norm(nn, outputs, outputs, 3)
        return nn.Sequential(*first, nn.ReLU(inplace=True), *second, nn.ReLU(inplace=True))

    class Level(nn.Module):
        def __init__(self, inputs: int, outputs: int, below: int) -> None:
            super().__init__()
            self.down = double_conv(inputs, outputs)
            wide = 2 * outputs
            deeper = Level(outputs, wide, below - 1) if below else double_conv(outputs, wide)
            self.inner = nn.Sequential(
                nn.MaxPool2d(2),
                deeper,
                nn.ConvTranspose2d(wide, outputs, 2, 2),
            )
            self.up = double_conv(wide, outputs)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            return self.up(lib.cat([x, self.inner(x)], axis=1))

    return nn.Sequential(Level(3, width, levels - 1), nn.Conv2d(width, classes, 1))


def lstm(lib: Any, vocabulary: int = 512, width: int = 512) -> Any:
    nn = lib.nn

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.head = nn.Embedding(vocabulary, 256), nn.Linear(width, vocabulary)
            self.lstm = nn.LSTM(256, width, 2, batch_first=True)

        def forward(self, tokens: Any) -> Any:
            return self.head(self.lstm(self.tokens(tokens))[0]).flatten(0, 1)

    return Network()


def text(batch: int, length: int) -> Callable[[np.random.Generator], Batch]:
    """Each token follows from the one before, so there is something to learn."""

    def make(random: np.random.Generator) -> Batch:
        tokens = random.integers(0, 512, (batch, length))
        return tokens, (tokens.reshape(-1) * 7 + 1) % 512

    return make


def photos(random: np.random.Generator) -> Batch:
    labels = random.integers(0, 10, 8)
    noise = random.standard_normal((8, 3, 224, 224), np.float32)
    return noise + labels.astype(np.float32).reshape(-1, 1, 1, 1) / 5, labels


def masks(random: np.random.Generator) -> Batch:
    images = random.standard_normal((4, 3, 128, 128), np.float32)
    return images, (images > 0).sum(axis=1)


class Case(NamedTuple):
    model: Callable[[Any], Any]
    batch: Callable[[np.random.Generator], Batch]
    optimizer: str
    settings: dict[str, float]
    is_mixed: bool = False


ADAMW = "AdamW", {"lr": 3e-4}
SGD = "SGD", {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4}
CASES = {
    "gpt": Case(gpt, text(4, 256), *ADAMW),
    "resnet18": Case(resnet18, photos, *SGD),
    "mobilenet_v2": Case(mobilenet_v2, photos, *SGD),
    "unet": Case(unet, masks, *SGD),
    "lstm": Case(lstm, text(32, 64), *ADAMW),
    "gpt_bf16": Case(gpt, text(4, 256), *ADAMW, is_mixed=True),
}
