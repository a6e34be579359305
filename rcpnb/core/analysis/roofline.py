"""Where each kernel stands under its device's peaks."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from rcpnb.core.analysis.given_work import given_work
from rcpnb.core.model.counter_catalogue import ESTIMATED
from rcpnb.core.model.device_peaks import BYTE_ROOFS, ROOFS, Peaks
from rcpnb.core.model.flop_types import TENSOR_COUNTERS, TOLERANCE
from rcpnb.core.model.tables import FLAG, FLOAT, INT, NAME, SIZE_AXES, SIZES, TEXT
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.util.units import extent

#: An API and a device's name; either is empty if it is not known.
DeviceKey = tuple[str, str]

_TRAFFIC = {"dram": ("dram_read_bytes", "dram_write_bytes"), "requested": ("global_load_bytes", "global_store_bytes")}
#: Reads and writes together, which is what rooflines made with Nsight Compute usually collect.
_DRAM_BOTH_WAYS = "dram__bytes.sum"
_OPERATIONS = ["flops", "fp64_flops", "tensor_flops"]
_COUNTERS = [
    *_OPERATIONS,
    *TENSOR_COUNTERS.values(),
    "buffer_bytes",
    _DRAM_BOTH_WAYS,
    *_TRAFFIC["dram"],
    *_TRAFFIC["requested"],
]
_COLUMNS = {
    "name": NAME,
    "launches": INT,
    "duration_ns": INT,
    "total_ns": INT,
    "global_size": TEXT,
    "local_size": TEXT,
    "bound": NAME,
    "roof": NAME,
    "roof_pct": FLOAT,
    "headroom": FLOAT,
    "flops_per_byte": FLOAT,
    "flops_per_s": FLOAT,
    "bytes_per_s": FLOAT,
    "flops": INT,
    "bytes": INT,
    "traffic": NAME,
    "simulated": FLAG,
    "estimated": FLAG,
    "given": FLAG,
    "device": NAME,
    "api": NAME,
    "note": TEXT,
}
#: How far a kernel may pass a measured peak before that means something.
_SLACK = 1.1
_LAUNCH_NS = 5_000
_FROM_CACHE = "It asks for bytes faster than memory gives them, so its data comes from cache."
_FEW_FROM_MEMORY = "Caches can serve most of its loads, so the chart uses the bytes that it asks for."
_REUSED = "It uses its data many times, so the chart uses the size of its buffers as its bytes."
_TOO_SMALL = "It has too little work to hide the cost of a launch."
_ABOVE = (
    "It is above the {} roof, so that roof does not hold for it: the peak is too low, or a cache served what was "
    "counted as memory traffic."
)
_RECORD_AGAIN = 'Record it with counters="roofline".'
_NO_SPLIT = {
    "fp64_flops": f"Its precision is not known. {_RECORD_AGAIN}",
    "tensor_flops": f"The profile does not show that all its work was counted, on tensor cores too. {_RECORD_AGAIN}",
}


def counted_devices(trace: Trace, given: pd.DataFrame | None = None) -> list[DeviceKey]:
    launches = _launches(trace, given)
    return list(launches.loc[launches["usable"], ["api", "device"]].drop_duplicates().itertuples(False, None))


def roofline(trace: Trace, peaks: Mapping[DeviceKey, Peaks | str], given: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row for each kernel and size that was measured, largest total time first.

    It is the launch of median duration, under its row of ``kernels``. A text among ``peaks`` says why there are none.
    ``given`` is from ``given_work``.
    """
    launches, rows = _launches(trace, given), {}
    keys = ["name", "api", "device", *SIZES]
    kinds = launches.groupby(keys, observed=True, dropna=False, sort=False)
    launches = launches.assign(kind=kinds.ngroup(), total_ns=kinds["duration_ns"].transform("sum"))
    notes = trace.counter_notes[trace.counter_notes["counter"].isin(_COUNTERS)]
    for _, kind in launches.sort_values("total_ns", ascending=False, kind="stable").groupby("kind", sort=False):
        usable = kind[kind["usable"]].sort_values("duration_ns")
        launch = usable.iloc[(len(usable) - 1) // 2] if len(usable) else kind.iloc[0]
        own_notes = notes[notes["kernel"].isna() | notes["kernel"].isin([launch.name])]
        row = {"launches": kind["duration_ns"].count() or len(kind), "total_ns": kind["duration_ns"].sum(min_count=1)}
        row |= {name: launch[name] for name in ("name", "api", "device", "duration_ns")}
        for size, axes in [("global_size", launch[SIZE_AXES["global"]]), ("local_size", launch[SIZE_AXES["local"]])]:
            row[size] = extent(tuple(map(int, axes))) if axes.notna().all() else None
        # Profiles of rcpnb 0.1 have no tensor_flops, and their flops leave some work out.
        row["flops"] = None if math.isnan(launch["tensor_flops"]) else launch["flops"]
        if len(usable):
            row |= _place(launch, peaks.get((launch["api"], launch["device"])))
        else:
            row["note"] = _why_not(launch, own_notes)
            if traffic := next((name for name in _TRAFFIC if launch[name] >= 0), None):
                row |= {"traffic": traffic, "bytes": launch[traffic]}
                row["bytes_per_s"] = 1e9 * launch[traffic] / launch["duration_ns"]
        if "traffic" in row:
            row |= _origin(launch, row, own_notes)
        rows[launch.name] = row
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), dtype="int64"), list(_COLUMNS), dtype=object)
    return frame.mask(frame.isna() | frame.eq("")).astype(_COLUMNS)


