"""A Chrome trace gives the same tables, however it is divided while it is read."""

import json

import pandas as pd
import pytest
from support.profiler_files import event, load

import rcpnb
from rcpnb.core.file_io import text_file
from rcpnb.core.formats.chrome import events, rcpnb_extension, scanner
from rcpnb.core.model.tables import TABLES
from rcpnb.core.storage.lazy_trace import LazyTrace

LAYERS = 8
_INPUTS = {"Input Dims": [[2, 3], [3, 5]], "Input type": ["float", "float"]}


def training():
    """The backward pass is far from the forward pass, and kernels run long after their calls."""
    listed = [event("python_function", "train.py(1): main", 0, 2000), event("user_annotation", "epoch", 1, 1900)]
    for place in range(2 * LAYERS):
        layer, at, tid = min(place, 2 * LAYERS - 1 - place), 10 + 100 * place, 51 + place // LAYERS
        link = {"Sequence number": layer, "Fwd thread id": place // LAYERS}
        outer = "aten::mm" if tid == 51 else "autograd::engine::evaluate_function: MmBackward0"
        block = {"Addr": layer, "Bytes": 64 if tid == 51 else -64, "Device Type": 1, "Total Allocated": 64}
        listed += [
            event(
                "python_function", f"nn.Module: Linear_{layer}" if layer % 2 else f"train.py({layer + 2}): f", at, 90
            ),
            event("cpu_op", outer, at + 5, 60, tid=tid, **link, **_INPUTS),
            event("cpu_op", "aten::mm", at + 10, 40, tid=tid, **_INPUTS),
            event("cpu_instant_event", "[memory]", at + 15, 0, tid=tid, **block) | {"ph": "i"},
            event("cuda_runtime", "cudaLaunchKernel", at + 20, 5, tid=tid, correlation=place),
            event("kernel", 'g"é}, {"', at + 900, 50, correlation=place, device=0, stream=place // 6),
        ]
    lines = (json.dumps(each, ensure_ascii=False) for each in sorted(listed, key=lambda each: each["cat"]))
    return '{"traceEvents": [\n' + ",\n".join(lines) + '\n],\n"host_name": "' + "n" * 3000 + '"}'


@pytest.fixture
def small_pieces(monkeypatch):
    def use():
        monkeypatch.setattr(text_file, "_STEP", 100)
        monkeypatch.setattr(text_file, "_PIECE_BYTES", 100)
        monkeypatch.setattr(scanner, "STRETCH", 400)
        monkeypatch.setattr(scanner, "LOOKAHEAD", 1000)
        monkeypatch.setattr(events, "WINDOW_EVENTS", 25)
        monkeypatch.setattr(events, "_BATCH_EVENTS", 40)
        monkeypatch.setattr(rcpnb_extension, "_ROWS_AT_ONCE", 8)

    return use


def test_periods_give_the_same_tables(tmp_path, small_pieces):
    whole = load(tmp_path, training())
    small_pieces()

    parts = load(tmp_path, training())

    assert len(parts.samples) > len(whole.samples), "a sample is divided where a period ends"
    assert (
        parts.samples.groupby("stack")["duration_ns"].sum().equals(whole.samples.groupby("stack")["duration_ns"].sum())
    )
    for name in ("calls", "kernels", "markers", "operators", "allocations", "queues", "devices", "stacks"):
        pd.testing.assert_frame_equal(getattr(parts, name), getattr(whole, name), obj=name)
    assert parts.info == whole.info
    assert parts.kernels["line"].tolist()[LAYERS:] == parts.kernels["line"].tolist()[:LAYERS][::-1]
    assert parts.operators["phase"].value_counts().to_dict() == {"forward": 2 * LAYERS, "backward": 2 * LAYERS}
    assert parts.operators["flops"].sum() == 2 * LAYERS * 60


def assert_equal(parts, whole):
    assert isinstance(parts._trace, LazyTrace)
    for name in TABLES:
        pd.testing.assert_frame_equal(parts._trace.table(name), whole._trace.table(name), obj=name)
    assert parts.info == whole.info


@pytest.fixture(scope="module")
def own_json(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    load(folder, training()).save(folder / "saved.json")
    return (folder / "saved.json").read_text()


def edited(text):
    """As a script would: some events are gone, one has an impossible time, and all are in another order."""
    given = json.loads(text)
    kept = [each for each in given["traceEvents"] if each["ph"] != "X" or each["args"]["row"] % 5 != 1]
    next(each for each in kept if each.get("cat") == "kernel")["ts"] = 10**15
    return json.dumps(given | {"traceEvents": kept[::-1]}, indent=1, sort_keys=True)


@pytest.mark.parametrize("change", [str, edited])
def test_a_large_trace_of_our_own_gives_the_same_tables(own_json, change, tmp_path, small_pieces):
    whole = load(tmp_path, change(own_json))
    small_pieces()

    assert_equal(load(tmp_path, change(own_json)), whole)
    assert len(whole.allocations) == LAYERS
    assert len(whole.kernels) == (16 if change is str else 13)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"row":1,', '"row":0,', "two events are the same row"),
        ('"bytes":[64,', '"bytes":[-64,', "negative bytes"),
        ('"bytes":[64,', '"bytes":[64,64,', "is longer than"),
    ],
)
def test_a_large_trace_of_our_own_is_checked_at_once(own_json, old, new, message, tmp_path, small_pieces):
    small_pieces()

    with pytest.raises(rcpnb.RcpnbError, match=message):
        load(tmp_path, own_json.replace(old, new))


@pytest.mark.parametrize("has_calls", [True, False])
def test_the_intercept_layers_commands_stay_whole_across_periods(has_calls, tmp_path, small_pieces):
    listed = [{"ph": "M", "name": "clintercept_start_time"}]
    for each in range(20):
        at, common = 100 + 10 * each, {"ph": "X", "pid": 5, "dur": 2, "args": {"id": each}}
        listed += [common | {"tid": 51, "name": "clEnqueueNDRangeKernel( add )", "ts": at}] * has_calls
        for place, stage in enumerate(["Queued", "Submitted", "Execution"], 1):
            listed.append(
                common | {"tid": place + (1 + each // 15) / 10, "name": f"add ({stage})", "ts": at + 90 * place}
            )
    whole = load(tmp_path, json.dumps(listed))
    small_pieces()

    assert_equal(load(tmp_path, json.dumps(listed)), whole)
    assert whole.kernels["call"].dropna().tolist() == list(range(20 * has_calls))
    assert (whole.kernels["queued_ns"].count(), len(whole.queues)) == (20, 2)


def test_one_value_that_does_not_fit_in_memory_is_refused(tmp_path, small_pieces, monkeypatch):
    small_pieces()
    monkeypatch.setattr(scanner, "free_bytes", lambda: 1000)

    with pytest.raises(rcpnb.RcpnbError, match="more memory than is free"):
        load(tmp_path, training())


def test_damage_far_into_the_file_has_its_line(tmp_path, small_pieces):
    small_pieces()
    lines = training().split("\n")

    with pytest.raises(rcpnb.RcpnbError, match=r"line 61: this is not a trace event \(it has no 'ts'"):
        load(tmp_path, "\n".join([*lines[:60], lines[60].replace('"ts"', '"t"'), *lines[61:]]))
    p = load(tmp_path, "\n".join([*lines[:60], lines[60].replace("cuda", 'cu"da'), *lines[61:-5]]))

    assert "1 event of profile.txt could not be read, the first on line 61" in "".join(p.info["warnings"])
    assert "is truncated" in p.info["warnings"][-1]
    assert (len(p.calls), len(p.kernels)) == (2 * LAYERS - 1, 2 * LAYERS)
