"""Matrix products and attention that run far below what the GPU can do."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from rcpnb.core.analysis.dependencies.change import Change
from rcpnb.core.analysis.models import kernel_kinds
from rcpnb.core.analysis.models.inputs import Tensor, parse_inputs, shapes_text, tensors_in
from rcpnb.core.analysis.models.kernel_kinds import is_kind
from rcpnb.core.analysis.models.stated_peaks import known_peaks
from rcpnb.core.analysis.rules.engine.advice import Advice, Fix
from rcpnb.core.analysis.rules.engine.operators import (
    faster_kernels,
    kernels_under,
    one_finding,
    rows_named,
    with_descendants,
)
from rcpnb.core.analysis.rules.engine.rule import rule
from rcpnb.core.analysis.rules.engine.whole_run import on_whole_run
from rcpnb.core.model.tables import stack
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import own_kernel_ns
from rcpnb.core.util.intervals import spans_of

_PRODUCTS = r"^aten::(mm|addmm|bmm|baddbmm)$"
#: cuBLAS names the kernels that it falls back to when rows do not start at multiples of 16 bytes.
_UNALIGNED = r"align[124](?!\d)"
_ALIGNMENT = 8
#: What a well-shaped product reaches: these shares of the stated peaks, and no less than this time.
_OF_FLOPS, _OF_BANDWIDTH, _SHORTEST_NS = 0.6, 0.7, 5000
#: A smaller share of the kernel time is not worth a change to the model.
_LEAST_SHARE = 0.02


@lru_cache(maxsize=4096)
def _tensors(shapes: Any, dtypes: Any) -> list[Tensor]:
    return tensors_in(parse_inputs(shapes, dtypes))


def _inputs(operators: pd.DataFrame) -> list[list[Tensor]]:
    return list(map(_tensors, operators["shapes"], operators["dtypes"]))


@rule(
    "Fp32Products",
    needs="row",
    fix=Fix(
        'Call `torch.set_float32_matmul_precision("high")` once. For more speed, also run the forward pass in '
        '`torch.autocast("cuda", torch.bfloat16)`. Both lower the precision.'
    ),
)
@on_whole_run("operators")
def fp32_products(trace: Trace) -> Iterator[Advice]:
    products, kernels = _products(trace, ("float32",))
    on_tensor_cores = kernels["root"][is_kind(kernels, kernel_kinds.TF32)]
    plain = kernels["root"][is_kind(kernels, kernel_kinds.FP32)]
    products = products[products.index.isin(plain) & ~products.index.isin(on_tensor_cores)]
    problem = "FP32 matrix products: these do not use the tensor cores."
    yield from _if_on_tensor_cores(trace, products, kernels, "tensor_tf32", problem)


@rule("UnalignedShapes", needs="row")
@on_whole_run("operators")
def unaligned_shapes(trace: Trace) -> Iterator[Advice]:
    products, kernels = _products(trace, ("float16", "bfloat16"))
    products = products[products.index.isin(kernels["root"][is_kind(kernels, _UNALIGNED)])]
    odd = [
        max((n for each in own[-2:] for n in each.shape[-2:] if n % _ALIGNMENT), default=0) for own in _inputs(products)
    ]
    for size in sorted(set(odd) - {0, 1}):
        padded = -(-size // _ALIGNMENT) * _ALIGNMENT
        problem = f"Slow matrix shape: {size} is not a multiple of {_ALIGNMENT}, so the fastest kernels cannot run."
        fix = Fix(f"Pad that size to {padded}, as in `nn.Linear(..., {padded})`, and ignore the extra outputs.")
        yield from _if_on_tensor_cores(trace, products[np.equal(odd, size)], kernels, "tensor_fp16", problem, fix)


def _products(trace: Trace, dtypes: tuple[str, ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    products = rows_named(trace, "operators", _PRODUCTS).dropna(subset="flops")
    products = products[np.array([bool(own) and own[-1].dtype in dtypes for own in _inputs(products)], bool)]
    return products, kernels_under(trace, with_descendants(trace, products))


def _if_on_tensor_cores(
    trace: Trace, products: pd.DataFrame, kernels: pd.DataFrame, roof: str, problem: str, fix: Fix | None = None
) -> Iterator[Advice]:
    """A device whose peak for ``roof`` is unknown may have no such cores, and gets no finding."""
    if products.empty:
        return
    kernels, peaks = kernels[kernels["root"].isin(products.index)], known_peaks(trace)
    own = kernels.groupby("root").agg(ns=("duration_ns", "sum"), device=("device", "first")).reindex(products.index)
    flops_per_s, bytes_per_s = (
        np.array([peaks[device].rate(each) if device in peaks else np.nan for device in own["device"]])
        for each in (roof, "memory")
    )
    flops, size = products.reindex(columns=["flops", "bytes"]).to_numpy(float, na_value=0).T
    least_ns = 1e9 * np.maximum(flops / flops_per_s / _OF_FLOPS, size / bytes_per_s / _OF_BANDWIDTH) + _SHORTEST_NS
    saved_ns = (own["ns"].astype(float) - least_ns).clip(lower=0).fillna(0)
    if _matters(trace, saved_ns):
        largest = _inputs(products.loc[[saved_ns.idxmax()]])[0][-2:]
        details = f"the slowest has the shapes {shapes_text(largest)}"
        yield from one_finding(products, saved_ns, faster_kernels(kernels, saved_ns), problem, details, fix)


@rule(
    "UnfusedAttention",
    needs="row",
    fix=Fix(
        "Replace the two products and the softmax with `F.scaled_dot_product_attention(q, k, v)`. For a causal "
        "mask, add `is_causal=True`. In `nn.MultiheadAttention`, pass `need_weights=False`."
    ),
)
@on_whole_run("operators")
def unfused_attention(trace: Trace) -> Iterator[Advice]:
    if not trace.row_count("kernels") or (softmaxes := _attention_softmaxes(trace)).empty:
        return
    scores = {(own[0].size, own[0].shape[-2:]) for own in _inputs(softmaxes)}
    modules = softmaxes["module"].unique()

    def on_scores(chunk: pd.DataFrame) -> pd.DataFrame:
        chunk = chunk[
            chunk["module"].isin(modules)
            & is_kind(chunk, "^aten::")
            & ~is_kind(chunk, "mm$|matmul|linear|einsum|attention")
        ]
        return chunk[np.array([any((x.size, x.shape[-2:]) in scores for x in own) for own in _inputs(chunk)], bool)]

    # The two products stay, inside the fused kernel. The passes over the scores go, forward and backward.
    passes = stack("operators", [*map(on_scores, trace.chunks("operators"))], keep_index=True)
    kernels = kernels_under(trace, with_descendants(trace, passes))
    if _matters(trace, kernels["duration_ns"]):
        change = Change.kernels(kernels.index.to_numpy(), 0) + Change.host(*spans_of(passes), 0)
        saved_ns = pd.Series(kernels["duration_ns"].sum() / len(softmaxes), softmaxes.index, float)
        problem = "Attention is not fused: the matrix of scores is written to memory and read again several times."
        yield from one_finding(
            softmaxes, saved_ns, change, problem, f"scores of {shapes_text(_inputs(softmaxes)[0][:1])}"
        )


def _attention_softmaxes(trace: Trace) -> pd.DataFrame:
    """Each takes what the batched product before it made, and feeds the one after it."""
    ordered = rows_named(trace, "operators", r"^aten::(bmm|baddbmm|_softmax)$").sort_values(
        ["host", "pid", "tid"], kind="stable"
    )
    inputs, is_softmax = _inputs(ordered), (ordered["name"] == "aten::_softmax").to_numpy()

    def is_between_products(at: int) -> bool:
        first, scores, second = inputs[at - 1][-2:], inputs[at], inputs[at + 1][-2:]
        if is_softmax[at - 1] or is_softmax[at + 1] or not scores or [len(x.shape) for x in first + second] != [3] * 4:
            return False
        made = (*first[0].shape[:2], first[1].shape[2])
        return made == second[0].shape and made[1] > 1 and scores[0].size == second[0].size

    return ordered.iloc[[at for at in (np.flatnonzero(is_softmax[1:-1]) + 1).tolist() if is_between_products(at)]]


def _matters(trace: Trace, saved_ns: "pd.Series[Any]") -> bool:
    return bool(saved_ns.sum() > _LEAST_SHARE * own_kernel_ns(trace))
