"""HIP programs: on mocks of rocprofiler-sdk, and on the real libraries where they are installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.hsa import FILL
from support.native import PROGRAMS

import rcpnb
from rcpnb.cli import rcprof

PROGRAM = PROGRAMS / "rocprofiler/hip_program.py"
BYTES = 1 << 22
WORK = ["hipMalloc", "hipMemcpyAsync", *["hipModuleLaunchKernel"] * 3, "hipStreamSynchronize"]
WORK += ["hipModuleLaunchKernel", "hipMemcpy", "hipMalloc", "hipFree"]
SESSION = """
import ctypes, json, sys
import rcpnb
from rcpnb.agents.recording.hsa_setup import expect_hsa
is_early, *profiles = json.loads(sys.argv[1])
if is_early:
    expect_hsa()
import hip_program
program = hip_program.Program()
program.work()
ctypes.CDLL("libhsa-runtime64.so.1").hsa_amd_profiling_async_copy_enable(False)  # the SDK turns it on only once
for number, options in enumerate(profiles):
    with rcpnb.profile(**options) as p:
        program.work()
    p.save(f"{number}.rcpnb")
assert not ctypes.CDLL(None).getenv(b"ROCPROFILER_REGISTER_FORCE_LOAD"), "a child whose ROCm has no SDK would abort"
"""


def session(folder, environment, *profiles, is_early=True):
    """Uses the GPU, and then makes a profile with each set of options, as a notebook would."""
    environment = os.environ | environment | {"PYTHONPATH": str(PROGRAM.parent), "STAND_IN_LOG": "device.log"}
    command = [sys.executable, "-B", "-c", SESSION, json.dumps([is_early, *profiles])]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=300)
    return [rcpnb.load(folder / f"{number}.rcpnb") for number in range(len(profiles))]


def line_of(text):
    return next(number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1) if text in line)


def check_work(p):
    assert p.info["warnings"] == []
    assert p.calls["name"].tolist()[-len(WORK) :] == WORK
    assert p.calls["status"].tolist()[-3:] == ["hipSuccess", "hipErrorInvalidValue", "hipSuccess"]
    assert p.kernels[["name", "api", "device", "global_x", "global_y", "local_x", "state"]].values.tolist() == [
        [name, "hip", "gfx90a", 64 * groups, 2, 64, "ok"]
        for name, groups in [(FILL, 500), (FILL, 1000), (FILL, 1500), ("hungry", 100)]
    ]
    launches = p.calls.loc[p.kernels["call"]]
    assert set(launches["name"]) == {"hipModuleLaunchKernel"}
    assert set(p.kernels["line"]) == {line_of("hipModuleLaunchKernel")}
    assert (p.kernels["start_ns"].to_numpy() >= launches["start_ns"].to_numpy()).all()
    assert p.kernels["end_ns"][2] <= p.calls["end_ns"].iloc[-5]
    assert p.transfers[["direction", "bytes", "line", "state"]].values.tolist() == [
        ["to_device", BYTES, line_of("hipMemcpyAsync"), "ok"],
        ["to_host", BYTES, line_of("hipMemcpy("), "ok"],
    ]
    stream, null_stream = p.transfers["queue"]
    assert p.kernels["queue"].tolist() == [stream] * 3 + [null_stream] != [stream] * 4
    assert p.markers[["name", "group"]].values.tolist() == [[x, "ROCTx"] for x in ("whole", "fills", "queued")]
    block = p.allocations.query("kind == 'device' and bytes == @BYTES").iloc[-1]
    assert block["line"] == line_of("hipMalloc(byref")
    assert block["end_ns"] >= p.calls["start_ns"].iloc[-1]


@pytest.fixture(scope="module")
def cells(mock_rocm, tmp_path_factory):
    counters = ["VALUInsts", "dram_read_bytes", "dram_write_bytes", "Wavefronts"]
    profiles = [{}, {"exclude_apis": "hipModuleLaunchKernel"}, {"counters": counters, "kernels": "*fill*"}]
    return session(tmp_path_factory.mktemp("cells"), mock_rocm | {"RCPNB_AMD_COUNTERS": "1"}, *profiles)


def test_a_cell_has_calls_and_their_work(cells):
    p = cells[0]
    check_work(p)
    assert set(p.calls["api"]) == {"hip"}, "the HSA calls that HIP makes are not the program's"
    assert p.kernels["duration_ns"].tolist() == pytest.approx([1e6, 2e6, 3e6, 2e5], rel=1e-3)
    assert p.occupancy["registers"].tolist()[-1] >= 100
    assert p.arguments(p.kernels["call"][1])["gridDimX"] == 1000
    assert p.arguments(1)["kind"] == "hipMemcpyHostToDevice"
    assert "hipErrorInvalidValue" in " ".join(p.findings["message"])


def test_leaving_out_a_function_keeps_its_kernels(cells):
    p = cells[1]
    assert "hipModuleLaunchKernel" not in set(p.calls["name"])
    assert p.kernels["duration_ns"].count() == 4


def test_a_cell_has_the_counters_that_fit_one_pass(cells):
    p = cells[2]
    waves = [1000, 2000, 3000]
    assert p.counters["Wavefronts"].tolist() == waves
    assert p.counters["VALUInsts"].tolist() == [7] * 3
    assert p.counters["dram_read_bytes"].tolist() == [256 * each for each in waves]
    assert p.counters["dram_write_bytes"].isna().all()
    assert "does not fit the one pass" in p.counter_notes.set_index("counter")["reason"]["dram_write_bytes"]
    with pytest.raises(rcpnb.RcpnbError, match="one at a time"):
        p.what_if(host=0.5)


@pytest.mark.parametrize("variable", ["ROCPROFILER_METRICS_PATH", "STAND_IN_NEW_GPU"])
def test_an_sdk_without_definitions_for_the_gpu_still_traces(mock_rocm, variable, tmp_path):
    (p,) = session(tmp_path, mock_rocm | {"RCPNB_AMD_COUNTERS": "1", variable: str(tmp_path)}, {"counters": True})
    assert p.kernels["duration_ns"].count() == 4
    assert "no definitions of this GPU's counters" in p.info["warnings"][0]


def test_a_launched_program_on_rocm_6_with_the_older_roctx(mock_rocm):
    older = {"STAND_IN_SDK": "600", "ROCTX_LIBRARY": f"{mock_rocm['ROCM_PATH']}/libroctx64.so"}
    p = rcpnb.launch([sys.executable, "-S", PROGRAM], env=mock_rocm | older)
    check_work(p)
    assert p.calls.query("api == 'hip'")["name"].iloc[0] == "hipModuleLoad"


@pytest.mark.parametrize("variable", ["STAND_IN_SDK=20000", "LD_PRELOAD={}/libwsl.so"], ids=["unknown", "on WSL"])
def test_an_sdk_that_cannot_be_used_leaves_it_to_the_hsa_agent(mock_rocm, variable):
    name, value = variable.format(mock_rocm["ROCM_PATH"]).split("=")
    p = rcpnb.launch([sys.executable, "-S", PROGRAM], env=mock_rocm | {name: value})
    assert (p.info["exit_code"], set(p.calls["api"])) == (0, {"hsa"})
    assert "hsa_amd_memory_pool_allocate" in set(p.calls["name"])


def test_a_program_can_bring_its_own_tool(mock_rocm):
    code = """