def _origin(launch: "pd.Series[Any]", row: dict[str, Any], notes: pd.DataFrame) -> dict[str, Any]:
    """Where the flops and bytes in ``row`` come from."""
    of_bytes = [] if launch["gives_bytes"] else _TRAFFIC.get(row["traffic"], ["buffer_bytes"])
    used = notes[notes["counter"].isin([*["flops"] * (not launch["gives_flops"]), *of_bytes])]
    estimates = [reason for reason in used["reason"].dropna() if reason.startswith(ESTIMATED)]
    return {
        "simulated": bool(used["simulated"].any()),
        "estimated": bool(estimates),
        "given": bool(launch["gives_flops"] or launch["gives_bytes"]),
        "note": " ".join(filter(None, [row["note"], *estimates[:1]])),
    }


def _launches(trace: Trace, given: pd.DataFrame | None) -> pd.DataFrame:
    """The launches whose work is measured or given, with unknown numbers as NaN."""
    has_any = trace.counters.columns.isin(["flops", "fp64_flops"]).any()
    counts = trace.counters.reindex(columns=_COUNTERS).iloc[: None if has_any else 0].astype(float).round()
    given = given_work(trace, None) if given is None else given
    counts = counts.reindex(counts.index.union(given.index))
    given = given.reindex(counts.index)
    gives_flops, gives_bytes = given["flops"].notna(), given["bytes"].notna()
    counts.loc[gives_flops, [*_OPERATIONS, *TENSOR_COUNTERS.values()]] = 0.0
    counts.loc[gives_bytes, ["buffer_bytes", *_TRAFFIC["dram"], *_TRAFFIC["requested"]]] = math.nan
    counts.update(given.rename(columns={"bytes": _DRAM_BOTH_WAYS}))
    kernels = read_rows(trace, "kernels", counts.index.to_numpy()).reindex(counts.index)
    launches = counts.join(kernels[["name", *SIZES]])
    for name in ("api", "device"):
        launches[name] = kernels[name].astype("string").fillna("")
    is_timed = kernels["duration_ns"].gt(0).fillna(False) & ~kernels["state"].isin(["unfinished", "failed", "bad_time"])
    launches["duration_ns"] = kernels["duration_ns"].astype(float).where(is_timed)
    for traffic, (read, written) in _TRAFFIC.items():
        launches[traffic] = counts[read] + counts[written]
    launches["dram"] = launches["dram"].fillna(counts[_DRAM_BOTH_WAYS])
    # More than one load and one store of each byte is reuse, and then memory need only give the buffers once.
    launches["buffers"] = counts["buffer_bytes"].where(launches["requested"] > 2 * counts["buffer_bytes"])
    has_bytes = launches[list(_TRAFFIC)].notna().any(axis="columns")
    has_work = counts[_OPERATIONS].notna().all(axis="columns")
    is_usable = (is_timed & has_work & has_bytes).astype(bool)
    return launches.assign(usable=is_usable, gives_flops=gives_flops, gives_bytes=gives_bytes)


