"""The priced rules on CUDA and HSA traces with a made-up clock."""

import pandas as pd
import pytest
from support.samples import samples
from support.simulated import US, Simulated, rounds

import rcpnb
from rcpnb.core.analysis.dependencies import graph
from rcpnb.core.analysis.rules.engine.advice import Fix
from rcpnb.core.findings import compute_findings
from rcpnb.core.findings.ranking import grouped
from rcpnb.core.model import tables
from rcpnb.core.model.excluded_time import exclude_time
from rcpnb.core.model.trace import Trace
from rcpnb.core.rcprof.summary_pages import summary_pages
from rcpnb.core.util.kernel_names import numbered

MIB = 1 << 20
TORCH_KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>>(int)"


def said(found):
    return [[row.rule, row.line, row.count, row.cost_ns, row.estimated] for row in found.itertuples()]


def saving(program, mended):
    return program.trace().info.wall_ns - mended.trace().info.wall_ns


def item(program, name="work"):
    return program.launch(name=name).copy("to_host", 4, line=2).host(30)


@pytest.mark.parametrize("api", ["cuda", "hsa"])
def test_a_wait_costs_the_idle_time_that_follows_it(api):
    found = rounds(21, lambda p: p.launch().wait(line=2).host(30), api=api).findings()
    assert said(found) == [["WaitAfterLaunch", 2, 20, 20 * (5 + 30 + 5) * US, True]]


def test_a_wait_costs_no_more_than_it_held_the_host():
    found = rounds(21, lambda p: p.launch().wait(line=2).host(1000)).findings()
    assert found["cost_ns"].tolist() == [20 * 105 * US]


@pytest.mark.parametrize("api", ["cuda", "hsa"])
def test_a_small_fetch_and_its_wait_are_one_finding(api):
    program, mended = rounds(21, item, api=api), item(rounds(20, lambda p: p.launch().host(30), api=api))
    assert said(program.findings()) == [["HiddenSync", 2, 20, saving(program, mended), True]]


def test_a_fetch_is_not_charged_for_the_wait_that_the_next_line_has_anyway():
    def solver(fetches):
        def step(program):
            (item(program) if fetches else program.launch().host(30)).copy("to_host", MIB, 100, line=3).host(500)

        return step

    program, mended = rounds(21, solver(True)), rounds(20, solver(False))
    solver(True)(mended)
    assert said(program.findings()) == [["HiddenSync", 2, 20, saving(program, mended), True]]
    assert saving(program, mended) < 20 * 50 * US


def test_two_fetches_in_a_row_are_priced_together():
    def twice(program):
        return program.launch().copy("to_host", 4, line=2).copy("to_host", 4, line=3).host(30)

    program, mended = rounds(21, twice), twice(rounds(20, lambda p: p.launch().host(30)))
    assert said(program.findings()) == [["HiddenSync", 2, 20, saving(program, mended), True]]


@pytest.mark.parametrize(("launches", "words"), [(1, "after each launch:"), (10, "after every 10 launches:")])
def test_a_wait_says_how_many_launches_it_follows(launches, words):
    program = Simulated()
    for step in range(1, 20 * launches + 1):
        program.launch(20)
        if step % launches == 0:
            program.wait(line=2).host(30)
    (message,) = program.findings()["message"]
    assert words in message


def test_one_loop_gets_one_finding_for_its_lines_and_its_thread_without_lines():
    program = Simulated()
    for line in [1, 2, None] * 3:
        for _ in range(150 if line == 2 else 100):
            program.launch(2, line=line).host(5)
    trace = program.wait().host(5).trace()
    trace.calls["tid"] = trace.calls["line"].isna().astype("Int32")
    found = compute_findings(trace)
    assert found[["rule", "line", "count"]].to_numpy().tolist() == [["TinyLaunches", 2, 1049]]
    assert found["message"][0].endswith("also on line 1 and another thread)")


def test_a_kernel_off_the_critical_path_draws_no_advice():
    assert rounds(5, lambda p: p.launch(1000, block=8).host(2000)).findings().empty


def test_a_run_too_large_to_replay_keeps_the_idle_time_as_its_price(monkeypatch):
    monkeypatch.setattr(graph, "QUICK_ROWS", 10)
    assert said(rounds(21, item).findings()) == [["HiddenSync", 2, 20, 20 * 40 * US, True]]


