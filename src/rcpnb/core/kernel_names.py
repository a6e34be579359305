"""Kernels' names where there is little room."""

import re

# A program's own namespaces stay, since they may be all that tells two kernels apart.
_LIBRARIES = "at|c10|ck|cub|cute|cutlass|Eigen|Kokkos|rocprim|std|thrust"
_SHARED_PARTS = re.compile(rf"^void |\[abi:\w+\]|\(anonymous namespace\)::|(?<![\w:])(?:{_LIBRARIES})::(?:\w+::)*")


def short_name(name: str) -> str:
    """Without the return type and libraries' namespaces, with which many C++ kernels begin alike."""
    return _SHARED_PARTS.sub("", name)


def bare_name(name: str) -> str:
    """The function's own, as in ``gemm`` for ``void blas::gemm<float>(float*)``."""
    return re.split(r"[ :]", without_templates(short_name(name)).partition("(")[0])[-1] or name


def without_templates(text: str) -> str:
    """Without the arguments of templates, which may have brackets and commas of their own."""
    depth, kept = 0, []
    for part in re.split("([<>])", text):
        depth += part == "<"
        kept += [part] * (not depth)
        depth -= part == ">" and depth > 0
    return "".join(kept)