def _place(launch: "pd.Series[Any]", peaks: Peaks | str | None) -> dict[str, Any]:
    seconds, flops = launch["duration_ns"] / 1e9, launch["flops"]
    traffic = next((name for name in ("dram", "buffers", "requested") if launch[name] > 0), None)
    traffic = traffic or ("requested" if math.isnan(launch["dram"]) else "dram")
    placed: dict[str, Any] = {"note": peaks}
    if isinstance(peaks, Peaks) and (lacking := _lacking_roof(launch, peaks)):
        placed = {"note": lacking}
    elif isinstance(peaks, Peaks):
        least, notes = _least_seconds(launch, peaks)
        roof = max(least, key=least.__getitem__)
        if roof == "cache" and traffic != "requested":
            notes += [_FEW_FROM_MEMORY] * (_FROM_CACHE not in notes)
            traffic = "requested"
        elif traffic == "buffers":
            notes.append(_REUSED)
        notes += [_TOO_SMALL] * int(1e9 * least[roof] < _LAUNCH_NS and seconds < 10e-9 * _LAUNCH_NS)
        placed = {"note": " ".join(notes)}
        if least[roof] > _SLACK * seconds:
            placed = {"note": _ABOVE.format(roof)}
        elif least[roof]:
            placed |= {"roof": roof, "bound": "memory" if roof in BYTE_ROOFS else "compute"}
            placed |= {"roof_pct": 100 * least[roof] / seconds, "headroom": seconds / least[roof]}
    moved = launch[traffic]
    placed |= {"traffic": traffic, "bytes": moved, "flops_per_byte": flops / moved if moved else None}
    return placed | {"flops_per_s": flops / seconds, "bytes_per_s": moved / seconds}


def _operations(launch: "pd.Series[Any]") -> dict[str, float]:
    """By the roof that they are under."""
    tensor = {f"tensor_{kind}": launch[name] for kind, name in TENSOR_COUNTERS.items() if launch[name] > 0}
    doubles = launch["fp64_flops"] - tensor.get("tensor_fp64", 0)
    return {"fp32": launch["flops"] - launch["tensor_flops"] - doubles, "fp64": doubles, **tensor}


def _lacking_roof(launch: "pd.Series[Any]", peaks: Peaks) -> str | None:
    """Any work without a roof could be the limit."""
    work = _operations(launch)
    if sum(work.values()) < (1 - TOLERANCE) * launch["flops"]:
        return "It uses tensor cores in a type that was not counted by itself, or that has no roof, such as FP4."
    unknown = [ROOFS[roof] for roof, amount in work.items() if amount > 0 and math.isnan(peaks.rate(roof))]
    return f"It needs the peak {unknown[0]}, which is not known. Give it with peaks=." if unknown else None


def _least_seconds(launch: "pd.Series[Any]", peaks: Peaks) -> tuple[dict[str, float], list[str]]:
    """The time that each roof alone would allow. The longest is the limit."""
    notes = []
    work = _operations(launch) | {"memory": launch["dram"], "cache": launch["requested"]}
    if math.isnan(launch["dram"]):
        needed = launch["buffers"] if launch["buffers"] > 0 else launch["requested"]
        if needed / launch["duration_ns"] * 1e9 <= _SLACK * peaks.memory_bytes_per_s:
            work["memory"] = needed
        else:
            notes.append(_FROM_CACHE)
    least = {roof: amount / peaks.rate(roof) for roof, amount in work.items()}
    return {roof: seconds for roof, seconds in least.items() if not math.isnan(seconds)}, notes


def _why_not(launch: "pd.Series[Any]", notes: pd.DataFrame) -> str:
    if math.isnan(launch["duration_ns"]):
        return "The launch has no time."
    lacking = [name for name in _OPERATIONS if math.isnan(launch[name])][:1]
    lacking = lacking or [*_TRAFFIC["requested"], *_TRAFFIC["dram"]]
    notes = notes.sort_values("kernel", kind="stable")  # the launch's own come first
    reasons = (reason for name in lacking for reason in notes.loc[notes["counter"].isin([name]), "reason"].dropna())
    plain = _NO_SPLIT.get(lacking[0], f"Its {'flops' if len(lacking) == 1 else 'bytes'} were not counted.")
    return str(next(reasons, plain))
