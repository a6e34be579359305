"""The real CUDA agent and range profiler, with a stand-in for the driver and CUPTI that logs their calls.

A process keeps the first driver that it finds, so each check runs in a new one.
"""

import ctypes
import os
import socket
import struct
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from unittest import mock

import pytest
from support.native import ROOT
from support.nvidia import cupti_folder
from support.traces import stacks_of

import rcpnb
from rcpnb.agents.counters import agent_messages as messages
from rcpnb.agents.counters.agent_protocol import AgentConnection
from rcpnb.agents.counters.capture_store import ReplayError
from rcpnb.agents.counters.counter_source import SourceError
from rcpnb.agents.counters.cuda.held_launch import CudaLaunch, RefusedError
from rcpnb.agents.native_library import library
from rcpnb.agents.options import Options
from rcpnb.agents.recording.working_folder import Workspace
from rcpnb.agents.vendors.nvidia.cupti import Cupti
from rcpnb.agents.vendors.nvidia.errors import CallError
from rcpnb.agents.vendors.nvidia.metric_scheduling import Schedule
from rcpnb.agents.vendors.nvidia.range_profiler import RangeProfiler

ENABLE, DISABLE = "Enable 32 0xc0", "Disable 24 0xf0"


def schedule(config):
    return Schedule(("first", "last"), ctypes.create_string_buffer(config.encode(), len(config)), 1)


def one_range(config, *, is_replayed):
    """Each line has the function, the size of its struct, and its fields."""
    return [
        "GetCounterDataSize 64 0xf0 first last 1 1 8",
        "CounterDataImageInitialize 40 0xf0 8 0",
        f"SetConfig 90 0xf0 {config} 8 1 {'1 2' if is_replayed else '2 3'} 1 1 1 0 1",
        "Start 24 0xf0",
        *(["launch"] if is_replayed else ["PushRange 32 0xf0 launch", "launch", "PopRange 24 0xf0"]),
        "Stop 41 0xf0 0 0 0",
        "DecodeData 32 0xf0 counted",
        *(["GetCounterDataInfo 40 counted 8"] if is_replayed else []),
    ]


def logged(gpu):
    gpu.logged_calls.restype = ctypes.c_char_p
    return gpu.logged_calls().decode().splitlines()


@contextmanager
def recording(gpu):
    """Gives a function that launches a kernel, and plays the helper for it."""

    @contextmanager
    def held(amount=1, declined=messages.Declined.NOTHING):
        program = threading.Thread(target=gpu.launch, args=(amount,), daemon=True)
        program.start()
        with AgentConnection(listener.accept()[0]) as connection:
            yield (launch := CudaLaunch(connection, connection.receive()))
            launch.done(declined)
        program.join()

    with mock.patch("rcpnb.agents.recording.control_page.has_nvidia_driver", return_value=True):
        workspace = Workspace(Options(counters=True), mode="attach")
    (workspace.folder / "counters").mkdir()
    os.chdir(workspace.folder / "counters")
    with socket.create_server("socket", family=socket.AF_UNIX) as listener:
        listener.settimeout(20)
        assert library().rcpnb_start(bytes(workspace.folder)) == 0
        with AgentConnection(listener.accept()[0]) as connection:
            assert vars(connection.receive()) == {"device_name": "Stand-in", "cupti_path": gpu._name, "chip": "GH100"}
        yield held
        library().rcpnb_stop()
    assert not (workspace.folder / "counters/unanswered").exists()
    workspace.remove()


def a_helper_process_lets_cupti_replay(gpu):
    with closing(RangeProfiler(Cupti(gpu), ctypes.c_void_p(0xC0))) as profiler:
        data = [profiler.collect(schedule(config), lambda: gpu.launch(1)).raw for config in "AB"]
    assert data == [b"counted\0"] * 2
    assert logged(gpu) == [ENABLE, *one_range("A", is_replayed=True), *one_range("B", is_replayed=True), DISABLE]

    gpu.fail(b"Enable")
    with pytest.raises(CallError, match=r"CAP_SYS_ADMIN.*cuptiRangeProfilerEnable"):
        RangeProfiler(Cupti(gpu), ctypes.c_void_p(0xC0))


def the_agent_keeps_the_counters_while_the_configuration_stays(gpu):
    with recording(gpu) as held:
        for config, releases in [("A", False), ("A", False), ("B", True), ("B", False)]:
            with held() as launch:
                assert launch.device().chip == "GH100"
                with launch.synchronizing(10):
                    pass
                assert launch.profile(schedule(config), 10, release_counters=releases) == b"counted\0"
    a, b = (one_range(config, is_replayed=False) for config in "AB")
    assert logged(gpu) == ["Initialize 16", ENABLE, *a, *a, DISABLE, ENABLE, *b, DISABLE, ENABLE, *b, DISABLE]


