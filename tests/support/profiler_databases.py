"""Small databases with the tables and columns that Nsight Systems and rocprofv3 publish, and made-up values."""

import json
import sqlite3
from contextlib import closing


def write_database(path, tables, suffix=""):
    """Each table is its column names and then its rows."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, (columns, *rows) in tables.items():
            quoted = [f'"{column}"' for column in columns.split()]
            connection.execute(f"CREATE TABLE {name}{suffix} ({', '.join(quoted)})")
            connection.executemany(f"INSERT INTO {name}{suffix} VALUES ({', '.join('?' * len(quoted))})", rows)
    return path


def _id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


def _python(domain, state, line):
    frames = [{"Function": 6, "File": 7, "Line": 3}, {"Function": 8, "File": 9, "Line": line}]
    return json.dumps({domain: {"Thread state": state, "Frames": frames}})


_MAIN, _AUTOGRAD, _OTHER = _id(50, 51), _id(50, 52), _id(60, 61)
_WORK = "start end globalPid deviceId streamId correlationId"
_STRINGS = ["gemm(float*)", "cudaLaunchKernel_v7000", "cudaMemcpy_v3020", "cuMemAlloc_v2", "epoch"]
_STRINGS += ["forward", "/env/site-packages/torch/nn.py", "&lt;module&gt;", "/home/train.py"]
_SAMPLES, _BACKTRACES = "Python Periodic Sampling", "Python Backtrace on CUDA"

NSYS = {
    "StringIds": ["id value", *enumerate(_STRINGS, 1)],
    "TARGET_INFO_SYSTEM_ENV": ["name value", ("Hostname", "node")],
    "TARGET_INFO_GPU": [
        "id name cuDevice smCount computeMajor computeMinor",
        (0, "Small", 1, 20, 7, 5),
        (1, "Large", 0, 132, 9, 0),
    ],
    "TARGET_INFO_CUDA_DEVICE": ["gpuId cudaId pid", (1, 0, 50), (0, 0, 60)],
    "MPI_RANKS": ["globalTid rank", (_MAIN, 0), (_OTHER, 1)],
    "CUPTI_ACTIVITY_KIND_RUNTIME": [
        "start end eventClass globalTid correlationId nameId returnValue",
        (1000, 1100, 1, _MAIN, 1, 4, 0),
        (2000, 2100, 0, _MAIN, 2, 2, 0),
        (2000, 2100, 67, _MAIN, 2, 2, 0),
        (2500, 2600, 0, _OTHER, 2, 2, 0),
        (3000, 3100, 0, _AUTOGRAD, 3, 2, 0),
        (4000, 4900, 0, _MAIN, 4, 3, 0),
        (5000, 5100, 0, _MAIN, 5, 3, 1),
    ],
    "CUPTI_ACTIVITY_KIND_KERNEL": [
        f"{_WORK} demangledName registersPerThread staticSharedMemory dynamicSharedMemory"
        " gridX gridY gridZ blockX blockY blockZ",
        (3200, 3500, _id(50), 0, 7, 3, 1, 64, 0, 0, 10, 1, 1, 128, 2, 1),
        (2200, 2900, _id(50), 0, 7, 2, 1, 64, 1024, 512, 10, 1, 1, 128, 2, 1),
        (2700, 2750, _id(60), 0, 7, 2, 1, 64, 0, 0, 1, 1, 1, 32, 1, 1),
    ],
    "CUPTI_ACTIVITY_KIND_MEMCPY": [
        f"{_WORK} bytes copyKind srcKind dstKind",
        (4100, 4800, _id(50), 0, 7, 4, 64, 2, 2, 0),
    ],
    "CUDA_GPU_MEMORY_USAGE_EVENTS": [
        "start globalPid deviceId address bytes memKind memoryOperationType correlationId",
        (1050, _id(50), 0, 256, 4096, 2, 0, 1),
        (1500, _id(50), 0, 512, 100, 1, 1, None),
        (6000, _id(50), 0, 256, 4096, 2, 1, None),
    ],
    "NVTX_EVENTS": [
        "start end eventType text textId globalTid domainId jsonText",
        (1, None, 75, _SAMPLES, None, _MAIN, 1, None),
        (2, None, 75, _BACKTRACES, None, _MAIN, 2, None),
        (900, 7000, 59, None, 5, _MAIN, 0, None),
        (1900, 2200, 59, "aten::mm, seq = 4, op_id = 9, sizes = [[2, 3], [3, 5]]", None, _MAIN, 0, None),
        (
            2900,
            3300,
            59,
            "autograd::engine::evaluate_function: MmBackward0, seq = 4, op_id = 10",
            None,
            _AUTOGRAD,
            0,
            None,
        ),
        (2950, 3200, 59, "MmBackward0, seq = 4, op_id = 11", None, _AUTOGRAD, 0, None),
        (2050, None, 34, None, None, _MAIN, 2, _python(_BACKTRACES, "Running", 12)),
        (3500, None, 34, None, None, _MAIN, 1, _python(_SAMPLES, "Running", 13)),
        (4500, None, 34, None, None, _MAIN, 1, _python(_SAMPLES, "Blocking Wait", 14)),
    ],
}

_SPAN = "pid tid start end event_id"
_NAMES = ["HIP_RUNTIME_API_EXT", "HSA_AMD_EXT_API", "MARKER_CORE_RANGE_API", "hipLaunchKernel", "hipMemcpy"]
_NAMES += ["hsa_amd_memory_async_copy", "roctxThreadRangeA", "MEMORY_COPY_HOST_TO_DEVICE"]


def rocpd_4(version):
    """The same run in schema 4.0 or 4.1."""
    tables, tracks, times = rocpd(), [(0, 1, 1, None, None, None)], [(0, 3150)]
    on_track = ["pid", "tid", "agent_id", "queue_id", "stream_id"]
    for name in ("rocpd_region", "rocpd_kernel_dispatch", "rocpd_memory_copy", "rocpd_memory_allocate"):
        rows = [dict(zip(tables[name][0].split(), row, strict=True)) for row in tables[name][1:]]
        for row in rows:
            row["track_id"] = len(tracks)
            tracks.append((len(tracks), *(row.pop(column, None) for column in on_track)))
            for edge in ("start", "end") if version == "4.0.0" else ():
                row[f"{edge}_id"] = len(times)
                times.append((len(times), row.pop(edge)))
        tables[name] = [" ".join(rows[0]), *(tuple(row.values()) for row in rows)]
    tables["rocpd_info_agent"][0] = tables["rocpd_info_agent"][0].replace(" name", " generic_name")
    tables["rocpd_string"][7] = (7, "epoch")
    tables["rocpd_event"][1] = (1, 3, 1, 0, '{"message": "roctxThreadRangeA"}')
    tables["rocpd_string"].append((20, "queued"))
    tables["rocpd_event"][8] = (8, 3, 10, 1, '{"message": "roctxMarkA"}')
    return tables | {
        "rocpd_sample": ["track_id name_id timestamp_id event_id", (0, 20, 0, 8)],
        "rocpd_metadata": ["tag value", ("schema_version", version)],
        "rocpd_info_category": ["id name", (1, "hip_api"), (2, "hsa_api"), (3, "marker_api")],
        "rocpd_track": [" ".join(["id", *on_track]), *tracks],
        "rocpd_timestamp": ["id value", *times],
    }


def rocpd(pid=50, options=("KERNEL_TRACE", "MEMORY_COPY_TRACE")):
    variables = {"ROCPROF_COUNTER_COLLECTION": "0"} | {f"ROCPROF_{name}": "1" for name in options}
    return {
        "rocpd_metadata": ["tag value", ("schema_version", "3")],
        "rocpd_string": ["id string", *enumerate(_NAMES, 1)],
        "rocpd_info_node": ["id hostname", (1, "node")],
        "rocpd_info_process": ["id pid environment", (1, pid, json.dumps(variables))],
        "rocpd_info_thread": ["id tid", (1, pid + 1)],
        "rocpd_info_agent": [
            "id type type_index name product_name extdata",
            (0, "CPU", 0, "EPYC", "EPYC", "{}"),
            (2, "GPU", 0, "gfx90a", "MI210", '{"cu_count": 104, "wave_front_size": 64}'),
        ],
        "rocpd_info_kernel_symbol": [
            "id display_name sgpr_count arch_vgpr_count accum_vgpr_count",
            (7, "gemm(float*)", 32, 128, 0),
        ],
        "rocpd_event": [
            "id category_id stack_id parent_stack_id extdata",
            (1, 3, 1, 0, '{"message": "epoch"}'),
            (2, 1, 2, 1, "{}"),
            (3, 2, 3, 2, "{}"),
            (4, 1, 4, 1, "{}"),
            (5, None, 3, 3, "{}"),
            (6, None, 4, 4, "{}"),
            (7, None, 9, 9, "{}"),
            (8, 3, 10, 1, '{"message": "queued"}'),
        ],
        "rocpd_track": ["id pid tid", (0, 1, 1)],
        "rocpd_sample": ["track_id timestamp event_id", (0, 3150, 8), (0, 3160, 7)],
        "rocpd_region": [
            f"{_SPAN} name_id",
            (1, 1, 1000, 9000, 1, 7),
            (1, 1, 2000, 2900, 2, 5),
            (1, 1, 2100, 2200, 3, 6),
            (1, 1, 3000, 3100, 4, 4),
        ],
        "rocpd_kernel_dispatch": [
            f"{_SPAN} agent_id kernel_id queue_id stream_id private_segment_size group_segment_size"
            " grid_size_x grid_size_y grid_size_z workgroup_size_x workgroup_size_y workgroup_size_z",
            (1, 1, 5000, 5300, 7, 2, 7, 1, 0, 0, 0, 64, 1, 1, 64, 1, 1),
            (1, 1, 3200, 3900, 6, 2, 7, 1, 0, 0, 512, 1024, 2, 1, 256, 1, 1),
        ],
        "rocpd_memory_copy": [
            f"{_SPAN} name_id src_agent_id dst_agent_id size stream_id",
            (1, 1, 2300, 2800, 5, 8, 0, 2, 4096, 0),
        ],
        "rocpd_memory_allocate": [
            f"{_SPAN} agent_id type level address size",
            (1, 1, 1100, 1200, None, 2, "ALLOC", "REAL", 256, 4096),
            (1, 1, 1300, 1400, None, 0, "ALLOC", "REAL", 512, 100),
            (1, 1, 8000, 8100, None, None, "FREE", "REAL", 256, 0),
        ],
        "rocpd_info_pmc": ["id name", (1, "FETCH_SIZE")],
        "rocpd_pmc_event": ["event_id pmc_id value", (7, 1, 1.5), (7, 1, 2.5)],
    }
