# SPDX-License-Identifier: MIT
"""
Trains a small GPT on a file's bytes, and samples from it. Run it again to go on after a stop.
Under mpirun, the ranks share each batch.
"""

import argparse
import math
import sys
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import libtensor as lt
from libtensor import distributed, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path)
parser.add_argument("--checkpoint", type=Path, default=Path("gpt.safetensors"))
parser.add_argument("--steps", type=int, default=1000, help="the length of the schedule")
parser.add_argument("--until", type=int, default=math.inf, help="stop early, at this step")
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--width", type=int, default=128, help="a multiple of 32")
parser.add_argument("--context", type=int, default=128)
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--accumulate", type=int, default=2, help="batches in each step")
parser.add_argument("--bf16", action="store_true", help="use mixed precision")
parser.add_argument("--recompute", action="store_true", help="save memory, and take longer")
args = parser.parse_args()
rank, ranks = 0, 1
if distributed.is_launched():
    distributed.init_process_group()
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
if args.batch % ranks:
    sys.exit(f"--batch must be a multiple of the {ranks} ranks")


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        wide, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), wide, nn.GELU(), narrow, nn.Dropout(0.05))

    def forward(self, x: lt.Tensor) -> lt.Tensor:
        q, k, v = self.qkv(self.norm(x)).view(*x.shape[:2], 3, -1, 32).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(heads.transpose(1, 2).reshape(x.shape))
        return lt.add(x, self.mlp(x))


class GPT(nn.Module):
    def __init__(self, layers: int, width: int, context: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, width), nn.Embedding(context, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        for table in self.tokens, self.positions:
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: lt.Tensor) -> lt.Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        for block in self.blocks:
            x = lt.utils.checkpoint.checkpoint(block, x) if args.recompute else block(x)
        return nn.functional.linear(self.norm(x), self.tokens.weight)


def rate_at(step: int) -> float:
    """A warm-up over the first twentieth of the steps, times half a cosine."""
    return float(
        min(20 * (step + 1) / args.steps, 1) * math.cos(step / args.steps * math.pi / 2) ** 2
    )


text = lt.from_data(args.text.read_bytes(), args.text.stat().st_size, lt.uint8)
if len(text) <= args.context:
    sys.exit(f"{args.text} must have more than {args.context} bytes")
lt.manual_seed(rank)  # Each rank has its own rows and dropout masks, and rank 0's weights.
model = GPT(args.layers, args.width, args.context)
groups = [
    {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
]
optimizer = lt.optim.AdamW(groups, lr=3e-3, betas=(0.9, 0.95))
scheduler = lt.optim.lr_scheduler.LambdaLR(optimizer, rate_at)
run = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
losses = lt.load_checkpoint(args.checkpoint, **run)["losses"] if args.checkpoint.exists() else []
shared = nn.parallel.DistributedDataParallel(model) if ranks > 1 else None


@lt.compile
def accumulate(is_last: bool) -> lt.Tensor:
    starts = lt.randint(0, len(text) - args.context, (args.batch // ranks, 1))
    tokens = text[starts + lt.arange(args.context + 1)].astype(lt.int64)
    with nullcontext() if is_last or shared is None else shared.no_sync():
        with lt.autocast("cpu", enabled=args.bf16):
            logits = (shared or model)(tokens[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        lt.backward(loss / args.accumulate)
    if ranks > 1:
        distributed.all_reduce(loss, distributed.ReduceOp.AVG)
    return loss.detach()


@lt.compile
def update() -> None:
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()


last = min(args.steps, args.until)
for step in range(len(losses) + 1, last + 1):
    losses.append(fmean(accumulate(left == 1).item() for left in range(args.accumulate, 0, -1)))
    update()
    if rank:
        continue
    bar = "#" * (40 * step // args.steps)
    print(f"\r[{bar:40}] {step}/{args.steps}  loss {losses[-1]:.3f}", end="", file=sys.stderr)
    if step % 100 == 0 or step == last:
        lt.save_checkpoint(args.checkpoint, **run, losses=losses)
if rank:
    sys.exit()
print(file=sys.stderr)

# The loss curve has a column for the mean of each stretch of steps.
stretch = math.ceil(len(losses) / 72)
curve = [fmean(losses[i : i + stretch]) for i in range(0, len(losses), stretch)]
for row in range(10, -1, -1):
    level = min(curve) + (max(curve) - min(curve)) * row / 11
    print(f"{level:6.3f} |" + "".join("#" if loss >= level else " " for loss in curve).rstrip())

model.eval()
sample = text[None, :1].astype(lt.int64)
with lt.no_grad():
    for _ in range(2 * args.context):
        chances = (model(sample[:, -args.context :])[:, -1] / 0.8).softmax()
        sample = lt.cat([sample, lt.multinomial(chances, 1)], axis=1)
print(bytes(sample[0].tolist()).decode(errors="replace"))
