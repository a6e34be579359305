"""Python stacks, from the agent to the tables."""

import ctypes
import gc
import json
import runpy
import sys
from pathlib import Path
from types import CodeType

import pandas as pd
import pytest
from support.large import all_large
from support.native import PROGRAMS
from support.pythons import PYTHONS
from support.traces import stacks_of

import rcpnb
from rcpnb.core.model.stacks import Frame, Stacks

GAP = Frame(None, None, "(too deep)", False)


@pytest.mark.parametrize("python", PYTHONS)
def test_each_stack_is_what_python_says(python, tmp_path):
    script = PROGRAMS / "python_stacks.py"
    p = rcpnb.launch([python, script, tmp_path / "seen.json"])
    seen = json.loads((tmp_path / "seen.json").read_text())
    calls = p.calls[p.calls["name"] == "clGetPlatformInfo"].tail(len(seen))
    stacks = stacks_of(p, calls)

    assert len({case for case, _ in seen}) == 9
    for (case, frames), stack in zip(seen, stacks, strict=True):
        expected = [*frames[:128], [*GAP[:3]], *frames[-128:]] if case == "deep" else frames
        assert [list(frame[:3]) for frame in stack] == expected, case
        assert all(frame.user == (frame.file == str(script) or "模型" in str(frame.file)) for frame in stack)
    assert calls["stack"].nunique() == len(set(stacks)) < len(stacks)
    assert calls[["file", "line"]].drop_duplicates().to_numpy().tolist() == [seen[0][1][-1][:2]]
    assert p._trace.sources == {str(script): script.read_text()}


def library_function(text, **names):
    exec(compile(text, "/site-packages/library.py", "exec"), names)
    return names["run"]


def test_the_users_line_stays_in_a_stack_that_is_too_deep(bench):
    run = library_function("def run(depth, work):\n    return run(depth - 1, work) if depth else work()")
    with rcpnb.profile() as p:
        run(200, lambda: run(200, bench.queue.flush))
        line = sys._getframe().f_lineno - 1

    (stack,) = stacks_of(p, p.calls)
    assert (len(stack), stack[128], stack[130]) == (259, GAP, GAP)
    assert p.calls[["file", "line"]].to_numpy().tolist() == [[__file__, line]] == [list(stack[129][:2])]


def test_endless_new_stacks_are_cut_down_to_the_users_line(bench):
    text = "def run(bits, depth):\n if not depth: work()\n elif bits & 1: run(bits >> 1, depth - 1)\n"
    run = library_function(text + " else: run(bits >> 1, depth - 1)", work=bench.queue.flush)
    with rcpnb.profile() as p:
        for bits in range(16_000):
            run(bits, 220)

    assert 4_000_000 <= len(p.stacks) < 4_100_000
    (last,) = stacks_of(p, p.calls.tail(1))
    assert [frame.function for frame in last][::2] == ["(too many stacks)"] * 2
    assert p.calls["line"].tolist() == [last[1].line] * 16_000


def test_a_stack_has_no_frame_of_runpy_or_rcpnb(bench, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import rcpnb\n@rcpnb.marker('work')\ndef work():\n    bench.read()\nwork()\n")
    with rcpnb.profile() as p:
        runpy.run_path(str(script), {"bench": bench})

    (stack,) = stacks_of(p, p.transfers)
    own = stack[[frame.file for frame in stack].index(__file__) + 1 :]
    files = [Path(frame.file).name for frame in own if "contextlib" not in frame.file]
    assert files == ["script.py", "script.py", "opencl.py", "__init__.py"]
    assert [frame.user for frame in own[-2:]] == [True, False]


def test_the_interpreter_is_as_before_after_a_profile():
    destructor = ctypes.c_void_p.from_address(id(CodeType) + 48)
    before = destructor.value
    with rcpnb.profile():
        assert destructor.value != before
    assert destructor.value == before


def test_a_cells_stack_starts_at_the_cell(kernel):
    kernel.run(definition := "\n\ndef step():\n    bench.queue.flush()\n")
    cells = ["%%gpuprof p\n\nstep()", "%%gpuprof p\n%%time\nstep()", "%%gpuprof p\nimport asyncio\n"]
    cells[2] += "async def later():\n    step()\nawait asyncio.create_task(later())"
    for cell, lines in zip(cells, ([3], [2, 3], [4]), strict=True):
        assert kernel.run(cell).status == "ok"
        rows = "p.stacks[p.stacks['stack'] == p.calls['stack'][0]][['file', 'line', 'function']].values.tolist()"
        (*outer, (file, _, function)), sources = kernel.evaluate(rows), kernel.evaluate("p._trace.sources")

        assert [(sources[each].rstrip(), line) for each, line, _ in outer] == [(cell, line) for line in lines]
        assert (file, function) == (kernel.evaluate("p.calls['file'][0]"), "step")
        assert file.startswith("Cell In[")
        assert sources[file].strip() == definition.strip()


def record_two_stacks(bench):
    with rcpnb.profile() as p:
        for _ in range(40):
            bench.run("add", 1)
        bench.run("scale", 1).wait()
    return p


def test_chunks_saving_and_filtering_keep_each_rows_stack(bench, tmp_path):
    with all_large():
        p = record_two_stacks(bench)
        p.save(tmp_path / "p.rcpnb")
        part = rcpnb.load(tmp_path / "p.rcpnb", names=["scale"])

    stacks = stacks_of(p, p.kernels)
    assert len(set(stacks[:40])) == 1
    assert stacks_of(part, part.kernels) == stacks[40:] != stacks[:1]
    assert stacks[0] not in Stacks(part.stacks).frames(part.calls["stack"]).values()
    assert len(part.stacks) < len(p.stacks)
    lines = pd.DataFrame(Stacks(p.stacks).user_lines(p.calls["stack"]))
    assert lines.to_numpy().tolist() == p.calls[["file", "line"]].to_numpy().tolist()


def test_a_nested_profile_has_only_its_own_stacks(bench):
    gc.collect()  # or it may release an earlier test's objects in the profile
    with rcpnb.profile() as outer:
        bench.read()
        with rcpnb.profile() as inner:
            bench.queue.flush()

    assert stacks_of(inner, inner.calls) == stacks_of(outer, outer.calls.tail(1))
    assert "Bench.read" not in set(inner.stacks["function"])
    assert list(inner._trace.sources) == sorted(set(inner.stacks["file"][inner.stacks["user"]]))
