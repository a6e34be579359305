"""What the helper wrote, as a trace's counters, notes, captures and kernel code."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcpnb.agents.counters.default_roofline import WHICH_LAUNCHES
from rcpnb.agents.counters.dispatch_result import CODE_FOLDER, RESULTS_FILE, RESULTS_SIZE_FILE
from rcpnb.agents.counters.line_tables import add_lines
from rcpnb.agents.options import Options
from rcpnb.core.decoding.lost_files import KEEP_FILES
from rcpnb.core.errors import suggestion
from rcpnb.core.model.capture import add_captures
from rcpnb.core.model.counter_catalogue import meaning
from rcpnb.core.model.excluded_time import exclude_time
from rcpnb.core.model.kernel_code import add_kernel_code
from rcpnb.core.model.tables import FLOAT, INT, SIZES, TEXT, conform
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import without_trials
from rcpnb.core.util import units
from rcpnb.core.util.intervals import joined, length_ns
from rcpnb.core.util.kernel_names import matches, unnumbered

Entry = dict[str, Any]
_NOTE = ["counter", "kernel", "source", "simulated", "unit", "reason", "description"]


def add_results(trace: Trace, folder: Path, options: Options, failure: str | None) -> None:
    """``failure`` says what became of a helper that did not last."""
    entries: dict[str, list[Any]] = defaultdict(list)
    lines, is_whole = _read_results(folder)
    for line in lines:
        for kind, entry in json.loads(line).items():
            entries[kind].append(entry)
    dispatches = _by_row(trace, entries["dispatch"])
    labels = {(unnumbered(label), identity): label for label, identity in trace.info.kernel_identities.items()}
    code = {labels.get((each["name"], each["identity"]), each["name"]): each["forms"] for each in entries["code"]}
    add_kernel_code(trace, {(name, kind): text.encode() for name in code for kind, text in code[name].items() if text})
    captures = {
        row: {part.name: part.read_bytes() for part in (folder / dispatch["capture"]).glob("*")}
        for row, dispatch in dispatches.items()
        if dispatch["capture"]
    }
    add_captures(trace, captures)
    if options.kernel_lines:
        add_lines(trace, _by_row(trace, entries["lines"]), folder / CODE_FOLDER, options)
    is_whole &= all(captures.values())
    if not is_whole:
        trace.warn(
            "lost_records",
            "Working files were deleted or truncated during the run, so some counters or captured launches are lost. "
            f"{KEEP_FILES}",
            incomplete=True,
        )
    _exclude_held_time(trace, folder, list(dispatches.values()))
    for text in entries["warning"]:
        trace.warn("kernel_code_missing", text)
    for text in entries["counter_warning"]:
        trace.warn("counters_missing", text)
    for row, dispatch in dispatches.items():
        for obstacle in dispatch.get("capture_obstacles", ()):
            _warn_not_captured(trace, trace.kernels["name"][row], obstacle)
    _warn_of_unmatched(trace, options)
    _warn_of_graphs(trace, options, list(dispatches))
    if trace.row_count("kernels") and without_trials(trace.kernels).empty:
        trace.warn("counters_missing", "Trials are not measured. Launch the best configuration yourself to measure it.")
    lost = f"Not measured: the process that reads counters {failure}." if failure else None
    if failure:
        trace.warn(
            "counters_missing",
            f"The process that reads counters {failure}. From then on, kernels ran once and were timed but not "
            "measured or captured. Try other counters; `rcpnb doctor` shows which sources work.",
            incomplete=True,
        )
    if options.counter_groups():
        trace.info.single_pass = options.replay == "none"
        trace.info.kernels_profiled = None if options.kernels is None else options.kernel_patterns()
        trace.info.max_kernels = None if options.max_kernels is None else int(options.max_kernels)
        measured = {row: dispatch for row, dispatch in dispatches.items() if dispatch["plan"] is not None}
        _add_counters(trace, options, [each["counters"] for each in entries["columns"]], measured, lost)


def _exclude_held_time(trace: Trace, folder: Path, dispatches: list[Entry]) -> None:
    """The agent's own times include the wait for the helper. The helper's cover a program that died while held."""
    helpers = [(each["started_ns"], each["started_ns"] + each["spent_ns"]) for each in dispatches]
    agents = (np.fromfile(file, ("<i8", 2)) for file in folder.glob("held-*"))
    spans = np.concatenate([np.array(helpers, np.int64).reshape(-1, 2), *agents]).clip(trace.info.origin_ns)
    spans = spans[spans[:, 0] < spans[:, 1]]
    held = joined([(spans[:, 0], spans[:, 1])])
    trace.info.counter_overhead_ns = length_ns(held)
    exclude_time(trace, "profiler", np.column_stack(held))


def _read_results(folder: Path) -> tuple[list[bytes], bool]:
    """The lines, and whether they are all that the helper wrote."""
    sizes, results = folder / RESULTS_SIZE_FILE, folder / RESULTS_FILE
    written = max(map(int, sizes.read_bytes().split()), default=0) if sizes.exists() else 0
    if not results.exists():
        return [], False
    content = results.read_bytes()
    # What follows the last line break is nothing, or cut short.
    return content.split(b"\n")[:-1], len(content) >= written


def _by_row(trace: Trace, dispatches: list[Entry]) -> dict[int, Entry]:
    """A later entry for a dispatch replaces an earlier one."""
    kernels = trace.kernels
    called = trace.calls["start_ns"].array.take(kernels["call"].to_numpy("int64", na_value=-1), allow_fill=True)
    latest = {(each["tid"], each["call_start_ns"]): each for each in dispatches if not each.get("node")}
    found = _by_node(kernels, called, [each for each in dispatches if each.get("node")])
    if not latest or kernels.empty:
        return found
    places = pd.MultiIndex.from_tuples(list(latest)).get_indexer(pd.MultiIndex.from_arrays([kernels["tid"], called]))
    listed = list(latest.values())
    return found | {int(row): listed[places[row]] for row in (places >= 0).nonzero()[0]}


def _by_node(kernels: pd.DataFrame, called: Any, dispatches: list[Entry]) -> dict[int, Entry]:
    """The kernels of a graph share their call. Their rows are in the order in which they started."""
    if not dispatches:
        return {}
    nodes = {(each["tid"], each["call_start_ns"], *each["node"]): each for each in dispatches}
    rows = kernels[["tid"]].assign(called=called, name=kernels["name"].map(unnumbered)).join(kernels[SIZES])
    rows = rows[rows["called"].isin({key[1] for key in nodes})].dropna()
    rows = rows.assign(earlier=rows.groupby(list(rows), observed=True).cumcount())
    return {row: nodes[key] for row, key in zip(rows.index, rows.itertuples(False, None), strict=True) if key in nodes}


def _warn_not_captured(trace: Trace, name: str, obstacle: str) -> None:
    trace.warn("not_captured", f"{name} was not captured: {obstacle}.", subject=name)


def _warn_of_unmatched(trace: Trace, options: Options) -> None:
    names = list(trace.kernels["name"].cat.categories)
    patterns = [*options.kernel_patterns(), *options.capture_patterns()] if names else []
    unmatched = [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in names)]
    for pattern in unmatched[:3]:
        text = f"No launched kernel is named {pattern!r}. {suggestion(pattern, names)}"
        trace.warn("no_such_kernel", text, subject=pattern)


def _warn_of_graphs(trace: Trace, options: Options, measured: list[int]) -> None:
    kernels, calls = trace.kernels, trace.calls
    graph_calls = calls.index[calls["name"].isin(["cudaGraphLaunch", "cuGraphLaunch"])]
    in_graph = kernels["call"].isin(graph_calls)
    names = kernels["name"][chosen_rows(kernels, options)]
    unmeasured = in_graph[names.index] & ~names.isin(kernels["name"][measured][in_graph[measured]])
    if options.counter_groups() and (count := int(unmeasured.sum())):
        trace.warn(
            "counters_missing",
            f"No counters were read for {units.counted(count, 'kernel')} inside CUDA graphs. rcpnb measures the first "
            "launch of a graph that was captured during the profile, with replay='kernel'. Capture the graph during "
            "the profile, or run that code once without it.",
        )
    always = in_graph.groupby(kernels["name"], observed=True).all()
    for name in map(str, always.index[always]):
        if matches(name, options.capture_patterns()):
            _warn_not_captured(trace, name, "it ran inside a CUDA graph. Run it once without")


def _add_counters(
    trace: Trace, options: Options, plans: list[list[Entry]], measured: dict[int, Entry], lost: str | None
) -> None:
    asked = [_unplanned(name) for group in options.counter_groups() for name in group]
    if lost:
        unmeasured: Entry = {"plan": None, "passes": 0, "values": {}, "reasons": {}}
        measured = dict.fromkeys(chosen_rows(trace.kernels, options), unmeasured) | measured
    rows = sorted(measured)
    columns = {counter["name"]: counter for plan in [asked, *plans] for counter in plan}
    given = {each["name"] for plan in plans for each in plan if each["source"] and not each["runs_later"]}
    wanted = options.named_counters() | given
    columns = {name: counter for name, counter in columns.items() if name in wanted}
    # Where devices differ, each dispatch says for itself where its values came from.
    uniform = all(plan == plans[0] for plan in plans)
    of_all = {name: WHICH_LAUNCHES if each["is_extra"] else each["unavailable"] for name, each in columns.items()}
    notes = [_note(counter, None, of_all[name]) for name, counter in columns.items() if uniform]
    why_missing: dict[str, dict[int, str]] = defaultdict(dict)
    for row in rows:
        dispatch = measured[row]
        planned = {} if dispatch["plan"] is None else {each["name"]: each for each in plans[dispatch["plan"]]}
        for name, general in columns.items():
            counter = planned.get(name, general if uniform else _unplanned(name))
            if counter["runs_later"]:
                continue
            reason = dispatch["reasons"].get(name) or (None if uniform else counter["unavailable"])
            if counter["is_extra"]:  # nobody asked for it, so a missing value needs no warning
                reason = reason or (None if uniform or name in dispatch["values"] else WHICH_LAUNCHES)
                notes += [_note(counter, row, reason)] * bool(reason or not uniform)
                continue
            if not reason and name not in dispatch["values"] and not counter["unavailable"]:
                reason = lost or "It is not in the default set of this dispatch's device."
            if name not in dispatch["values"]:
                why_missing[name][row] = reason or counter["unavailable"]
            if reason or not uniform:
                notes.append(_note(counter, row, reason))
    table = {name: _column([measured[row]["values"].get(name) for row in rows]) for name in columns}
    head = {"name": trace.kernels["name"].array[rows], "passes": [measured[row]["passes"] for row in rows]}
    trace.counters = conform("counters", pd.DataFrame(head | table, index=pd.Index(rows, dtype="int64")))
    frame = pd.DataFrame(notes, columns=_NOTE, dtype=object).astype({"description": TEXT})
    trace.counter_notes = conform("counter_notes", frame)
    if missing := [name for name in columns if name in why_missing]:
        count = len({row for each in why_missing.values() for row in each})
        trace.warn(
            "counters_missing",
            missing_values(missing, count, next(iter(why_missing[missing[0]].values()))),
            subject=", ".join(missing),
        )


def chosen_rows(kernels: pd.DataFrame, options: Options) -> "pd.Index[int]":
    names = without_trials(kernels)["name"]
    chosen = names.isin([name for name in names.cat.categories if matches(name, options.kernel_patterns())])
    return names.index[chosen][: options.max_kernels]


def missing_values(names: list[str], kernels: int, reason: str) -> str:
    shown = ", ".join(names[:4]) + ", ..." * (len(names) > 4)
    return f"No value of {shown} for {units.counted(kernels, 'kernel')}. {reason} See counter_notes."


def _unplanned(name: str) -> Entry:
    known = meaning(name)
    return dict.fromkeys(["source", "simulated", "description", "unavailable", "runs_later", "is_extra"]) | {
        "name": name,
        "unit": known and known.unit,
    }


def _note(counter: Entry, row: int | None, reason: str | None) -> list[Any]:
    description = counter["description"] or None if row is None else None
    return [counter["name"], row, counter["source"], counter["simulated"], counter["unit"] or None, reason, description]


def _column(values: list[int | float | None]) -> Any:
    return pd.array(values, dtype=FLOAT if any(isinstance(value, float) for value in values) else INT)  # type: ignore[call-overload]
