"""A trial is work that a tuner or a compiler does to choose a kernel. It is recorded, but is not the program's own.

In a profile that has any, ``calls`` and the tables of commands have the column ``tuner``, which is missing in the
program's own rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcpnb.core.model.trace import Trace


def is_trial(rows: pd.DataFrame) -> NDArray[np.bool_]:
    return rows["tuner"].notna().to_numpy() if "tuner" in rows else np.zeros(len(rows), bool)


def without_trials(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["tuner"].isna()] if "tuner" in rows else rows


def own_chunks(trace: Trace, table: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    """As ``Trace.chunks``, without trials."""
    return map(without_trials, trace.chunks(table, [*columns, "tuner"]))


def trial_count(trace: Trace, table: str = "kernels") -> int:
    return sum(int(rows["tuner"].count()) for rows in trace.chunks(table, ["tuner"]) if "tuner" in rows)


def own_count(trace: Trace, table: str) -> int:
    return trace.row_count(table) - trial_count(trace, table)


def own_kernel_ns(trace: Trace) -> int:
    return sum(int(kernels["duration_ns"].sum()) for kernels in own_chunks(trace, "kernels", ["duration_ns"]))
