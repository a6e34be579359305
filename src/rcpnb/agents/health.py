"""What works on this machine, and how to mend what does not."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rcpnb.agents.counters.amd.source import health as amd_health
from rcpnb.agents.counters.cuda.source import cuda_devices
from rcpnb.agents.counters.listing import available_counters
from rcpnb.agents.hsa import hsa_health
from rcpnb.agents.library import library
from rcpnb.agents.nvidia.driver import Driver
from rcpnb.agents.nvidia.libraries import load_cupti
from rcpnb.agents.nvidia.settings import has_nvidia_driver
from rcpnb.agents.options import Options
from rcpnb.agents.workspace import Workspace
from rcpnb.core.errors import RcpnbError

NO_DEVICE = (
    "No OpenCL device was found. Install your GPU's driver, or a CPU driver: Debian's pocl-opencl-icd, "
    "or rcpnb's `cpu` extra (`pip install 'pyopencl[pocl]'`)."
)

_AMD_DEVICE = Path("/dev/kfd")
_LIST_DEVICES = """
import json, pyopencl as cl
print(json.dumps([f"{d.name.strip()} ({p.name}, {d.driver_version})"
                  for p in cl.get_platforms() for d in p.get_devices()]))
"""


@dataclass(frozen=True)
class Check:
    subject: str
    works: bool
    detail: str
    #: False where the machine lacks the hardware, so that there is nothing to mend.
    applies: bool = True


def checks() -> Iterator[Check]:
    recording = _recording_check()
    yield recording
    devices, has_amd_driver = opencl_devices(), _AMD_DEVICE.exists()
    yield Check("OpenCL", bool(devices), "; ".join(devices) or NO_DEVICE)
    yield _cuda_check() if has_nvidia_driver() else Check("CUDA", False, "There is no NVIDIA driver.", applies=False)
    if recording.works:
        yield Check("HSA", *hsa_health(), applies=has_amd_driver)
    if devices or has_nvidia_driver():
        yield from _counter_checks()
    yield Check("AMD counters", *amd_health(), applies=has_amd_driver)


def can_record(found: Iterable[Check]) -> bool:
    working = {check.subject for check in found if check.works}
    return "Recording" in working and not working.isdisjoint({"OpenCL", "CUDA", "HSA"})


def _recording_check() -> Check:
    try:
        library()
        Workspace(Options()).remove()
    except RcpnbError as error:
        return Check("Recording", False, str(error))
    return Check("Recording", True, "The native agents load, and can write their working files.")


def _cuda_check() -> Check:
    try:
        cupti = load_cupti(Driver().cuda_major())
    except RcpnbError as error:
        return Check("CUDA", False, str(error))
    if names := "; ".join(device.name for device in cuda_devices()):
        return Check("CUDA", True, f"{names}, with {cupti._name}")
    return Check("CUDA", False, "The driver sees no GPU. Check CUDA_VISIBLE_DEVICES, and run `nvidia-smi`.")


def _counter_checks() -> Iterator[Check]:
    try:
        listed = available_counters()
    except RcpnbError as error:
        yield Check("Counters", False, str(error))
        return
    for source, counters in listed.drop_duplicates(["source", "name"]).groupby("source", sort=False):
        reasons = counters["reason"].dropna()
        usable = len(counters) - len(reasons)
        detail = f"{usable:,} of {len(counters):,} can be measured." + " Of the rest:" * (0 < usable < len(counters))
        yield Check(f"Counters from {source}", usable > 0, " ".join([detail, *reasons[:1]]))


def opencl_devices() -> list[str]:
    """Asked in another process, since a broken driver can crash whoever loads it."""
    try:
        listed = subprocess.run([sys.executable, "-c", _LIST_DEVICES], capture_output=True, check=True, timeout=60)
    except subprocess.SubprocessError:
        return []
    devices: list[str] = json.loads(listed.stdout.splitlines()[-1])
    return devices
