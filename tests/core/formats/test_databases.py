"""The databases of Nsight Systems and rocprofv3, and the reports that need their vendor's exporter."""

import gzip
import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.profiler_databases import NSYS, rocpd, rocpd_4, write_database
from support.profiler_files import NCU
from support.traces import values

import rcpnb
from rcpnb.core.file_io.database import opened

NSYS_REPORT = b"NVIDIA Tegra Profiler Report 1.\n"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def export(tmp_path):
    return write_database(tmp_path / "a run?#.sqlite", NSYS)


def test_nsight_systems(export):
    before = export.read_bytes()

    p = rcpnb.load(export)

    assert values(p.kernels[["duration_ns", "call", "rank", "device", "global_x", "operator", "line"]]) == {
        "duration_ns": [700, 50, 300],
        "call": [1, 2, 3],
        "rank": [0, 1, 0],
        "device": ["Large", "Small", "Large"],
        "global_x": [1280, 32, 1280],
        "operator": [0, None, 2],
        "line": [12, None, None],
    }
    assert p.calls["name"].tolist() == ["cuMemAlloc_v2", *["cudaLaunchKernel"] * 3, *["cudaMemcpy"] * 2]
    assert p.calls["status"].iloc[[0, 1, -1]].tolist() == ["CUDA_SUCCESS", "cudaSuccess", "cudaErrorInvalidValue"]
    assert p.occupancy.loc[0, ["local_memory_bytes", "occupancy_pct"]].tolist() == [1536, 50]
    assert p.transfers.loc[0, ["direction", "bytes", "host_memory", "host"]].tolist() == [
        "to_host",
        64,
        "pageable",
        "node",
    ]
    assert values(p.operators[["phase", "parent", "shapes"]]) == {
        "phase": ["forward", "backward", "backward"],
        "parent": [None, None, 1],
        "shapes": ["[[2, 3], [3, 5]]", None, None],
    }
    assert values(p.markers[["name", "depth"]][:2]) == {"name": ["epoch", "aten::mm"], "depth": [0, 1]}
    assert values(p.samples[["line", "state", "duration_ns"]]) == {
        "line": [13, 14],
        "state": ["running", "api_call"],
        "duration_ns": [1000, 1000],
    }
    assert p.stacks["function"].tolist()[:2] == ["<module>", "forward"]
    assert values(p.allocations[["kind", "device", "start_ns", "end_ns"]]) == {
        "kind": ["pinned", "device"],
        "device": [None, "Large"],
        "start_ns": [None, 1050],
        "end_ns": [1500, 6000],
    }
    assert "gemm" in repr(p)
    assert (export.read_bytes(), [*export.parent.iterdir()]) == (before, [export])


def test_what_an_export_lacks_is_named(tmp_path):
    graphs = ["start end globalPid deviceId streamId correlationId graphId", (10, 90, 0, 0, 7, 1, 3)]
    marks = [row if isinstance(row, str) else (*row[:-1], None) for row in NSYS["NVTX_EVENTS"]]
    tables = {"StringIds": NSYS["StringIds"], "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": graphs, "NVTX_EVENTS": marks}

    p = rcpnb.load(write_database(tmp_path / "run.sqlite", tables))

    assert (p.commands["name"].tolist(), p.info["complete"]) == (["Graph 3"], False)
    assert "--cuda-graph-trace=node" in p.info["warnings"][0]
    assert "--include-json true" in p.info["warnings"][1]


@pytest.mark.parametrize("kind", ["nsys", "graph", "rocpd"])
def test_a_device_is_not_called_idle_if_its_kernels_are_missing(kind, tmp_path):
    tables = {name: rows for name, rows in NSYS.items() if not name.endswith("KERNEL")}
    if kind == "graph":
        columns = "start end globalPid deviceId streamId correlationId graphId"
        tables["CUPTI_ACTIVITY_KIND_GRAPH_TRACE"] = [columns, (1000, 9000, 0, 0, 7, 1, 3)]
    elif kind == "rocpd":
        tables = rocpd() | {"rocpd_kernel_dispatch": rocpd()["rocpd_kernel_dispatch"][:1]}

    p = rcpnb.load(write_database(tmp_path / "run.db", tables))

    assert repr(p).startswith("The bottleneck is not known: the file lacks kernels")
    assert not p.info["complete"]
    with pytest.raises(rcpnb.RcpnbError, match="lacks kernels"):
        p.what_if(host=0.5)


