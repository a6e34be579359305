"""A driver that answers no question about an event once a kernel has faulted, as NVIDIA's does."""

import rcpnb


def test_commands_that_the_driver_says_nothing_about_are_not_called_failed(build, tmp_path, monkeypatch):
    (tmp_path / "stand-in.icd").write_text(str(build("stand_in_gpu.c", "-shared", "-fPIC")))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("STAND_IN_VENDOR", "amd")
    monkeypatch.setenv("STAND_IN_HAS_FAULTED", "1")

    p = rcpnb.launch([build("occupancy_launches.c", "-lOpenCL"), "32", ""])

    assert p.kernels["state"].tolist() == ["unfinished"] * 3
    assert len(p.info["warnings"]) == 1
    assert "(error -9999), as it does after a kernel faults" in p.info["warnings"][0]
    assert not p.info["complete"]
