# SPDX-License-Identifier: MIT
"""Ranks sentences by how well they answer a question, with MiniLM from its ONNX file."""

import argparse

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import libtensor as lt

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
PADDING = 0
SENTENCES = [
    "The bakery on the corner opens at seven.",
    "Air scatters short wavelengths of sunlight the most, so we see blue overhead.",
    "A transformer is made of attention and feed-forward layers.",
    "She painted her bicycle blue.",
]


def embed(texts: list[str], device: str | None) -> lt.Tensor:
    """Returns a vector of length 1 for each text: the direction of its tokens' sum."""
    model = lt.Model(hf_hub_download(REPOSITORY, "onnx/model.onnx"), device=device)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    rows = [list(tokenizer.encode(text).ids) for text in texts]
    length = max(map(len, rows))
    ids = lt.asarray([[*row, *[PADDING] * (length - len(row))] for row in rows], device=device)
    mask = lt.astype(ids != PADDING, lt.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": lt.zeros_like(ids)}
    sums = lt.sum(model.run(inputs)["last_hidden_state"] * mask[..., None], axis=1)
    return sums / lt.sqrt(lt.sum(sums * sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    vectors = embed([arguments.question, *arguments.sentences], arguments.device)
    scores = (vectors[1:] @ vectors[0]).tolist()
    print(arguments.question)
    for score, sentence in sorted(zip(scores, arguments.sentences, strict=True), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
