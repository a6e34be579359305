"""Samples of Python's threads, garbage collections and imports, and the hooks behind them."""

import gc
import os
import re
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import _bootstrap, import_module

import pandas as pd
import pytest
from support.large import all_large
from support.launching import warnings_of
from support.native import PROGRAMS
from support.opencl import Bench
from support.pythons import PYTHONS

import rcpnb
from rcpnb.agents import python_hooks
from rcpnb.core.errors import OptionError

PROGRAM = PROGRAMS / "sampled.py"
COMMENTS = {
    number: match[1]
    for number, text in enumerate(PROGRAM.read_text().splitlines(), 1)
    if (match := re.search(r"  # (?:.*# )?(\w+)$", text))
}


def main_states(samples):
    """By line, the state in which it spent most time."""
    totals = samples.groupby(["line", "state"], observed=True)["duration_ns"].sum().sort_values()
    return dict(totals.index)


def this_line():
    return sys._getframe(1).f_lineno


@pytest.mark.parametrize("python", PYTHONS)
def test_each_line_of_a_program_has_its_state_and_events(python, capfd):
    p = rcpnb.launch([python, "-IS", "-Xdev", "-Werror", PROGRAM])

    assert (p.info["exit_code"], p.info["complete"], capfd.readouterr().err) == (0, True, "")
    events = p.host_events.dropna(subset="line")
    timed = {(row.line, row.kind, row.name) for row in events.itertuples()}
    lines = {word: line for line, word in COMMENTS.items()}
    assert timed >= {(lines["gc"], "gc", "generation 2"), (lines["import"], "import", "colorsys")}
    expected = {line: word for line, word in COMMENTS.items() if word not in ("gc", "import")}
    assert {line: state for line, state in main_states(p.samples).items() if line in expected} == expected
    assert p.samples["pid"].nunique() == 2
    for _, own in p.samples.groupby("tid"):
        assert (own["start_ns"] >= own["end_ns"].shift()).all()
    assert (p.samples["line"] == lines["file"]).sum() < 10  # of over a hundred samples


@pytest.mark.parametrize("python", PYTHONS)
def test_threads_and_code_that_come_and_go_break_nothing(python):
    p = rcpnb.launch([python, "-S", PROGRAM, "stress", "0.4"], sample_interval_s=0.0001)

    assert p.info["exit_code"] == 0
    made = p.stacks[p.stacks["function"].str.startswith("made_")]
    assert len(made) > 0
    assert (made["function"].astype(str) == made["file"].astype(str)).all()
    assert set(p.stacks.loc[p.stacks["depth"] == 0, "function"]) <= {"<module>", "Thread._bootstrap"}
    assert (p.samples["start_ns"] >= p.samples.groupby("tid")["end_ns"].shift()).all()
    assert p.info.get("torn_samples", 0) == p.samples["stack"].isna().sum() < len(p.samples) / 4


def test_a_system_that_refuses_gives_no_samples_or_no_states():
    process_vm_writev, close_range, unshare = "311", "436", "272"
    blind, stateless, older = (
        rcpnb.launch([sys.executable, "-S", PROGRAM, "refuse", *calls])
        for calls in ([process_vm_writev], [close_range, unshare], [close_range])
    )

    assert blind.info["exit_code"] == 0
    assert "<string>" not in set(blind.samples["file"])
    assert "no samples of Python's threads, because this system refuses process_vm_writev" in warnings_of(blind)
    longest = [each.samples.query("file == '<string>'").nlargest(1, "duration_ns") for each in (stateless, older)]
    assert [each["state"].astype("string").item() for each in longest] == [pd.NA, "sleeping"]


def test_a_launched_program_has_its_own_path_and_imports_nothing_more(capfd):
    command = [sys.executable, "-Sc", "import sys; print(*sys.path, *sys.modules)"]
    alone = subprocess.run(command, capture_output=True, text=True).stdout.split()

    rcpnb.launch(command)

    assert set(capfd.readouterr().out.split()) ^ set(alone) == {"_rcpnb_hooks", "_rcpnb_hooks.recorder", "atexit", "gc"}


