"""CUDA's runtime and driver, as one API."""

from typing import ClassVar

from rcpnb.core.apis.described import DescribedApi

#: The recorder numbers the runtime's statuses from here.
_RUNTIME_STATUSES = 10_000


class Cuda(DescribedApi):
    name = "cuda"
    formats: ClassVar[dict[str, str]] = {"uchar": "B", "uint": "I", "int": "i", "memcpy_kind": "i"}
    flag_kinds = frozenset()
    address_kinds = frozenset({"pointer"})

    def status_name(self, status: int) -> str:
        if status < _RUNTIME_STATUSES:
            return super().status_name(status)
        return self.value_names["runtime_status"].get(status - _RUNTIME_STATUSES, str(status - _RUNTIME_STATUSES))


def how_to_install_cupti(driver_major: int) -> str:
    extra = "cuda12" if driver_major <= 12 else "cuda"
    return f"Install it with `pip install 'rcpnb[{extra}]'`, or set CUDA_HOME to a CUDA toolkit."