def test_samples_alone_give_a_wall_time(tmp_path):
    marks = [row for row in NSYS["NVTX_EVENTS"] if row[2] != 59]

    p = rcpnb.load(write_database(tmp_path / "run.sqlite", {"StringIds": NSYS["StringIds"], "NVTX_EVENTS": marks}))

    assert p.info["wall_ns"] == 2000


def test_rocpd_with_two_processes(tmp_path):
    write_database(path := tmp_path / "results.db", rocpd(50), "_0001")
    write_database(path, rocpd(60), "_0002")

    p = rcpnb.load(path)

    assert values(p.kernels[["pid", "duration_ns", "api", "call", "global_y"]]) == {
        "pid": [50, 60, 50, 60],
        "duration_ns": [700, 700, 300, 300],
        "api": ["hip", "hip", "hsa", "hsa"],
        "call": [4, 5, None, None],
        "global_y": [2, 2, 1, 1],
    }
    assert p.calls["api"].tolist() == ["hip", "hip", "hsa", "hsa", "hip", "hip"]
    assert p.calls["name"][p.transfers["call"]].tolist() == ["hipMemcpy"] * 2
    assert p.transfers.loc[0, ["direction", "bytes", "device", "tid"]].tolist() == ["to_device", 4096, "MI210", 51]
    assert p.markers[["name", "group", "start_ns", "duration_ns", "depth", "tid"]][::2].to_numpy().tolist() == [
        ["epoch", "ROCTx", 1000, 8000, 0, 51],
        ["queued", "ROCTx", 3150, 0, 1, 51],
    ]
    assert (len(p.markers), p.info["warnings"]) == (4, [])
    assert p.counters["dram_read_bytes"].to_dict() == {2: 4096, 3: 4096}
    assert p.occupancy["occupancy_pct"][0] == 50
    assert values(p.allocations[["kind", "end_ns"]][::2]) == {"kind": ["device", "pinned"], "end_ns": [8100, None]}
    assert p.devices[["name", "compute_units"]].to_numpy().tolist() == [["MI210", 104]]
    assert "gemm" in repr(p)


@pytest.mark.parametrize("version", ["4.0.0", "4.1.0"])
def test_schema_4_of_rocpd_gives_the_same_tables(version, tmp_path):
    earlier = rcpnb.load(write_database(tmp_path / "3.db", rocpd()))

    p = rcpnb.load(write_database(tmp_path / "4.db", rocpd_4(version), "_0001"))

    for name in ("calls", "kernels", "transfers", "allocations", "counters", "occupancy", "devices", "queues"):
        assert getattr(p, name).equals(getattr(earlier, name)), name
    assert p.markers.equals(earlier.markers)


@pytest.mark.parametrize(
    ("options", "absent", "reason"),
    [
        ("KERNEL_TRACE", "memory_copy", "lacks the copies"),
        ("KERNEL_TRACE", "memory_copy region", "lacks the copies"),
        ("MEMORY_COPY_TRACE", "kernel_dispatch region", "lacks kernels"),
        ("COUNTER_COLLECTION KERNEL_FILTER_INCLUDE_REGEX", "memory_copy region", "lacks kernels"),
        ("COUNTER_COLLECTION", "memory_copy region", "one at a time"),
        ("KERNEL_TRACE MEMORY_COPY_TRACE COUNTER_COLLECTION", "", "one at a time"),
    ],
)
def test_gaps_that_the_options_of_rocprofv3_made_are_no_bottleneck(options, absent, reason, tmp_path):
    tables = rocpd(options=options.split())
    tables["rocpd_memory_copy"].append((1, 1, 8000, 8100, None, 8, 0, 2, 4096, 0))
    tables |= {f"rocpd_{name}": tables[f"rocpd_{name}"][:1] for name in absent.split()}

    p = rcpnb.load(write_database(tmp_path / "results.db", tables))

    assert re.match(f"The bottleneck is not known: .*{reason}", repr(p))


@pytest.mark.parametrize(("architecture", "registers", "waves"), [("gfx942", 256, 8), ("gfx908", 128, 8)])
def test_accumulation_registers_count_where_they_share_the_file(architecture, registers, waves, tmp_path):
    tables = rocpd()
    tables["rocpd_info_agent"][2] = (2, "GPU", 0, architecture, "Instinct", "{}")
    tables["rocpd_info_kernel_symbol"][1] = (7, "gemm(float*)", 32, 128, 128)

    p = rcpnb.load(write_database(tmp_path / "results.db", tables))

    assert p.occupancy.loc[0, ["registers", "waves"]].tolist() == [registers, waves]