def test_a_copy_on_the_device_does_not_hide_the_fetch_after_it():
    program = rounds(21, lambda p: p.launch().copy("on_device", 4, waits=False).copy("to_host", 4, line=2).host(30))
    assert program.findings()[["rule", "line"]].to_numpy().tolist() == [["HiddenSync", 2]]


@pytest.mark.parametrize(
    ("source", "kernel", "words"),
    [
        ("import torch", "work", "x.detach()"),
        ("x = cp.ones(3)", "work", "float(x)"),
        ("step(model)", TORCH_KERNEL, "x.detach()"),
        ("import cupy, torch", "cupy_sum", "float(x)"),
        ("", "work", "Keep the values on the device and"),
    ],
)
def test_the_fix_is_in_the_terms_of_the_library(source, kernel, words):
    (message,) = rounds(20, lambda p: item(p, kernel), source=source).findings()["message"]
    assert words in message


def test_a_fix_for_an_unknown_library_is_refused():
    with pytest.raises(ValueError, match="torch is neither an API nor a library"):
        Fix("Do less.", torch="Do less in PyTorch.")


def test_tiny_launches_cost_the_gaps_between_them():
    found = rounds(301, lambda p: p.launch(2, TORCH_KERNEL).host(5)).findings()
    assert said(found) == [["TinyLaunches", 1, 300, pytest.approx(300 * 8 * US, rel=0.01), True]]
    assert ": vectorized_elementwise_kernel ends before" in found["message"][0]


def test_a_load_is_priced_with_the_compiler_that_ran_before_it():
    program = Simulated().launch(name="other")
    for _ in range(5):
        program.host(100).host(20_000).call("cuModuleLoadData", 500, line=2).launch(line=2)
    assert said(program.findings()) == [["RebuildInLoop", 2, 5, pytest.approx(4 * 20_500 * US, rel=0.01), True]]


@pytest.mark.parametrize(("name", "rules"), [("bump", ["RebuildInLoop"]), ("cupy_add", [])])
def test_each_rebuild_may_give_other_code_unless_the_kernel_is_a_librarys(name, rules):
    program = Simulated().launch(name="other")
    for number in range(1, 10):
        program.host(20_000).call("cuModuleLoadData", 500, line=2).launch(line=2, name=numbered(name, number))
    assert program.findings()["rule"].tolist() == rules


def test_an_allocation_is_priced_with_its_free_but_for_the_first():
    found = rounds(10, lambda p: p.call("cudaMalloc", 200, 2).launch(1).host(1).call("cudaFree", 100, 3)).findings()
    assert said(found) == [["AllocationInLoop", 2, 10, 9 * 300 * US, True]]


@pytest.mark.parametrize(("lines", "expected"), [([2], []), ([2, 3, 4], [["AllocationInLoop", 120]])])
def test_the_lines_of_one_loop_count_together(lines, expected):
    def step(program):
        for line in lines:
            program.call("cudaMalloc", 20, line).launch(1, line=line).host(1).call("cudaFree", 10, line)
        program.host(1000)

    found = rounds(40, step).findings()
    assert found[["rule", "count"]].to_numpy().tolist() == expected
    assert all(message.endswith("(also on lines 3, 4)") for message in found["message"])


def test_pageable_copies_are_priced_at_half_their_time():
    found = rounds(5, lambda p: p.copy("to_device", 8 * MIB, 990, 2, "pageable").launch().host(100)).findings()
    assert said(found) == [["PageableCopy", 2, 5, pytest.approx(5 * 500 * US, rel=0.01), True]]


def test_without_addresses_nothing_is_called_unchanged():
    def echo(program):
        program.copy("to_device", MIB, 100).copy("to_host", MIB, 100, line=2).launch()

    found = rounds(5, echo).findings()
    assert found["rule"].tolist() == ["RoundTrip"]
    assert "unchanged" not in found["message"][0]
    assert rounds(1, echo).findings().empty
    assert rounds(5, echo).findings(paused=True).empty


@pytest.mark.parametrize(("api", "block", "idle"), [("cuda", 8, 0.75), ("hsa", 16, 0.5), ("cuda", 48, 0.25)])
def test_a_group_size_costs_its_idle_lanes(api, block, idle):
    found = rounds(2, lambda p: p.launch(1000, block=block), api=api).findings()
    assert said(found) == [["PoorWorkGroupSize", 1, 2, idle * 2000 * US, True]]


