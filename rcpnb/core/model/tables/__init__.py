"""The tables of a profile. To add one, put a file that calls ``declare`` in this folder."""

import importlib
import pkgutil

from rcpnb.core.model.columns import (
    BYTES,
    FLAG,
    FLOAT,
    HANDLE,
    INT,
    NAME,
    ROW,
    SMALL,
    TEXT,
    integers,
    is_among,
    names,
    repeated,
)
from rcpnb.core.model.table_declaration import TABLES, conform, stack

__all__ = [
    "BYTES",
    "COMMAND_TABLES",
    "EVENT_TABLES",
    "FLAG",
    "FLOAT",
    "HANDLE",
    "INT",
    "NAME",
    "ROW",
    "SIZES",
    "SIZE_AXES",
    "SMALL",
    "TABLES",
    "TEXT",
    "conform",
    "integers",
    "is_among",
    "names",
    "repeated",
    "stack",
]

#: What was sent to a device's queue.
COMMAND_TABLES = ("kernels", "transfers", "commands")
#: What the program did through a GPU API. Each row has a name, a start and an end.
EVENT_TABLES = ("calls", *COMMAND_TABLES, "markers")
#: The columns of a launch's two sizes.
SIZE_AXES = {size: [f"{size}_{axis}" for axis in "xyz"] for size in ("global", "local")}
SIZES = [*SIZE_AXES["global"], *SIZE_AXES["local"]]


def import_declarations() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


import_declarations()