def the_agent_describes_and_copies_a_launch(gpu):
    with recording(gpu) as held, held(7) as launch:
        assert (launch.pid, launch.symbol) == (os.getpid(), "_Z3addPjj")
        assert launch.name == "add(unsigned int*, unsigned int)"
        assert launch.device_uuid().replace("-", "") == "ab" * 16
        told = launch.ask(messages.DescribeLaunch())
        [address] = struct.unpack("<Q", told.values[0])
        values = [told.values[0], struct.pack("<I", 7)]
        assert told == messages.LaunchDescription((4, 3, 2), (32, 1, 1), (0, 0, 0), 128, False, -1, values)
        assert launch.allocations([5, address]) == {address: messages.Allocation(False, address, address + 64)}
        launch.synchronize(10)
        assert launch.read(address, 64) == bytes(64)
        launch.ask(messages.ResumeLaunch())
        launch.ask(messages.ResumeLaunch())
        launch.wait(10)
        assert launch.read(address, 64) == struct.pack("<I", 7) * 16
        assert launch.ask(messages.GetCubin()) == b"cubin"
        assert launch.variables([b"none", b"total"]) == {b"total": (0x7000, 4)}
        ranges = [messages.CopyRange(address, address + 4, 4), messages.CopyRange(address + 8, address + 16, 12)]
        launch.ask(messages.CopyToProcess(b"h" * 64, ranges))
        assert list(map(gpu.copied, range(6))) == [0, 7, 0, 7, 7, 0]
        with pytest.raises(ReplayError, match=r"cannot be read \(CUDA_ERROR_INVALID_VALUE\)"):
            launch.read(8, 8)
    assert logged(gpu).count("launch") == 1


def after_a_failure_the_launch_goes_on_and_the_counters_are_free(gpu):
    with recording(gpu) as held:
        for failing, amount, error, text in [
            (b"Start", 1, SourceError, "CAP_SYS_ADMIN.*cuptiRangeProfilerStart"),
            (b"DecodeData", 1, SourceError, "cuptiRangeProfilerDecodeData"),
            (b"", 0, RefusedError, "CUDA_ERROR_INVALID_VALUE"),
        ]:
            gpu.fail(failing)
            with held(amount) as launch:
                launch.synchronize(10)
                with pytest.raises(error, match=text):
                    launch.profile(schedule("A"), 10, release_counters=False)
    whole = one_range("A", is_replayed=False)
    assert logged(gpu) == ["Initialize 16", ENABLE, *whole[:4], DISABLE, "launch", *[ENABLE, *whole, DISABLE] * 2]


def another_kernel_of_a_captured_name_and_shape_is_still_held(gpu):
    with recording(gpu) as held:
        for handle in (0xA0, 0xB0):
            gpu.use_kernel(handle)
            with held(declined=messages.Declined.THIS_SHAPE) as launch:
                assert launch.kernel == handle
            gpu.launch(1)
    assert logged(gpu).count("launch") == 4


def a_call_has_its_python_stack(gpu):
    def step():
        gpu.launch(1)

    with mock.patch("rcpnb.agents.recording.control_page.has_nvidia_driver", return_value=True), rcpnb.profile() as p:
        step()
    (stack,) = stacks_of(p, p.calls[p.calls["name"] == "cuLaunchKernel"])
    assert [frame.function.split(".")[-1] for frame in stack] == ["<module>", "a_call_has_its_python_stack", "step"]


def a_kernels_stack_size_is_asked_once_at_a_launch_that_works(gpu):
    with mock.patch("rcpnb.agents.recording.control_page.has_nvidia_driver", return_value=True), rcpnb.profile():
        for amount in 0, 1, 1:
            gpu.launch(amount)
    assert ctypes.c_int.in_dll(gpu, "stack_size_questions").value == 1


@pytest.mark.parametrize(
    "check",
    [
        a_kernels_stack_size_is_asked_once_at_a_launch_that_works,
        a_call_has_its_python_stack,
        another_kernel_of_a_captured_name_and_shape_is_still_held,
        a_helper_process_lets_cupti_replay,
        the_agent_keeps_the_counters_while_the_configuration_stays,
        the_agent_describes_and_copies_a_launch,
        after_a_failure_the_launch_goes_on_and_the_counters_are_free,
    ],
)
def test_with_a_stand_in(build, tmp_path, check):
    built = build("cuda_stand_in.cpp", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{cupti_folder(13)}/include")
    (stand_in := tmp_path / "libcupti.so").symlink_to(built)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}

    run = subprocess.run([sys.executable, __file__, check.__name__, stand_in], env=environment, capture_output=True)

    assert run.returncode == 0, run.stderr.decode()


if __name__ == "__main__":
    globals()[sys.argv[1]](ctypes.CDLL(sys.argv[2]))
