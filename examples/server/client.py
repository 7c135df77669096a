#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Asks tensor_server about sentences or image files, and prints a line of JSON for each.

Sentences need the package tokenizers, and images need Pillow.
"""

from __future__ import annotations

import argparse
import array
import fcntl
import json
import math
import mmap
import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FRAME = struct.Struct("<4sHHQIIQQI20x")
MAGIC, VERSION = b"LTSV", 1
INFO, ATTACH, RUN, RUN_SHARED = 1, 2, 3, 4

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # where sentence-transformers cuts a sentence for this model
SIDE, CROP = 224, 0.95  # from ResNet's config.json


class ServerError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Client:
    """Sends inputs over TCP to a (host, port), or in shared memory to a Unix socket's path."""

    def __init__(self, address: tuple[str, int] | str) -> None:
        if isinstance(address, str):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(address)
        else:
            self.socket = socket.create_connection(address)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.last_id = 0
        self.info: dict[str, Any] = json.loads(self.ask(INFO))
        self.memory = self.share_memory() if isinstance(address, str) else None

    def close(self) -> None:
        self.socket.close()
        if self.memory:
            self.memory.close()

    def share_memory(self) -> mmap.mmap:
        fd = os.memfd_create("tensor client", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.ftruncate(fd, self.info["buffer_bytes"])
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
            self.ask(ATTACH, fd=fd)
            return mmap.mmap(fd, 0)
        finally:
            os.close(fd)

    def receive(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (part := self.socket.recv(count - len(data))):
                raise ConnectionError("the server hung up")
            data += part
        return data

    def ask(
        self, kind: int, body: bytes = b"", place: tuple[int, int, int] = (0, 0, 0), fd: int = -1
    ) -> bytes:
        """`place` is the input's offset, the output's offset and the input's size."""
        self.last_id += 1
        frame = FRAME.pack(MAGIC, VERSION, kind, self.last_id, 0, len(body), *place)
        try:
            if fd < 0:
                self.socket.sendall(frame + body)
            else:
                socket.send_fds(self.socket, [frame], [fd])
        except ConnectionError:
            pass  # a server that hangs up says why first
        magic, version, _, id_, status, size, *_ = FRAME.unpack(self.receive(FRAME.size))
        if (magic, version) != (MAGIC, VERSION) or (not status and id_ != self.last_id):
            raise ConnectionError("the answer is not one of tensor_server's to this request")
        answer = self.receive(size)
        if status:
            raise ServerError(status, answer.decode(errors="replace"))
        return answer

    def run(self, data: bytes) -> list[float]:
        """Takes i32 token ids or RGB pixels, and returns an embedding or logits."""
        if len(data) > self.info["max_input_bytes"]:
            raise ValueError(f"the input is over {self.info['max_input_bytes']} bytes long")
        if not self.memory:
            return array.array("f", self.ask(RUN, data)).tolist()
        start = self.info["output_bytes"]
        self.memory[start : start + len(data)] = data
        self.ask(RUN_SHARED, place=(start, 0, len(data)))
        return array.array("f", self.memory[:start]).tolist()


def load_tokenizer(source: str) -> Callable[[str], Any]:
    import tokenizers

    try:
        if Path(source).is_file():
            tokenizer = tokenizers.Tokenizer.from_file(source)
        else:
            tokenizer = tokenizers.Tokenizer.from_pretrained(source)
    except Exception as error:  # the package raises nothing narrower
        raise ValueError(f"cannot load the tokenizer {source}: {error}") from error
    if tokenizers.__version__.startswith("0."):  # the versions that transformers requires
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
    else:
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
        tokenizer = tokenizer.compile()
    encode: Callable[[str], Any] = tokenizer.encode
    return encode


def embed(client: Client, sentences: list[str], tokenizer: str) -> Iterator[dict[str, Any]]:
    encode = load_tokenizer(tokenizer)
    for sentence in sentences:
        ids = array.array("i", encode(sentence).ids)
        yield {"sentence": sentence, "embedding": client.run(ids.tobytes())}


def read_pixels(path: str) -> bytes:
    """Returns the middle of the picture, scaled as timm scales it."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    short_side = int(SIDE / CROP)
    width, height = (short_side * side // min(image.size) for side in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    return bytes(image.crop((left, top, left + SIDE, top + SIDE)).tobytes())


def classify(client: Client, paths: list[str], top: int) -> Iterator[dict[str, Any]]:
    for path in paths:
        logits = client.run(read_pixels(path))
        best = sorted(range(len(logits)), key=logits.__getitem__, reverse=True)
        weights = [math.exp(logit - logits[best[0]]) for logit in logits]
        total = sum(weights)
        classes = [
            {"class": i, "logit": logits[i], "probability": weights[i] / total} for i in best[:top]
        ]
        yield {"image": path, "classes": classes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="sentences for minilm, or files for resnet18")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=7341)
    parser.add_argument("--socket", help="use this Unix socket and shared memory instead")
    parser.add_argument("--tokenizer", default=MINILM, help="a tokenizer.json, or a model's name")
    parser.add_argument("--top", type=int, default=5, help="how many classes to print")
    arguments = parser.parse_args()
    try:
        client = Client(arguments.socket or (arguments.host, arguments.port))
        if client.info["vocabulary"]:
            results = embed(client, arguments.inputs, arguments.tokenizer)
        else:
            results = classify(client, arguments.inputs, arguments.top)
        for result in results:
            print(json.dumps(result))
    except ImportError as error:
        sys.exit(f"{parser.prog}: {error} (pip install tokenizers pillow)")
    except (OSError, ServerError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
