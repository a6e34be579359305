"""Divides a trace of torch.profiler into periods that can be read one after another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcpnb.core.formats.chrome.events import Events, in_order, launch_times, whole_numbers
from rcpnb.core.formats.chrome.torch_arguments import MEMORY_EVENTS, memory_devices, number
from rcpnb.core.formats.torch_operators import ANNOTATIONS
from rcpnb.core.model.columns import row_numbers
from rcpnb.core.model.excluded_time import NEVER

#: By category. All others are markers.
_TABLES = {
    **dict.fromkeys(["cuda_runtime", "cuda_driver", "runtime"], "calls"),
    "kernel": "kernels",
    **dict.fromkeys(["gpu_memcpy", "gpu_memset", "memcpy", "memset"], "transfers"),
    # Waits as the device saw them, the host's ranges drawn again, and the profiler's own span.
    **dict.fromkeys(["cuda_sync", "gpu_user_annotation", "trace"], "none"),
}


class Survey:
    """What each period needs to know of the whole file."""

    def __init__(self, events: Events) -> None:
        self.devices: set[int] = set()
        #: Of the calls.
        self.pids: set[int] = set()
        self.has_hip_calls = False
        #: torch.profiler writes an event for the time that it was on.
        self.recorded_span: tuple[int, int] | None = None
        calls, commands = [], []
        for rows in events.of([each for each in events.categories if each.lower() in _TABLES], MEMORY_EVENTS):
            table = _tables(rows)
            called, work = rows[table == "calls"], rows[table.isin(["kernels", "transfers"])]
            self.devices |= {*number(work, "device").dropna(), *memory_devices(rows[table == "memory"])}
            self.pids |= {*whole_numbers(called["pid"].drop_duplicates()).dropna()}
            self.has_hip_calls |= bool(called["name"].str.startswith("hip").any())
            ids = number(called, "correlation").dropna()
            calls.append(pd.Series(row_numbers(called["start_ns"][ids.index]), row_numbers(ids)))
            commands.append(number(work, "correlation").dropna().astype(np.int64))
            own = rows[(rows["category"] == "Trace") & (rows["pid"] == "Spans")].dropna(subset="end_ns")
            if times := [*own["start_ns"], *own["end_ns"], *(self.recorded_span or ())]:
                self.recorded_span = int(min(times)), int(max(times))
        self.launch_times = launch_times(calls, commands)


@dataclass
class Period:
    #: Its own, after the host's earlier spans that are still open. A command is in the period of its call.
    events: pd.DataFrame
    #: Those that are operators, with each one's ``row`` in the whole table.
    operators: pd.DataFrame
    first_ns: int
    last_ns: int

    def of(self, *tables: str) -> pd.DataFrame:
        return self.events[self.events["table"].isin(tables)]

    def repeats(self, spans: pd.DataFrame) -> int:
        """How many of these, at their start, an earlier period has had."""
        return int((spans["at"] < self.first_ns).sum())


def periods(events: Events, survey: Survey) -> Iterator[Period]:
    left: list[pd.DataFrame] = []
    first_ns, operator_count = -NEVER, 0
    for window, end_ns in events.windows(survey.launch_times):
        rows = in_order(pd.concat([*left, window.assign(table=_tables(window), row=-1)]))
        del window
        last_ns = NEVER if end_ns is None else _quiet_moment(rows, first_ns, end_ns)
        is_due = rows["at"] < last_ns
        is_operator = _are_operators(rows) & is_due
        new = rows.index[is_operator & (rows["row"] < 0)]
        rows.loc[new, "row"] = np.arange(operator_count, operator_count := operator_count + len(new))
        is_open = rows["table"].isin(["calls", "markers"]) & (rows["end_ns"] >= last_ns).fillna(True)
        left = [rows[~is_due | is_open]]
        rows = rows[is_due]
        yield Period(rows, rows[is_operator[is_due]], first_ns, last_ns)
        first_ns = last_ns
        del rows


def _tables(rows: pd.DataFrame) -> "pd.Series[str]":
    codes, categories = pd.factorize(rows["category"])
    table = np.array([_TABLES.get(each.lower(), "markers") for each in categories], object)[codes]
    table[rows["is_instant"]] = "none"
    table[rows["is_instant"] & rows["name"].isin(MEMORY_EVENTS)] = "memory"
    return pd.Series(table, rows.index, object)


def _are_operators(rows: pd.DataFrame) -> "pd.Series[bool]":
    category, names = rows["category"].astype("category").astype(str).str.lower(), rows["name"]
    is_annotation = (category == "user_annotation") & names.str.startswith(ANNOTATIONS)
    is_operator = category.isin(["cpu_op", "operator"]) & ~names.str.startswith("ProfilerStep#")
    return (
        (is_operator | is_annotation) & ~rows["is_instant"] & (rows["duration_ns"] >= 0).to_numpy(bool, na_value=False)
    )


def _quiet_moment(rows: pd.DataFrame, first_ns: int, end_ns: int) -> int:
    """Near the end, and outside all of ATen's operators, since the flops of one depend on those that it calls."""
    late = rows[rows["name"].str.startswith("aten::") & (rows["table"] == "markers")]
    starts = np.append(row_numbers(late["start_ns"]), end_ns)
    busy_until = np.maximum.accumulate(np.append(first_ns, row_numbers(late["end_ns"])))
    quiet = starts[(starts > busy_until) & (starts >= rows["at"].median())] if len(rows) else starts[:0]
    return int(quiet[-1]) if len(quiet) else end_ns