import ctypes, os
ctypes.CDLL(os.environ["HIP_LIBRARY"])["__hipRegisterFatBinary"]()
sdk = ctypes.CDLL(os.environ["ROCM_PATH"] + "/librocprofiler-sdk.so")
assert sdk.rocprofiler_force_configure(ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: None)) == 0
"""
    assert rcpnb.launch([sys.executable, "-S", "-c", code], env=mock_rocm).info["exit_code"] == 0


def test_rcprof_records_at_the_level_that_its_files_hold(mock_rocm, monkeypatch, tmp_path):
    for name, value in mock_rocm.items():
        monkeypatch.setenv(name, value)
    assert rcprof.main(["-t", "-o", str(tmp_path / "hip.atp"), sys.executable, "-BS", str(PROGRAM)]) == 0
    assert "hsa_amd_memory_pool_allocate" in (tmp_path / "hip.atp").read_text()


def test_a_late_start(mock_rocm, tmp_path):
    p, counted = session(
        tmp_path, mock_rocm | {"STAND_IN_SDK": "10302"}, {}, {"counters": "Wavefronts"}, is_early=False
    )
    check_work(p)
    assert "RCPNB_AMD_COUNTERS=1" in counted.counter_notes["reason"].iloc[0]


@pytest.mark.parametrize(
    "variables",
    [{}, {"STAND_IN_SDK": "10302", "ROCPROFILER_QUEUE_INTERPOSITION": "0"}],
    ids=["an older SDK", "unseen queues"],
)
def test_a_cell_that_comes_too_late_is_told_what_to_do(mock_rocm, variables, tmp_path):
    (p,) = session(tmp_path, mock_rocm | variables, {}, is_early=False)
    assert not p.info["complete"]
    assert "`%load_ext rcpnb` before anything uses the GPU" in p.info["warnings"][0]


def true_durations(folder, count):
    """HIP's dispatches have three dimensions, which the stand-in driver logs as blits."""
    log = pd.read_csv(folder / "device.log", sep=" ", names=["kind", "start_ns", "end_ns"]).query("kind == 'blit'")
    return (log["end_ns"] - log["start_ns"]).tolist()[-count:]


@pytest.mark.download
def test_real_hip_without_the_sdk(real_hip, tmp_path):
    (p,) = session(tmp_path, real_hip, {})
    assert p.info["warnings"] == []
    assert p.kernels["name"].tolist() == [FILL] * 3 + ["hungry"]
    assert set(p.kernels["line"]) == {line_of("hipModuleLaunchKernel")}
    assert p.kernels["duration_ns"].tolist() == pytest.approx(true_durations(tmp_path, 4), rel=0.01)
    assert p.transfers[["direction", "bytes"]].values.tolist() == [["to_device", BYTES], ["to_host", BYTES]]


@pytest.mark.download
def test_real_hip_with_the_real_sdk(real_hip, tmp_path):
    """The file has the variables that put a process on a build of the SDK, as a JSON object."""
    variables = Path(os.environ.get("ROCPROFILER_TEST_VARIABLES") or pytest.skip("there is no build of the SDK"))
    environment = real_hip | json.loads(variables.read_text())
    (p,) = session(tmp_path, environment, {})
    check_work(p)
    assert p.kernels["duration_ns"].tolist() == pytest.approx(true_durations(tmp_path, 4), rel=0.01)
    check_work(rcpnb.launch([sys.executable, "-S", PROGRAM], env=environment))
