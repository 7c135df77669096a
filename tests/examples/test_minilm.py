# SPDX-License-Identifier: MIT
"""The MiniLM that is written in C gives what PyTorch's own modules give."""

import subprocess
import sys

import pytest
from project import BUILD, TEST_PACKAGES

sys.path.append(TEST_PACKAGES)
torch = pytest.importorskip("torch", reason="missing package python3-torch")
safetensors = pytest.importorskip("safetensors.numpy", reason="missing package safetensors")
nn = torch.nn


def group(**parts):
    return nn.ModuleDict(parts)


class MiniLM(nn.Module):
    def __init__(self, vocabulary=1200, width=24, positions=512):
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


def test_an_embedding(tmp_path):
    torch.manual_seed(0)
    model = MiniLM().requires_grad_(False)
    # No norm is left as the identity.
    for x in model.state_dict().values():
        if x.ndim == 1:
            x += torch.rand_like(x) / 4
    safetensors.save_file({k: x.numpy() for k, x in model.state_dict().items()}, tmp_path / "m")
    output = subprocess.check_output([BUILD / "bench/first_answer", tmp_path / "m"])
    embedding = torch.frombuffer(bytearray(output), dtype=torch.float32)
    torch.testing.assert_close(embedding, model([1000 + 7 * i for i in range(16)]))
