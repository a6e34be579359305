"""Launches the kernels of programs/kernel_faults.cl, through OpenCL or as CUDA with the same line numbers."""

import re

import numpy as np

from rcpnb.core.analysis.rules.engine.measured_kernels import measured_kernels
from support.native import PROGRAMS

OPENCL = (PROGRAMS / "kernel_faults.cl").read_text()
GROUP = 256
_IN_CUDA = {
    "kernel void": 'extern "C" __global__ void',
    "global ": "",
    "local ": "__shared__ ",
    "get_global_id(0)": "blockIdx.x * blockDim.x + threadIdx.x",
    "get_global_size(0)": "gridDim.x * blockDim.x",
    "get_local_id(0)": "threadIdx.x",
    "barrier(CLK_LOCAL_MEM_FENCE)": "__syncthreads()",
    "atomic_add": "atomicAdd",
}
CUDA = re.sub("|".join(map(re.escape, _IN_CUDA)), lambda word: _IN_CUDA[word[0]], OPENCL)
#: The rule and the line, by the name of the kernel that has the fault.
FAULTS = {
    found[1]: (found[2], OPENCL.count("\n", 0, found.end()) + 1)
    for found in re.finditer(r"kernel void (\w+)\((?:(?!\n}).)*  // (\w+)", OPENCL, re.DOTALL)
}
NAMES = [name + suffix for name in FAULTS for suffix in ("", "_twin")]


def opencl_launcher(queue, n):
    """A function that runs one kernel by name on ``n`` items."""
    import pyopencl as cl
    from pyopencl import array

    x, y = [array.to_device(queue, each) for each in _inputs(n)], array.zeros(queue, n, np.float32)
    kernels = {each.function_name: each for each in cl.Program(queue.context, OPENCL).build().all_kernels()}

    def launch(name):
        items = GROUP * _groups(name, n, queue.device.max_compute_units)
        kernels[name](queue, (items,), (GROUP,), x["strided" in name].data, y.data, np.int32(n)).wait()

    return launch


def cuda_launcher(n):
    import cupy

    x, y = [cupy.asarray(each) for each in _inputs(n)], cupy.zeros(n, np.float32)
    module, units = cupy.RawModule(code=CUDA), y.device.attributes["MultiProcessorCount"]

    def launch(name):
        module.get_function(name)((_groups(name, n, units),), (GROUP,), (x["strided" in name], y, np.int32(n)))
        y.device.synchronize()

    return launch


def findings_about(profile, name):
    """The rule and line of each finding at a launch of that kernel."""
    found = profile.findings[profile.findings["call"].isin(profile.kernels.query("name == @name")["call"])]
    return [(each.rule, each.line) for each in found.itertuples() if each.rule in dict(FAULTS.values())]


def check_fault(profile, name):
    """The planted line is the costliest, the finding names it, and the twin was judged and has no finding."""
    rule, line = FAULTS[name]
    lines = profile.kernel_lines.query("name == @name")
    # A GPU samples a waiting warp at the instruction after the barrier, as Nsight Compute shows too.
    assert lines["line"].iloc[0] == line + (rule == "BarrierWait" and not lines["simulated"].any())
    launch_line = profile.kernels.query("name == @name")["line"].iloc[0]
    assert findings_about(profile, name) == [(rule, launch_line if rule == "LastWave" else line)]
    twin = next(each for each in measured_kernels(profile._trace) if each.name == f"{name}_twin")
    assert twin.counts("instructions").any()
    assert profile.kernel_lines.query("name == @twin.name")["line"].notna().iloc[0]
    assert findings_about(profile, f"{name}_twin") == []


def _inputs(n):
    """For most kernels, and for the two that read much more."""
    return [np.random.default_rng(0).random(each * n, np.float32) for each in (8, 32)]


def _groups(name, n, compute_units):
    if name.startswith("banks"):  # all start together, or new groups wait on other lines for the older ones' conflicts
        return min(4 * compute_units, n // GROUP)
    return {"tail": compute_units + 4, "tail_twin": compute_units}.get(name, n // GROUP)