@pytest.fixture(scope="module")
def block(context, program):
    bench, done, lines = Bench(context, program), threading.Event(), {}
    (waiter := threading.Thread(target=lambda: done.wait())).start()
    with ThreadPoolExecutor(1) as idle_pool:
        idle_pool.submit(int).result()
        with rcpnb.profile() as outer:
            _, lines["call"] = bench.run("spin", 1_000_000).wait(), this_line()
            rcpnb.pause()
            time.sleep(0.01)
            _, _, lines["paused"] = time.sleep(0.05), gc.collect(0), this_line()
            time.sleep(0.01)
            rcpnb.resume()
            time.sleep(0.02)
            with rcpnb.profile() as inner:
                _, _, lines["inner"] = time.sleep(0.15), gc.collect(0), this_line()
    done.set()
    waiter.join()
    return outer, inner, lines, waiter.native_id


def test_a_block_has_its_calls_and_threads_but_no_pause_or_idle_pool(block):
    p, _, lines, waiter = block

    states = main_states(p.samples)
    assert (states[lines["call"]], states[lines["inner"]]) == ("api_call", "sleeping")
    assert lines["paused"] not in {*states, *p.host_events["line"]}
    assert set(p.samples.query("state == 'lock'")["tid"]) - {os.getpid()} == {waiter}
    first, last = p.info["start_ns"], p.info["start_ns"] + p.info["wall_ns"]
    assert first <= p.samples["start_ns"].min() < p.samples["end_ns"].max() <= last


def test_a_nested_profile_has_its_part_of_a_longer_wait(block):
    _, p, lines, waiter = block

    assert p.samples[p.samples["tid"] == waiter]["start_ns"].min() == p.info["start_ns"]
    assert lines["call"] not in set(p.samples["line"])
    assert "generation 0" in set(p.host_events[p.host_events["line"] == lines["inner"]]["name"])


@pytest.mark.parametrize("suffix", [".rcpnb", ".json"])
def test_they_are_saved_and_read_back(block, tmp_path, suffix):
    block[0].save(tmp_path / f"p{suffix}")

    loaded = rcpnb.load(tmp_path / f"p{suffix}")

    for table in ("samples", "host_events", "stacks"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(block[0], table))


def test_a_large_recording_keeps_them_on_disk():
    with all_large(20), rcpnb.profile() as p:
        for _ in range(50):
            gc.collect(0)
        time.sleep(0.05)

    assert len(list(p._trace.chunks("host_events", []))) > 1
    assert len(p.host_events) >= 50
    assert "sleeping" in set(p.samples["state"])


def test_sampling_can_be_off_and_nothing_stays():
    def hooks():
        return os.fork, _bootstrap._find_and_load_unlocked, list(gc.callbacks)

    def has_sampler():
        return "rcpnb-sampler" in subprocess.getoutput(f"cat /proc/{os.getpid()}/task/*/comm")

    before = hooks()
    with rcpnb.profile(sample_interval_s=0) as off:
        time.sleep(0.02)
    with rcpnb.profile():
        time.sleep(0.02)
        assert has_sampler()

    assert (len(off.samples), hooks(), has_sampler()) == (0, before, False)
    for wrong in (-1, 1e-6, 100, True, None, float("nan")):
        with pytest.raises(OptionError, match=r"sample_interval_s must be from 0\.0001 to 60 seconds, or 0"):
            rcpnb.profile(sample_interval_s=wrong)


