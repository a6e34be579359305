"""The CUDA agent in a running process and in launched programs."""

import ctypes
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.cuda import KERNELS, build_with_nvcc, kernel, next_line, shown
from support.native import require_program

import rcpnb

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

ITEMS = 1 << 20


def run_saxpy(x, y, **options):
    kernel("saxpy")((x.size // 256,), (256,), (x, y, np.float32(2)), **options)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_a_raw_kernel_has_its_sizes_resources_stream_and_line(cupy):
    x, y, stream = cupy.ones(ITEMS, "f"), cupy.ones(ITEMS, "f"), cupy.cuda.Stream()
    saxpy, reverse = kernel("saxpy"), kernel("reverse")

    with rcpnb.profile() as p:
        line = next_line()
        saxpy((ITEMS // 256,), (256,), (x, y, np.float32(2)))
        reverse((ITEMS // 256,), (256,), (y,), shared_mem=40_000, stream=stream)

    kernels = shown(p).kernels
    assert p.info["warnings"] == []
    assert kernels[["name", "global_x", "local_x", "line", "state", "api", "file"]].to_numpy().tolist() == [
        [name, ITEMS, 256, line + place, "ok", "cuda", __file__] for place, name in enumerate(["saxpy", "reverse"])
    ]
    assert kernels["queue"].nunique() == 2
    calls = p.calls.loc[kernels["call"]]
    assert (calls["start_ns"].to_numpy() <= kernels["start_ns"].to_numpy()).all()
    assert kernels["end_ns"].max() <= p.info["start_ns"] + p.info["wall_ns"]
    assert kernels["duration_ns"].between(1_000, 1_000_000).all()
    assert p.arguments(kernels["call"][1])["sharedMemBytes"] == 40_000
    assert p.occupancy["registers"].tolist() == [max(each.num_regs, 16) for each in (saxpy, reverse)]
    assert p.occupancy["local_memory_bytes"].tolist() == [0, 41_024]
    blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(reverse.kernel.ptr, 256, 40_000)
    assert p.occupancy["waves"][1] == blocks * 8
    assert y.get().tolist() == [3] * ITEMS


def test_copies_and_fills_have_direction_bytes_and_the_kind_of_host_memory(cupy):
    import cupyx

    x, y, pinned = cupy.empty(ITEMS, "f"), cupy.empty(ITEMS, "f"), cupyx.empty_pinned(ITEMS, "f")

    with rcpnb.profile() as p:
        x.set(np.ones(ITEMS, "f"))
        y.data.copy_from_device_async(x.data, 400)
        y.data.memset_async(0, 40)
        y.get(out=pinned)

    assert shown(p).transfers[["name", "direction", "bytes", "state"]].to_numpy().tolist() == [
        ["MEMCPY", "to_device", 4 * ITEMS, "ok"],
        ["MEMCPY", "on_device", 400, "ok"],
        ["MEMSET", "on_device", 40, "ok"],
        ["MEMCPY", "to_host", 4 * ITEMS, "ok"],
    ]
    assert p.transfers["host_memory"].dropna().tolist() == ["pageable", "pinned"]


def test_graphs_made_before_or_during_a_profile_give_their_kernels_and_work_afterwards(cupy):
    x, y, stream = cupy.ones(ITEMS, "f"), cupy.zeros(ITEMS, "f"), cupy.cuda.Stream(non_blocking=True)
    kernel("saxpy")
    cupy.cuda.Device().synchronize()

    def record_graph():
        with stream:
            stream.begin_capture()
            run_saxpy(x, y)
            time.sleep(0.25)  # records are fetched meanwhile
            run_saxpy(x, y)
            return stream.end_capture()

    graphs = [record_graph()]
    for _ in range(3):
        with rcpnb.profile() as p:
            graphs.append(record_graph())
            for graph in graphs:
                line = next_line()
                graph.launch(stream)
        assert shown(p).kernels[["name", "line", "state"]].to_numpy().tolist() == [["saxpy", line, "ok"]] * 2 * len(
            graphs
        )
        assert p.info["warnings"] == []
        graphs[-1].launch(stream)
    stream.synchronize()
    assert float(y[0]) == 4 * (2 + 3 + 4 + 3)


def test_a_profile_inside_a_graphs_capture_does_not_spoil_it(cupy):
    x, y, stream = cupy.ones(ITEMS, "f"), cupy.zeros(ITEMS, "f"), cupy.cuda.Stream(non_blocking=True)
    run_saxpy(x, y)
    cupy.cuda.Device().synchronize()

    with stream:
        stream.begin_capture()
        with rcpnb.profile() as p:
            run_saxpy(x, y)
        stream.end_capture().launch()
        stream.synchronize()

    assert shown(p).kernels.empty
    assert float(y[0]) == 4


def test_nvtx_ranges_are_markers_even_if_nvtx_started_earlier(cupy):
    torch = pytest.importorskip("torch")
    torch.cuda.nvtx.range_push("before")

    for _ in range(2):
        with rcpnb.profile() as p, rcpnb.marker("own"):
            torch.cuda.nvtx.range_pop()
            with torch.cuda.nvtx.range("torch"):
                cupy.cuda.nvtx.RangePush("cupy")
                cupy.cuda.nvtx.Mark("mark")
                cupy.cuda.nvtx.RangePop()
            torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("apart"))

        markers = shown(p).markers.set_index("name")
        assert markers["depth"].to_dict() == {"own": 0, "torch": 1, "cupy": 2, "mark": 0, "apart": 0}
        assert markers.loc["own", "end_ns"] >= markers["end_ns"].max()


def test_an_nvtx_range_that_was_named_before_the_profile_is_kept(tmp_path):
    source, library = tmp_path / "ranges.cu", tmp_path / "ranges.so"
    source.write_text("""
        #include <nvtx3/nvToolsExt.h>
        extern "C" void run() {
            static const nvtxStringHandle_t name = nvtxDomainRegisterStringA(nullptr, "early");
            nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
            event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
            event.message.registered = name;
            nvtxRangePushEx(&event);
            nvtxMarkW(L"gr\\u00fcn");
            nvtxRangePop();
        }""")
    subprocess.run([require_program("nvcc"), "-shared", "-Xcompiler=-fPIC", source, "-o", library], check=True)
    run = ctypes.CDLL(library).run
    run()

    with rcpnb.profile() as p:
        run()

    assert sorted(shown(p).markers["name"]) == ["(named before the profile)", "grün"]


def test_cuda_may_start_inside_the_block():
    with rcpnb.profile() as p:
        cupy = pytest.importorskip("cupy")
        x = cupy.zeros(ITEMS, "f")
        run_saxpy(x, x)
    with rcpnb.profile() as later:
        run_saxpy(x, x)

    assert shown(p).kernels["name"].tolist() == shown(later).kernels["name"].tolist() == ["saxpy"]
    assert p.info["warnings"] == []
    assert b"INJECTION" not in subprocess.run(["env"], capture_output=True, check=True).stdout


def test_opencl_and_cuda_share_a_timeline(cupy):
    cl = pytest.importorskip("pyopencl")
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    idle = cl.Program(queue.context, "kernel void idle() {}").build().idle
    x = cupy.zeros(ITEMS, "f")

    with rcpnb.profile() as p:
        for _ in range(2):
            idle(queue, (1,), (1,)).wait()
            run_saxpy(x, x)
            cupy.cuda.Device().synchronize()

    kernels = shown(p).kernels
    assert kernels["api"].tolist() == ["opencl", "cuda"] * 2
    assert (kernels["end_ns"].to_numpy()[:-1] < kernels["start_ns"].to_numpy()[1:]).all()
    assert p.info["warnings"] == []


def test_threads_lose_nothing_and_profiles_leave_nothing_behind(cupy):
    x = cupy.zeros(256, "f")

    def launch():
        with cupy.cuda.Stream(non_blocking=True):
            for _ in range(2000):
                run_saxpy(x, x)

    held = []
    for _ in range(6):
        threads = [threading.Thread(target=launch) for _ in range(4)]
        with rcpnb.profile() as p:
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        assert p.kernels.groupby(["tid", "state"], observed=True).size().tolist() == [2000] * 4, shown(p)
        assert p.info["warnings"] == []
        held.append([len(list(Path("/proc/self", kind).iterdir())) for kind in ("task", "fd")])
    assert np.all(np.subtract(held[-1], held[1]) <= 1), held


def test_a_thread_that_keeps_launching_is_not_disturbed(cupy):
    total, stop, launches = cupy.zeros(1, "i"), threading.Event(), []
    kernel("count")

    def launch():
        while not stop.is_set():
            launches.append(kernel("count")((1,), (1,), (total,)))
            total.get()

    thread = threading.Thread(target=launch)
    thread.start()
    for _ in range(10):
        with rcpnb.profile() as p:
            stop.wait(0.05)
        assert len(p.kernels), shown(p)
    stop.set()
    thread.join()
    assert int(total[0]) == len(launches)


def test_a_kernel_that_does_not_end_is_unfinished(cupy):
    import cupyx

    flag, x = cupyx.zeros_pinned(1, "i"), cupy.zeros(256, "f")
    run_saxpy(x, x)
    kernel("wait_for")
    release = threading.Timer(20, flag.fill, [1])
    release.start()

    with rcpnb.profile(wait_s=0.3) as p:
        run_saxpy(x, x)
        kernel("wait_for")((1,), (1,), (np.uint64(flag.ctypes.data),))
    ended_by_itself = not flag[0]
    flag[0] = 1
    release.cancel()
    cupy.cuda.Device().synchronize()
    with rcpnb.profile() as later:
        run_saxpy(x, x)

    assert shown(p).kernels["state"].tolist() == ["ok", "unfinished"]
    assert ended_by_itself
    assert shown(later).kernels["state"].tolist() == ["ok"]
    assert later.info["warnings"] == []


def test_a_thread_that_was_inside_a_call_at_the_end_is_recorded_in_the_next_profile(cupy):
    import cupyx

    flag, wait_for = cupyx.zeros_pinned(1, "i"), kernel("wait_for")
    release = threading.Timer(20, flag.fill, [1])
    release.start()

    def mark():
        with rcpnb.marker("later"):
            pass

    with ThreadPoolExecutor(1) as thread:
        with rcpnb.profile(wait_s=0.3) as p:
            wait_for((1,), (1,), (np.uint64(flag.ctypes.data),))
            waiting = thread.submit(cupy.cuda.Device().synchronize)
            time.sleep(0.5)
        flag[0] = 1
        release.cancel()
        waiting.result()
        with rcpnb.profile() as later:
            thread.submit(mark).result()
            cupy.zeros(1)

    assert shown(p).calls["end_ns"].isna().sum() == 1
    assert (shown(later).markers["name"].tolist(), later.info["warnings"]) == (["later"], [])


def test_a_fault_is_explained_and_earlier_work_is_kept(cupy):
    x = cupy.zeros(ITEMS, "f")
    run_saxpy(x, x)

    with rcpnb.profile() as p:
        run_saxpy(x, x)
        time.sleep(0.6)  # for its record to be fetched
        line = next_line()
        kernel("stray")((1,), (1,), ())

    assert shown(p).kernels[["name", "state"]].to_numpy().tolist() == [["saxpy", "ok"], ["stray", "unfinished"]]
    (warning,) = p.info["warnings"]
    assert f"faulted (CUDA_ERROR_ILLEGAL_ADDRESS). It was stray, launched on line {line}." in warning
    with rcpnb.profile() as later:
        pass
    assert shown(later).kernels.empty


def test_paused_work_is_left_out_without_complaint(cupy):
    x = cupy.zeros(256, "f")

    with rcpnb.profile() as p:
        rcpnb.pause()
        run_saxpy(x, x)
        rcpnb.resume()
        run_saxpy(x, x)

    assert len(shown(p).kernels) == 1
    assert p.info["warnings"] == []


def test_a_launched_program_is_recorded_to_its_end(tmp_path):
    program = build_with_nvcc("cuda_program.cu", tmp_path)
    scale = "void scale<float>(float*, float)"
    names = ["saxpy", "reverse", scale, "saxpy", scale, "saxpy", "saxpy"]

    p, killed, faulted, reset = (shown(rcpnb.launch([program, ending])) for ending in ("", "kill", "fault", "reset"))

    assert (p.info["exit_code"], p.info["warnings"]) == (0, [])
    assert p.kernels["name"].tolist() == names
    assert set(p.kernels["state"]) == {"ok"}
    assert p.markers["name"].tolist() == ["prepare", "compute"]
    assert (reset.kernels["state"].tolist(), reset.info["warnings"]) == (["ok"] * 8, [])
    assert killed.kernels["name"].tolist() == names[:-1]
    assert any("work for 1 call." in text for text in killed.info["warnings"])
    assert faulted.kernels["name"].tolist() == [*names, "stray"]
    assert any("faulted" in text for text in faulted.info["warnings"])


def test_a_killed_program_keeps_what_had_finished_and_counts_the_rest(cupy, tmp_path):
    launches, script = 600, tmp_path / "script.py"
    script.write_text(f"""
import os, cupy, cupyx, numpy
tick, finished = cupy.RawModule(code={KERNELS.read_text()!r}).get_function("tick"), cupyx.zeros_pinned(1, "i")
for _ in range({launches}):
    tick((1,), (1,), (numpy.uint64(finished.ctypes.data), numpy.int64(2_000_000)))
with open({str(tmp_path / "finished")!r}, "w", buffering=1) as file:
    while finished[0] < 200:
        pass
    print(finished[0], file=file)
    os.kill(os.getpid(), 9)
""")

    p = shown(rcpnb.launch([sys.executable, script]))

    kept, finished = (p.kernels["state"] == "ok").sum(), int((tmp_path / "finished").read_text())
    print(f"kept {kept} of {finished} that had finished")
    assert finished - 5 <= kept == len(p.kernels) < launches  # each takes about 1 ms
    assert any(f"work for {launches - kept} calls." in text for text in p.info["warnings"])


def test_a_launched_script_and_its_forked_child_have_their_lines(cupy, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import os, cupy\nchild = os.fork()\ncupy.arange(9).get()\nchild and os.wait()\n")

    p = shown(rcpnb.launch([sys.executable, script]))

    assert p.kernels[["line", "state"]].to_numpy().tolist() == [[3, "ok"]] * 2
    assert p.kernels["pid"].nunique() == 2


def test_kernels_of_one_name_are_told_apart_by_their_own_code(cupy):
    source = 'extern "C" __global__ void bump(float* x) { *x += %d; } __global__ void other(float* x) { *x = %d; }'
    x = cupy.zeros(1, "f")
    first, second, first_again = (cupy.RawKernel(source % numbers, "bump") for numbers in [(1, 1), (2, 1), (1, 2)])

    with rcpnb.profile() as p:
        for bump in [first, second, first_again, second]:
            bump((1,), (1,), (x,))

    assert p.kernels["name"].tolist() == ["bump", "bump #2", "bump", "bump #2"]
    assert p.occupancy["registers"].nunique() == 1


def test_a_kernel_that_takes_the_place_of_an_unloaded_one_has_its_own_code(cupy):
    x, names = cupy.zeros(1, "f"), ["bump", "bump #2", "bump #3"]
    compile_ = cupy.cuda.compiler.compile_using_nvrtc
    built = [compile_(f'extern "C" __global__ void bump(float* x) {{ *x += {n}; }}')[0] for n in (2, 3, 4)]

    with rcpnb.profile() as p:
        for code in built:
            module = cupy.cuda.Module()
            module.load(code)
            module.get_function("bump")((1,), (1,), (x,))
            x.get()
            del module

    assert p.kernels["name"].tolist() == names


def test_two_extensions_kernels_of_one_name_are_told_apart(cupy, tmp_path):
    source = '__global__ void bump(float* x) { *x += BY; } extern "C" void run(float* x) { bump<<<1, 1>>>(x); }'
    (tmp_path / "bump.cu").write_text(source)
    for by in 2, 3:
        flags = ["-shared", "-Xcompiler=-fPIC", "-arch=native", f"-DBY={by}"]
        subprocess.run([require_program("nvcc"), *flags, "bump.cu", "-o", f"{by}.so"], cwd=tmp_path, check=True)
    x, (first, second) = cupy.zeros(1, "f"), (ctypes.CDLL(str(tmp_path / f"{by}.so")) for by in (2, 3))

    with rcpnb.profile() as p:
        for library in first, second, first:
            library.run(ctypes.c_void_p(x.data.ptr))

    assert p.kernels["name"].tolist() == ["bump(float*)", "bump(float*) #2", "bump(float*)"]
    assert x.item() == 7