def test_spills_have_no_price_and_come_last():
    trace = rounds(20, item).launch(1000, "crowded", 5).launch(1000, TORCH_KERNEL).launch(1000, "sine").trace()
    trace.occupancy = tables.conform("occupancy", {"private_memory_bytes": [0] * 20 + [512, 512, 32]})
    found = rcpnb.Profile(trace).findings
    assert found[["rule", "line"]].to_numpy().tolist() == [["HiddenSync", 2], ["Spills", 5]]
    assert found["cost_ns"][1] is pd.NA


def moving_a_model(program):
    for _ in range(50):
        program.call("cudaMalloc", 300).copy("to_device", 4 * MIB, 500, memory="pageable")
        program.copy("to_device", 1024, memory="pageable").copy("to_device", 1024, memory="pageable").host(5)
    return program.launch()


def loading_kernels_as_they_are_first_used(program):
    for number in range(30):
        program.call("cuLibraryLoadData", 2000).call("cudaMalloc", 300).launch(name=f"kernel{number}")
    return program


def tuning(program):
    for _ in range(10):
        program.host(50_000).call("cuModuleLoadData", 500)
        for _ in range(3):
            program.launch(20).wait().call("cudaEventElapsedTime")
    return program


SOUND = {
    "a model is moved": moving_a_model(Simulated()),
    "kernels load lazily and a pool fills": loading_kernels_as_they_are_first_used(Simulated()),
    "a tuner times its variants": tuning(Simulated()),
    "a result is fetched after long kernels": rounds(50, lambda p: p.launch(5000).copy("to_host", 4).host(30)),
    "a small result is fetched without waiting": rounds(50, lambda p: p.launch().copy("to_host", 4, waits=False)),
    "tiny launches hide behind long ones": rounds(500, lambda p: p.launch(100).launch(2, line=2)),
    "the host has work of its own": rounds(500, lambda p: p.launch(2).host(1000)),
    "a graph is replayed": rounds(500, lambda p: p.launch(2, function="cudaGraphLaunch").host(5)),
    "memory comes from a pool": rounds(50, lambda p: p.call("cudaMallocAsync", 50).launch(1).call("cudaFreeAsync")),
    "batches stream": rounds(20, lambda p: p.copy("to_device", MIB, 50).launch().copy("to_host", MIB, 50)),
    "one wait stalls": rounds(20, lambda p: p.launch(2000).wait()).launch(9000).wait().host(9000).launch(),
    "the wave may be as small as the group": rounds(2, lambda p: p.launch(1000, block=32), api="hsa"),
    "a library chose the block": rounds(2, lambda p: p.launch(1000, TORCH_KERNEL, block=8)),
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_programs_draw_nothing(case):
    assert SOUND[case].findings()["message"].tolist() == []


def test_traces_of_torch_profiler_draw_nothing():
    found = [rcpnb.load(path).findings["message"].tolist() for path in samples().glob("torch-trace/*.json")]
    assert found == [[]] * 4


def test_nothing_is_priced_where_the_device_cannot_be_seen():
    program = rounds(20, item)
    assert program.findings(excluded_apis=["cudaMemsetAsync"]).empty
    untimed, held = program.trace(), program.trace()
    untimed.kernels.loc[:, ["start_ns", "end_ns", "duration_ns"]] = pd.NA
    exclude_time(held, "profiler", [(0, program.now)])
    assert compute_findings(untimed).empty
    assert compute_findings(held).empty


def test_each_process_is_judged_by_its_own_device():
    programs = [rounds(21, item), rounds(21, lambda p: p.launch(500), pid=2), rounds(21, item, pid=3)]
    whole = Simulated()
    for program in programs:
        for table in ("kernels", "transfers"):
            getattr(whole, table).extend(
                row | {"call": row["call"] + len(whole.calls)} for row in getattr(program, table)
            )
        whole.calls += program.calls
        whole.now = max(whole.now, program.now)
    assert said(grouped(whole.findings())) == [["HiddenSync", 2, 40, 40 * 42 * US, True]]


def test_the_summary_pages_keep_to_rcprofs_rules():
    trace = rounds(20, item, api="hsa").trace()
    assert len(rcpnb.Profile(trace).findings) == 1
    assert not any("BestPractices" in name for name in summary_pages(trace))


def test_calls_alone_draw_nothing():
    assert compute_findings(Trace(calls=rounds(20, lambda p: item(p).call("cuModuleLoadData")).trace().calls)).empty
