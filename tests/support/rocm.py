"""ROCm installations: one of stand-ins, and real libraries on a stand-in for the kernel's driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.hsa import compile_kernels
from support.native import PROGRAMS, require_program


def install_rocprofv3(root):
    """``root`` is then what ROCM_PATH names."""
    (root / "bin").mkdir(parents=True)
    for name in ("rocprofv3", "rocprofv3-avail"):
        (root / "bin" / name).write_text(f"#!{sys.executable} -IS\n{(PROGRAMS / 'stand_in_rocprofv3.py').read_text()}")
        (root / "bin" / name).chmod(0o755)
    return root


@pytest.fixture(scope="session")
def mock_rocm(hsa_environment, tmp_path_factory):
    """The variables that put a process on mocks of HIP and rocprofiler-sdk 1.0, over a real HSA runtime."""
    folder = tmp_path_factory.mktemp("rocm")
    libraries = {
        "rocprofiler-register": ["-DREGISTER"],
        "rocprofiler-sdk": ["-DSDK", "-lrocprofiler-register"],
        "rocprofiler-sdk-roctx": ["-DROCTX", "-lrocprofiler-register"],
        "roctx64": ["-DROCTX", "-DOLDER"],
        "wsl": ["-DWSL"],
        "amdhip64": ["-DHIP", "-lrocprofiler-register", "-lhsa-runtime64"],
    }
    command = [require_program("cc"), "-w", "-shared", "-fPIC", PROGRAMS / "rocprofiler/stand_in.c", f"-L{folder}"]
    for name, flags in libraries.items():
        subprocess.run([*command, f"-Wl,-rpath,{folder}", *flags, "-o", folder / f"lib{name}.so"], check=True)
    hip, roctx = str(folder / "libamdhip64.so"), str(folder / "librocprofiler-sdk-roctx.so")
    libraries = {"HIP_LIBRARY": hip, "HSA_TOOLS_LIB": hip, "ROCTX_LIBRARY": roctx}
    (folder / "counter_defs.yaml").touch()
    places = dict.fromkeys(["ROCM_PATH", "ROCPROFILER_METRICS_PATH"], str(folder))
    return hsa_environment() | libraries | places | {"STAND_IN_SDK": "10000"}


@pytest.fixture(scope="session")
def real_hip(build, tmp_path_factory):
    """The same for conda-forge's hip-runtime-amd 6.3, which is built without rocprofiler-register."""
    prefix = Path(os.environ.get("HIP_TEST_PREFIX") or pytest.skip("HIP_TEST_PREFIX does not name an install of HIP"))
    folder, runtime = tmp_path_factory.mktemp("hip"), prefix / "lib/libhsa-runtime64.so.1"
    headers = (f"-idirafter{prefix}/include/{each}" for each in ("", "libdrm"))
    for name in ("hsa", "hsakmttypes.h"):  # before those of the system's older ROCm
        (folder / name).symlink_to(next(prefix.glob(f"include/**/{name}")))
    flags = ["-std=c++17", "-w", "-shared", "-fPIC", f"-I{folder}", *headers, runtime, f"-Wl,-rpath,{runtime.parent}"]
    symbols = subprocess.check_output(["nm", runtime], text=True).splitlines(keepends=True)
    (folder / "symbols").write_text("".join(line for line in symbols if " t hsaKmt" in line and "." not in line))
    return {
        "LD_PRELOAD": str(build("hsa/linked_driver.cpp", *flags)),
        "STAND_IN_SYMBOLS": str(folder / "symbols"),
        "HSA_KERNELS": str(compile_kernels("gfx90a", folder / "kernels")),
        "HIP_LIBRARY": str(prefix / "lib/libamdhip64.so"),
        "ROCM_PATH": str(prefix),
    }
