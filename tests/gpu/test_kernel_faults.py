"""Eight planted faults and their corrected twins on an NVIDIA GPU, through CUDA and through OpenCL.

Each profile is saved in the test's folder, which ``--basetemp`` chooses.
"""

import pyopencl as cl
import pytest
from support.kernel_faults import FAULTS, NAMES, check_fault, cuda_launcher, opencl_launcher

import rcpnb

pytestmark = pytest.mark.gpu
ITEMS = 1 << 21


@pytest.fixture(scope="module", params=["cuda", "opencl"])
def profile(request, tmp_path_factory):
    devices = [device for each in cl.get_platforms() if "NVIDIA" in each.vendor for device in each.get_devices()]
    if not devices:
        pytest.skip("no NVIDIA GPU")
    if request.param == "cuda":
        pytest.importorskip("cupy")
        launch = cuda_launcher(ITEMS)
    else:
        launch = opencl_launcher(cl.CommandQueue(cl.Context(devices[:1])), ITEMS)
    for name in NAMES:
        launch(name)
    with rcpnb.profile(kernel_lines=True) as profile:
        for name in NAMES:
            launch(name)
    profile.save(tmp_path_factory.mktemp("faults") / f"faults-{request.param}.rcpnb")
    print(profile.info["warnings"], profile.findings["message"].tolist())
    return profile


@pytest.mark.parametrize("name", FAULTS)
def test_the_planted_line_is_first_and_the_twin_has_no_finding(profile, name):
    check_fault(profile, name)


@pytest.mark.parametrize("name", FAULTS)
def test_the_fix_helps(profile, name):
    duration_ns = profile.kernels.set_index("name")["duration_ns"]

    assert duration_ns[f"{name}_twin"] < 0.8 * duration_ns[name]


def test_the_counts_are_exact(profile):
    lines = profile.kernel_lines.set_index(["name", "line"])
    strided, banks = (lines.loc[name, FAULTS[name][1]] for name in ("strided", "banks"))

    assert (strided["global_sectors"], strided["ideal_global_sectors"]) == (32 * ITEMS, 4 * ITEMS)
    items = profile.kernels.set_index("name").loc["banks", "global_x"]
    assert (banks["shared_wavefronts"], banks["ideal_shared_wavefronts"]) == (512 * items, 16 * items)
