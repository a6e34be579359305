"""Kernels' names where there is little room."""

import re

# A program's own namespaces stay, since they may be all that tells two kernels apart.
_LIBRARIES = "at|c10|ck|cub|cute|cutlass|Eigen|Kokkos|rocprim|std|thrust"
_SHARED_PARTS = re.compile(rf"^void |\(anonymous namespace\)::|(?<![\w:])(?:{_LIBRARIES})::(?:\w+::)*")


def short_name(name: str) -> str:
    """Without the return type and libraries' namespaces, with which many C++ kernels begin alike."""
    return _SHARED_PARTS.sub("", name)


def bare_name(name: str) -> str:
    """The function's own, as in ``gemm`` for ``void blas::gemm<float>(float*)``."""
    return re.split(r"[ :]", re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0])[-1] or name