def test_a_failing_import_is_timed_and_has_the_same_traceback(tmp_path, monkeypatch):
    (tmp_path / "fails_at_import.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)

    def failure():
        with pytest.raises(ZeroDivisionError) as caught:
            import fails_at_import  # noqa: F401
        return traceback.format_tb(caught.tb)

    with rcpnb.profile() as p:
        during = failure()

    assert during == failure()
    assert "fails_at_import" in set(p.host_events["name"])


def test_hooks_attach_to_libraries_that_come_before_or_during_a_profile(tmp_path, monkeypatch):
    (tmp_path / "early_library.py").write_text("def build(): return 1")
    (tmp_path / "late_library.py").write_text("def build(): return 2")
    (tmp_path / "for_test.py").write_text(
        "from time import monotonic_ns as now\nfrom . import recorder\nfrom .patching import patched\n"
        "def hook(library):\n"
        "    def wrap(build):\n"
        "        return lambda: (recorder.add_host_event('compile', library.__name__, now(), now() + 1), build())[1]\n"
        "    with patched(library, 'build', wrap): yield\n"
        "def broken(library): yield library.missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(python_hooks, "__path__", [*python_hooks.__path__, str(tmp_path)])
    hooks = [("early_library", "for_test:hook"), ("late_library", "for_test:broken"), ("late_library", "for_test:hook")]
    monkeypatch.setattr(python_hooks, "HOOKS", hooks)
    early = import_module("early_library")

    with rcpnb.profile() as p:
        late = import_module("late_library")
        assert (early.build(), late.build()) == (1, 2)

    assert p.host_events.query("kind == 'compile'")["name"].tolist() == ["early_library", "late_library"]
    assert (early.build.__name__, late.build.__name__) == ("build", "build")
    assert re.search(r"could not follow late_library.*AttributeError", warnings_of(p))


def test_a_cell_with_no_gpu_call_has_samples_of_its_own_thread_only(kernel):
    kernel.run("%%gpuprof p\nimport time\nprint(1, flush=True)\ntime.sleep(0.3)")

    assert kernel.evaluate("(p.samples['tid'] == p.samples['pid']).all().item()")
    longest = "p.samples.nlargest(1, 'duration_ns')[['line', 'state', 'file']].to_numpy().tolist()"
    assert kernel.evaluate(longest) == [[4, "sleeping", kernel.evaluate("p.info['cell']")]]


def test_the_waits_of_idle_worker_processes_are_not_host_time(tmp_path):
    (script := tmp_path / "pool.py").write_text(
        "import multiprocessing as mp, time\nwith mp.get_context('fork').Pool(3):\n    time.sleep(0.5)\n"
    )
    p = rcpnb.launch([sys.executable, script])

    assert p.samples["pid"].nunique() == 4
    own = p.samples[p.samples["pid"] == p.samples["pid"].iloc[0]]
    most = own["duration_ns"].sum() + p.samples.query("state == 'running'")["duration_ns"].sum()
    assert 0 < p.source_view().lines["host_ns"].sum() <= most < p.samples["duration_ns"].sum()


def test_a_profile_on_another_thread_counts_its_waits_and_not_the_main_threads():
    def work():
        with rcpnb.profile() as p:
            _, line = time.sleep(0.2), this_line()
        return p, line

    with ThreadPoolExecutor(1) as pool:
        p, line = pool.submit(work).result()

    assert f"line {line}, sleeping." in repr(p).splitlines()[0]


def test_stacks_have_no_frames_of_the_import_system(tmp_path, monkeypatch):
    (tmp_path / "imports_another.py").write_text("import is_imported")
    (tmp_path / "is_imported.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)

    with rcpnb.profile() as p:
        import imports_another  # noqa: F401

    frames = p.host_events.query("name == 'is_imported'")[["stack"]].merge(p.stacks)
    assert frames["file"].tolist()[-2:] == [__file__, str(tmp_path / "imports_another.py")]


def test_a_template_and_a_guard_leave_no_secret(tmp_path):
    (template := tmp_path / "settings.yaml").write_text("password: hunter2\nport: {{ port() }}")
    token = "hf_" + "Ab1" * 10

    with rcpnb.profile() as p:
        exec(compile("gc.collect(0)", str(template), "exec"))  # as Jinja does
        now = time.monotonic_ns()
        python_hooks.recorder.add_host_event("compile", "f", now, now + 1, "torch.compile", "", f"name == '{token}'")

    assert str(template) in set(p.stacks["file"]) - set(p._trace.sources)
    assert p.host_events["reason"].dropna().tolist() == ["name == '***'"]


def test_code_that_a_library_generates_is_not_the_users_on_the_librarys_thread(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import gc, threading\nthreading.Thread(target=exec, args=['gc.collect(0)', {'gc': gc}]).start()\n"
    )
    p = rcpnb.launch([sys.executable, "-S", script])

    assert set(p.stacks[p.stacks["file"] == "<string>"]["user"]) == {False}