def test_a_file_without_calls_names_no_call(tmp_path):
    tables = rocpd() | {"rocpd_region": rocpd()["rocpd_region"][:1]}

    p = rcpnb.load(write_database(tmp_path / "results.db", tables))

    assert repr(p).splitlines()[0].endswith("50% of the wall time.")


@pytest.mark.download
def test_real_files_of_rocprofv3_agree_with_their_own_views():
    folder = Path(os.environ.get("ROCPD_TEST_FILES") or pytest.skip("ROCPD_TEST_FILES does not name a folder"))
    views = {
        "kernels": "kernels",
        "transfers": "memory_copies",
        "calls": "regions WHERE category LIKE 'HIP_%' OR category LIKE 'HSA_%'",
    }
    paths = sorted(folder.rglob("*.db"))
    assert paths
    for path in paths:
        p = rcpnb.load(path)
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as connection:
            for table, view in views.items():
                theirs = connection.execute(f"SELECT name, count(*), sum(duration) FROM {view} GROUP BY name")
                ours = getattr(p, table).groupby("name", observed=True)["duration_ns"].agg(["size", "sum"])
                assert set(ours.itertuples(name=None)) == set(theirs), (path, table)


def test_a_database_that_changes_while_it_is_read_is_refused(export):
    with pytest.raises(rcpnb.RcpnbError, match="still being written"), opened(export):
        run_sql(export, "PRAGMA journal_mode = OFF; CREATE TABLE later (id)")


def test_nothing_in_a_database_is_run(export):
    run_sql(
        export,
        """DROP TABLE MPI_RANKS;
        CREATE VIEW MPI_RANKS AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9)
            SELECT 281475815571507 AS globalTid, i AS rank FROM n;
        ALTER TABLE TARGET_INFO_GPU ADD COLUMN totalMemory AS (length(name));""",
    )

    p = rcpnb.load(export)

    assert (len(p.kernels), p.kernels["rank"].count(), p.devices["global_memory_bytes"].count()) == (3, 0, 0)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged or truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "damaged or truncated"),
        (lambda path: path.write_bytes(gzip.compress(path.read_bytes())), "gunzip"),
        (lambda path: path.with_name(path.name + "-wal").write_text("x"), "still being written"),
        (lambda path: run_sql(path, "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 'x'"), "wrong kind"),
        (lambda path: run_sql(path, "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP gridX"), "no column gridX"),
        (lambda path: run_sql(path, "DROP TABLE StringIds"), "not one of Nsight Systems or rocprofv3"),
    ],
)
def test_a_database_that_cannot_be_read_says_why(export, damage, cause):
    damage(export)

    with pytest.raises(rcpnb.RcpnbError, match=cause):
        rcpnb.load(export)


def test_a_later_schema_of_rocpd_is_refused(tmp_path):
    tables = rocpd() | {"rocpd_metadata": ["tag value", ("schema_version", "5.0.0")]}

    with pytest.raises(rcpnb.RcpnbError, match=r"version 5\.0\.0 .* `rocpd convert"):
        rcpnb.load(write_database(tmp_path / "results.db", tables))


@pytest.mark.parametrize(
    ("program", "report", "option", "command"),
    [("nsys", NSYS_REPORT, "--output", "nsys export --type sqlite"), ("ncu", b"NVR\0", "--log-file", "ncu --import")],
)
def test_a_report_goes_through_its_exporter(program, report, option, command, export, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (path := tmp_path / "-my report").write_bytes(report)
    with pytest.raises(rcpnb.RcpnbError, match=f"run `{command} .*'{path}'"):
        rcpnb.load(path)

    if program == "ncu":
        export.write_text(NCU)
    (exporter := tmp_path / program).write_text(f"#!{sys.executable} -S\nraise SystemExit('It is too new.')")
    exporter.chmod(0o755)
    with pytest.raises(rcpnb.RcpnbError, match="It said: It is too new"):
        rcpnb.load(path)

    copy = f"'--help' in sys.argv or shutil.copy({str(export)!r}, sys.argv[sys.argv.index({option!r}) + 1])"
    exporter.write_text(f"#!{sys.executable} -S\nimport shutil, sys\n{copy}")
    assert rcpnb.load(path).kernels.equals(rcpnb.load(export).kernels)
