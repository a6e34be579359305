"""Opening large Chrome traces: python benchmarks/large_trace.py [GIGABYTES [WRITER...]]

The writers are torch.profiler, rcpnb, intercept-layer and other. torch.profiler's trace has shapes, Python calls and
memory events. Like a real one, it lists each kind of event for the whole run before the next kind. rcpnb's is the
export of such a trace. 5 GB takes several minutes for each writer, and rcpnb's export then needs much memory.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from harness import in_new_process, show

LAYERS = 100
KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float>, std::array<char*, 3ul> >(int)"
SHAPES = {
    "Concrete Inputs": ["", "", "", "1", "1"],
    "Input type": ["float", "float", "float", "Scalar", "Scalar"],
    "Input Strides": [[1], [512, 1], [1, 512], [], []],
    "Input Dims": [[512], [4096, 512], [512, 512], [], []],
}


def event(category, name, start, length, tid=1, phase="X", **args):
    """Each @ becomes the step's number, which so leads each time and id."""
    text = json.dumps({"ph": phase, "cat": category, "name": name, "pid": 1, "tid": tid, "dur": length, "args": args})
    return f'  {{"ts": @{start:06}.125, {text[1:]},\n'.replace('"#', "@").replace('#"', "")


def torch_step():
    operators, python, memory, device = [], [event("python_function", "train.py(10): step", 0, 900_000)], [], []
    for place in range(2 * LAYERS):
        layer, at, number = min(place, 2 * LAYERS - 1 - place), 100 + place * 1000, f"#{place:03}#"
        tid, link = (1 if place < LAYERS else 2), {"Sequence number": f"#{layer:03}#", "Fwd thread id": place // LAYERS}
        outer = "aten::linear" if tid == 1 else "autograd::engine::evaluate_function: AddmmBackward0"
        operators += [
            event("cpu_op", outer, at + 100, 500, tid, **link),
            event("cpu_op", "aten::addmm", at + 300, 200, tid, **SHAPES),
        ]
        operators += [event("cpu_op", "aten::view", at + 110 + 20 * each, 9.5, tid, **SHAPES) for each in range(5)]
        if tid == 1:
            callers = [f"nn.Module: Linear_{layer}", *(f"torch/nn/modules/module.py({n}): call" for n in range(1, 14))]
            ids = {"Python parent id": number, "Python id": number, "Ev Idx": number}
            python += [event("python_function", name, at + n, 900 - 2 * n, **ids) for n, name in enumerate(callers)]
        held = 4096 * (layer + (tid == 1))
        block = {"Addr": layer, "Bytes": 4096 if tid == 1 else -4096, "Total Allocated": held, "Total Reserved": 2**30}
        memory.append(event("cpu_instant_event", "[memory]", at + 310, 0, tid, "i", **block, **{"Device Type": 1}))
        launch = {"device": 0, "stream": 7, "grid": [64, 1, 1], "block": [128, 1, 1], "registers per thread": 32}
        device.append(event("cuda_runtime", "cudaLaunchKernel", at + 350, 50, tid, correlation=number))
        device.append(event("kernel", KERNEL.format(layer), at + 9000, 700, 7, correlation=number, **launch))
        device += [event("ac2g", "ac2g", at + 350, 0, tid, phase) for phase in "sf"]
    return ["".join(each) for each in (operators, python, memory, device)]


def intercept_step():
    lines = []
    for place in range(2 * LAYERS):
        name, at, number = f"add_{place % 9} GWS[ 4096 ] LWS[ 64 ]", 100 + place * 1000, f"#{place:03}#"
        lines.append(event("", f"clEnqueueNDRangeKernel( {name} )", at, 50, id=number))
        lines.append(event("", name, at + 9000, 700, -1, id=number))
    return ["".join(lines)]


def other_step():
    """Spans of a program that uses no GPU. Some have an event at each end."""
    lines = []
    for place in range(2 * LAYERS):
        at = 100 + place * 1000
        lines.append(event("loop", f"task {place}", at, 0, phase="B", source="scheduler.cc"))
        lines += [event("io", "read", at + 100 * each, 50, bytes=4096) for each in range(1, 4)]
        lines.append(event("loop", "", at + 900, 0, phase="E"))
    return ["".join(lines)]


STEPS = {"torch.profiler": torch_step, "rcpnb": torch_step, "intercept-layer": intercept_step, "other": other_step}
#: Of the trace that is exported, for each byte of the export.
EXPORTED_BYTES = 0.65


def write(path, size, writer):
    """Gives the number of launches, or of tasks."""
    kinds = STEPS[writer]()
    steps = int(size * (EXPORTED_BYTES if writer == "rcpnb" else 1) / len("".join(kinds).replace("@", "1000000")))
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        for kind in kinds:
            file.writelines(kind.replace("@", str(1_000_000 + step)) for step in range(steps))
        file.write("{}]}")
    if writer == "rcpnb":
        in_new_process(export, path)
    return steps * 2 * LAYERS


def export(path):
    import rcpnb

    rcpnb.load(path).save(path)


def load(path):
    import rcpnb

    started = time.process_time()
    profile = rcpnb.load(path)
    seconds = time.process_time() - started
    count = profile.summary()["count"].sum() or profile.summary("markers")["count"].drop("read").sum()
    return seconds, int(count), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def parse(path):
    """Seconds for each byte, on the events at the end of the file."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 20_000_000))
        lines = [line.rstrip(b",\n") for line in file.readlines()[1:-1]]
    text, started = b"[%b]" % b",".join(lines), time.process_time()
    json.loads(text)
    return (time.process_time() - started) / len(text)


if __name__ == "__main__":
    gigabytes = float(sys.argv[1]) if sys.argv[1:] else 0.1
    for writer in sys.argv[2:] or STEPS:
        with tempfile.TemporaryDirectory() as folder:
            written = write(path := Path(folder, "trace.json"), gigabytes * 1e9, writer)
            seconds, count, peak = in_new_process(load, path)
            assert count == written, count
            size = path.stat().st_size
            show(f"{writer}: peak memory to open and summarize {size / 1e9:.2f} GB", peak / 1e9, "GB", at_most=2)
            plain = in_new_process(parse, path) * size
            show("  CPU time to open it", seconds / plain, "x", baseline=f"json.loads, {plain:.1f} s")
