"""Runs many profiled cells in one Jupyter kernel, and watches what the kernel holds.

Usage: soak.py [cells]. A thousand take some minutes. Exits with 1 if a count grows, or memory by 4 KiB a cell.
"""

import ast
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil
from harness import show
from jupyter_client.manager import run_kernel

SET_UP = """
%load_ext rcpnb
import ctypes, gc, sys, numpy as np, pyarrow, pyopencl as cl, rcpnb
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, host = cl.CommandQueue(context), np.zeros(1024, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host)
kernel = cl.Program(context, "kernel void step(global float *x) { x[get_global_id(0)] += 1; }").build().all_kernels()[0]
def work(launches=20, queue=queue):
    for _ in range(launches):
        kernel(queue, host.shape, None, buffer)
    cl.enqueue_copy(queue, host, buffer)
mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": [("sizes", ctypes.c_size_t * 10)]})
def allocated_bytes():
    _, _, _, _, mapped, _, _, in_use, _, _ = mallinfo2().sizes
    return mapped + in_use + pyarrow.total_allocated_bytes()
"""
#: Until then, modules are imported and live reports are not yet at their limit.
WARM_UP_ROUNDS = 2
PLAIN = "%%gpuprof p\nwork()"
#: One round. A cell that is meant to fail says so.
CELLS = [
    *[PLAIN] * 14,
    *["%%gpuprof p\nwith rcpnb.marker('outer'), rcpnb.marker(f'cell {len(In)}'):\n    work()"] * 3,
    *["%%gpuprof p\nwork()\nraise ValueError('meant to fail')"] * 2,
    "%%gpuprof p\nwork(queue=cl.CommandQueue(context))",
    "%%gpuprof p\nimport threading\nthread = threading.Thread(target=work)\nthread.start()\nthread.join()",
    "%%gpuprof p --call-sites -o saved.rcpnb\nwork()",
    "launched = %gpuprof echo hello\nassert launched.info['exit_code'] == 0",
    "%%gpuprof p --baseline p\nwork()",
    "%%gpuprof p --counters task_clock_ns --max-kernels 2\nwork()",
]


class Notebook:
    def __init__(self, client, temporary):
        self._client, self._temporary = client, temporary
        self.run(SET_UP)
        self._process = psutil.Process(self.value("__import__('os').getpid()"))

    def run(self, cell, **options):
        reply = self._client.execute_interactive(
            cell, output_hook=lambda message: None, stop_on_error=False, timeout=240, **options
        )["content"]
        assert (reply["status"] == "error") == ("meant to fail" in cell), reply
        return reply

    def value(self, expression):
        reply = self.run("", silent=True, user_expressions={"value": expression})
        return ast.literal_eval(reply["user_expressions"]["value"]["data"]["text/plain"])

    def run_round(self):
        for cell in CELLS:
            self.run(cell)
            assert self.value("int(p.kernels['duration_ns'].count())") == 20

    def holdings(self):
        self.value("gc.collect()")
        process = self._process
        return {
            "threads": process.num_threads(),
            "open files": process.num_fds(),
            "child processes": len(process.children()),
            "temporary files": len(list(self._temporary.rglob("*"))),
            "mapped working files": sum(str(self._temporary) in each.path for each in process.memory_maps()),
            "widgets": self.value("len(get_ipython().kernel.comm_manager.comms)"),
            "blocks": self.value("sys.getallocatedblocks()"),
            "allocated": self.value("allocated_bytes()"),
            "resident": process.memory_info().rss,
        }


def main(cells=1000):
    with tempfile.TemporaryDirectory() as folder:
        (temporary := Path(folder, "temporary")).mkdir()
        with run_kernel(cwd=folder, env=os.environ | {"TMPDIR": str(temporary)}) as client:
            notebook, rounds = Notebook(client, temporary), []
            for _ in range(WARM_UP_ROUNDS + cells // len(CELLS)):
                notebook.run_round()
                rounds.append(notebook.holdings())
    held = pd.DataFrame(rounds[WARM_UP_ROUNDS - 1 :])
    first, last, measured = held.iloc[0], held.iloc[-1], (len(held) - 1) * len(CELLS)
    print(f"Over {measured:,} cells, after {WARM_UP_ROUNDS * len(CELLS)} to warm up:")
    counted = held.columns.drop(["blocks", "allocated", "resident"])
    for name in counted:
        show(f"more {name}", last[name] - first[name], "", at_most=0, baseline=f"{first[name]} at first")
    each_cell = (last - first) / measured
    show("more of Python's small blocks, for each cell", each_cell["blocks"], "")
    for name in ("allocated", "resident"):
        course = ", ".join(f"{each / 2**20:.1f}" for each in held[name][:: max(len(held) // 5, 1)])
        show(f"more {name} memory, for each cell", each_cell[name] / 1024, "KiB", baseline=f"{course} MiB")
    is_leaking = measured >= 1000 and each_cell["allocated"] > 4096  # in a short run, caches are still filling
    return int((last[counted] > first[counted]).any() or is_leaking)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
