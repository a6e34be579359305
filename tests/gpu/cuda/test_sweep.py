"""Capturing CUDA launches, and running variants of them."""

import sys

import numpy as np
import pytest
from support.cuda import KERNELS, kernel, printed, shown

import rcpnb

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

N = 1024
NAIVE = """
extern "C" __global__ void gemm(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}"""
TILED = """
__global__ void gemm(const float *__restrict__ a, const float *__restrict__ b, float *c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = n - TILE; start >= 0; start -= TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"""


def test_a_kernel_that_was_loaded_before_the_profile_is_swept_edited_and_handed_on(tmp_path):
    cupy = pytest.importorskip("cupy")
    gemm, (a, b, c) = cupy.RawKernel(NAIVE, "gemm"), cupy.random.rand(3, N, N, dtype="f")
    launch = (N // 2, N // 16), (2, 16), (a, b, c, np.int32(N))
    gemm(*launch)
    with rcpnb.profile(capture="gemm") as p:
        for _ in range(3):
            gemm(*launch)
    answer = c.get()

    assert shown(p).info["warnings"] == []
    assert (len(p.kernels), len(p.transfers)) == (3, 0)
    p.dispatch("gemm").save(tmp_path / "gemm.launch")
    d = rcpnb.load(tmp_path / "gemm.launch").dispatch()
    sizes = printed(d.sweep(local_size=[(16, 16), (24, 10), (64, 64), None]))
    assert sizes.warnings == []
    assert sizes.baseline["duration_ns"] == pytest.approx(p.kernels["duration_ns"].median(), rel=0.1)
    assert sizes["outputs_match"].tolist()[:2] == [True, True]
    assert sizes["speedup"][0] > 2
    assert sizes["occupancy_pct"][0] == 100
    assert sizes["reason"].notna().tolist() == [False, False, True, True]

    tiles = [{"options": f"-DTILE={tile}", "local_size": (tile, tile)} for tile in (16, 32)]
    assert printed(d.sweep(source=TILED, variants=tiles))["outputs_match"].tolist() == [True, True]
    edits = {
        "in c differ": NAIVE.replace("= sum;", "= 2 * sum;"),
        "values in c": NAIVE.replace("c[row * n + column] = sum;", ""),
        "line 5": NAIVE.replace("float sum", "flat sum"),
        "out of bounds": NAIVE.replace("c[row * n + column]", "c[1L << 36]"),
        "captured ones": NAIVE.replace("int n)", "long n)"),
    }
    wrong = printed(d.sweep(source=edits))
    assert all(label in reason for label, reason in zip(wrong["source"], wrong["reason"], strict=True))
    assert (c.get() == answer).all()


def test_capture_beside_counters_changes_no_result_and_shared_memory_grows_with_the_block():
    cupy = pytest.importorskip("cupy")
    x, total = cupy.arange(1 << 16, dtype="f"), cupy.zeros(1, "i")
    with rcpnb.profile(capture=True, counters=["flops", "l2_hit_pct"]) as p:
        kernel("reverse")((1 << 9,), (128,), (x,), shared_mem=512)
        kernel("count")((8,), (32,), (total,))
        kernel("count")((2,), (32,), (total,))

    assert shown(p).info["warnings"] == []
    assert (int(total[0]), p.counters["flops"].count(), len(p.transfers)) == (320, 3, 0)
    assert p.dispatch(2).global_size == (64,)
    counts = printed(p.dispatch(1).sweep(repeats=3))
    assert counts["local_size"].tolist() == [(1 << power,) for power in range(9)]
    assert counts["outputs_match"].fillna(False).all()
    reversals = printed(p.dispatch("reverse").sweep(local_size=[128, 256]))
    assert reversals["outputs_match"].tolist() == [True, False]
    assert reversals["local_memory_bytes"].tolist() == [1536, 2048]


def test_pytorchs_and_tritons_kernels_run_again_as_captured():
    torch = pytest.importorskip("torch")
    x, halves = torch.rand(512, 512, device="cuda"), torch.rand(1 << 20, device="cuda").half()
    fused = torch.compile(lambda values: values.sin() + 1)
    fused(x)
    with rcpnb.profile(capture=True) as p:
        results = x.exp(), x.softmax(1), fused(x), halves.sum()

    assert shown(p).info["warnings"] == []
    assert len(p.kernels) == len(results)
    for row in p.kernels.index:
        again = printed(p.dispatch(row).run(repeats=3).sweep)
        assert (again.warnings, again["outputs_match"].tolist()) == ([], [True])


def test_a_launched_program_is_captured_and_what_a_capture_lacks_is_said():
    pytest.importorskip("cupy")
    script = f"""
import cupy, cupyx, numpy
code = open({str(KERNELS)!r}).read() + '''__constant__ float factor;
extern "C" __global__ void scale(float *x) {{ x[threadIdx.x] *= factor; }}'''
module, x = cupy.RawModule(code=code), cupy.ones(32, "f")
module.get_global("factor").copy_from_host(numpy.float32([3]).ctypes.data, 4)
module.get_function("scale")((1,), (32,), (x,))
managed, pinned = cupy.cuda.malloc_managed(4), cupyx.zeros_pinned(1, "i")
module.get_function("count")((1,), (1,), (managed,))
module.get_function("count")((1,), (2,), (numpy.uint64(pinned.ctypes.data),))
cupy.cuda.Device().synchronize()
"""
    p = shown(rcpnb.launch([sys.executable, "-c", script], capture=["scale", "count"]))

    assert p.info["warnings"] == ["count was not captured: it works on pinned host memory."]
    assert p.dispatch("count").run()["outputs_match"]
    assert "__constant__" in printed(p.dispatch("scale").run().sweep).warnings[-1]
