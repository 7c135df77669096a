# SPDX-License-Identifier: MIT
"""The Fashion-MNIST example in PyTorch. Evaluation also works on PyTorch 1.13."""

from __future__ import annotations

import gzip
import time
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

DATA = Path("/usr/share/datasets/fashion-mnist")
BATCH = 64


def network() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 16, 3, padding=1),
            relu1=nn.ReLU(inplace=True),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(16, 32, 3, padding=1),
            relu2=nn.ReLU(inplace=True),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            fc1=nn.Linear(32 * 7 * 7, 128),
            relu3=nn.ReLU(inplace=True),
            fc2=nn.Linear(128, 10),
        )
    )


def read_idx(path: Path) -> Tensor:
    """Reads a gzipped IDX file of bytes."""
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape))


def read_split(split: str, folder: Path = DATA) -> tuple[Tensor, Tensor]:
    """Returns the images [n, 1, 28, 28] in [0, 1] and the labels of "train" or "t10k"."""
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return images.unsqueeze(1) / 255, labels.long()


def accuracy(weights: Mapping[str, Tensor], folder: Path = DATA) -> float:
    """Returns the percentage of the test images that these weights classify correctly."""
    model = network()
    model.load_state_dict(weights)
    images, labels = read_split("t10k", folder)
    with torch.no_grad():
        guesses = torch.cat([model(batch).argmax(1) for batch in images.split(500)])
    return 100 * int((guesses == labels).sum()) / len(labels)


def loss_of(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(images), labels)


def train(images: Tensor, labels: Tensor, compiled: bool = False) -> tuple[nn.Module, float]:
    """Trains a new model for an epoch in PyTorch's fastest settings; also returns the seconds."""
    model = network().to(images.device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    loss = torch.compile(loss_of, dynamic=False) if compiled else loss_of
    start = time.perf_counter()
    for batch in torch.randperm(len(labels), device=images.device).split(BATCH):
        x = images[batch].to(memory_format=torch.channels_last)
        optimizer.zero_grad()
        torch.autograd.backward(loss(model, x, labels[batch]))
        optimizer.step()
    if images.is_cuda:
        torch.cuda.synchronize()
    return model, time.perf_counter() - start
