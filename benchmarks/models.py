"""Operators of four PyTorch programs, beside torch.profiler's: python benchmarks/models.py [--save FOLDER] [NAME...]

It needs a CUDA GPU, torchvision and transformers. Each function in PROGRAMS builds a model, and gives its step.
"""

import argparse
import gc
import time
from collections import Counter
from pathlib import Path
from statistics import median

import torch
from harness import seconds, show
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import rcpnb

STEPS, ROUNDS = 10, 7
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        query, key, value = self.qkv(self.norm_1(x)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm_2(x))


class Transformer(nn.Module):
    def __init__(self, words, width, layers):
        super().__init__()
        self.embedding, self.head = nn.Embedding(words, width), nn.Linear(width, words)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def training(model, inputs, labels):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()

    return step


def transformer(batch=16, prepare=lambda model: model):
    tokens = torch.randint(8192, (batch, 256), device=DEVICE)
    return training(prepare(Transformer(8192, 512, 6).to(DEVICE)), tokens, tokens)


def compiled(batch=16):
    return transformer(batch, torch.compile)


def resnet(batch=32):
    from torchvision.models import resnet50

    images, labels = torch.randn(batch, 3, 224, 224, device=DEVICE), torch.randint(1000, (batch,), device=DEVICE)
    return training(resnet50().to(DEVICE), images, labels)


def generation(batch=4):
    from transformers import GPT2Config, GPT2LMHeadModel

    model, prompt = GPT2LMHeadModel(GPT2Config()).to(DEVICE).eval(), torch.randint(50_000, (batch, 32), device=DEVICE)
    mask = torch.ones_like(prompt)
    return lambda: model.generate(prompt, attention_mask=mask, min_new_tokens=4, max_new_tokens=4, pad_token_id=0)


PROGRAMS = {"transformer": transformer, "resnet": resnet, "generation": generation, "compiled": compiled}


def step_seconds(step):
    def run():
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()

    return seconds(run) / STEPS


def with_rcpnb(step, **options):
    """The profile, the time of a step, and the time from the last step to the table."""
    with rcpnb.profile(**options) as p:
        each = step_seconds(step)
        ended = time.perf_counter()
    p.summary("operators" if len(p.operators) else "kernels")
    return p, each, time.perf_counter() - ended


def torch_profiler():
    return torch.profiler.profile(record_shapes=True, with_stack=True, profile_memory=True)


def with_torch_profiler(step, *, makes_table=True):
    with torch_profiler() as p:
        each = step_seconds(step)
        ended = time.perf_counter()
    if makes_table:
        p.key_averages().table()
    return p, each, time.perf_counter() - ended


def show_coverage(p):
    kernels = p.kernels.join(p.operators[["module", "phase"]], on="operator")
    share = 100 * kernels["duration_ns"] / kernels["duration_ns"].sum()
    is_placed = (kernels["module"].notna() | kernels["phase"].notna()) & kernels["line"].notna()
    show("  kernel time without an operator", share[kernels["operator"].isna()].sum(), "%", at_most=1)
    show("  without a module or phase, or without a line", share[~is_placed].sum(), "%", at_most=5)


def show_agreement(p, theirs):
    """Each operator's own device time, with copies and fills."""
    difference = Counter()
    for table in p.kernels, p.transfers:
        for name, time_ns in table.groupby(table["operator"].map(p.operators["name"]))["duration_ns"].sum().items():
            difference[name] += time_ns
    total = difference.total()
    for event in (each for each in theirs.events() if not each.is_user_annotation):
        difference[event.name] -= 1e3 * sum(kernel.duration for kernel in event.kernels)
    worst = max(difference, key=lambda name: abs(difference[name]))
    apart = 100 * sum(map(abs, difference.values())) / total
    show("  time by operator, all differences from torch.profiler", apart, "%", at_most=5, baseline=f"most in {worst}")


def show_flops(p, step):
    with FlopCounterMode(display=False) as counter:
        step()
    apart = 100 * abs(p.operators["flops"].sum() / STEPS / counter.get_total_flops() - 1)
    show("  flops, difference from FlopCounterMode", apart, "%", at_most=1)


def measure(name, folder):
    print(name)
    step = PROGRAMS[name]()
    for _ in range(2):
        step_seconds(step)
    rounds = []
    for _ in range(ROUNDS):
        # The host's speed drifts, so the three take turns. Each tool is timed in its second profile in a row.
        with torch_profiler():
            step()
        gc.collect()
        their_step = with_torch_profiler(step, makes_table=False)[1]
        # torch.profiler slows what follows, until its records are freed and rcpnb has released CUPTI for it.
        gc.collect()
        with_rcpnb(step)
        ours, own, our_wait = with_rcpnb(step)
        rounds.append((step_seconds(step), own, their_step, our_wait))
    theirs, _, their_wait = with_torch_profiler(step)
    if folder:
        ours.save(folder / f"{name}.rcpnb")
        theirs.export_chrome_trace(str(folder / f"{name}.torch.json"))
    show_coverage(ours)
    show_agreement(ours, theirs)
    show_flops(ours, transformer() if name == "compiled" else step)  # the counter would turn the compiler off
    plain, own, their_step, our_wait = map(median, zip(*rounds, strict=True))
    steps = f"{1e3 * plain:.1f} ms alone, {1e3 * own:.1f} profiled, {1e3 * their_step:.1f} theirs"
    added = median((own - plain) / (their_step - plain) for plain, own, their_step, _ in rounds)
    show("  added time, as a share of torch.profiler's", added, "x", at_most=0.5, baseline=steps)
    waits = f"{our_wait:.2f} s and {their_wait:.2f} s"
    show("  time to the table, as a share of torch.profiler's", our_wait / their_wait, "x", at_most=0.1, baseline=waits)
    print("  each round, in ms:", *("{:.1f}/{:.1f}/{:.1f}".format(*(1e3 * each for each in times)) for times in rounds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--save", type=Path, help="a folder for both profilers' files")
    arguments = parser.parse_args()
    for each in arguments.names:
        measure(each, arguments.save)
