import json
import re

import pytest
from support.profiler_files import INTERCEPT, NCU, ROCPROF, ROCPROFV3, TORCH, event, load, values

import rcpnb


def rows(frame, *columns):
    return [values(row) for row in frame[list(columns)].astype(object).to_numpy()]


def test_rocprof(tmp_path):
    p = load(tmp_path, ROCPROF)

    assert rows(
        p.kernels, "name", "device", "queue", "queued_ns", "start_ns", "duration_ns", "global_x", "local_x"
    ) == [
        ["blur(float*, int) [clone .kd]", "Agent 0", 0, 9000, 9100, 300, 4096, 256],
        ["edges.kd", "Agent 1", 1, 9500, 9600, 1000, 64, 64],
    ]
    assert p.counters.columns.tolist() == ["name", "passes", "FETCH_SIZE", "dram_read_bytes"]
    assert rows(p.occupancy, "registers", "local_memory_bytes", "occupancy_pct") == [[12, 512, None], [4, 0, None]]
    assert (p.queues["queue_id"].tolist(), p.info["wall_ns"]) == ([0, 3], 1500)


@pytest.mark.parametrize(
    ("names", "row"),
    [
        (
            "Queue_Index,PID,TID,GRD,WGR,LDS,SCR,Arch_VGPR,ACCUM_VGPR,SGPR,Wave_Size,SIG,OBJ",
            "7,50,51,4096,256,512,8,12,4,24,64,140000000000000,1",
        ),
        (
            "PID,TID,Grid_Size,Workgroup_Size,LDS_Per_Workgroup,Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR,Wave_Size",
            "50,51,4096,256,512,8,12,4,24,64",
        ),
    ],
)
def test_both_layouts_of_rocprofv2(names, row, tmp_path):
    p = load(
        tmp_path,
        f"Dispatch_ID,GPU_ID,Queue_ID,{names},Kernel_Name,Start_Timestamp,End_Timestamp,Correlation_ID,SQ_WAVES\n\n"
        f'1,2,3,{row},"blur(float*, int) (.kd)",9100,9400,0,64.000000\n\n',
    )

    assert rows(p.kernels, "name", "device", "pid", "tid", "duration_ns", "global_x", "local_x") == [
        ["blur(float*, int) (.kd)", "Agent 2", 50, 51, 300, 4096, 256]
    ]
    used = ("local_memory_bytes", "private_memory_bytes", "registers", "accumulation_registers", "scalar_registers")
    assert rows(p.occupancy, *used, "wave_size") == [[512, 8, 12, 4, 24, 64]]
    assert p.counters.iloc[0, 2:].to_dict() == {"SQ_WAVES": 64}


def test_times_that_cannot_be_right_are_flagged(tmp_path):
    p = load(tmp_path, ROCPROF.replace("9100,9400", "9400,9100").replace("9600,10600", "0,0"))

    assert rows(p.kernels, "state", "duration_ns") == [["bad_time", None], ["unfinished", None]]
    assert "left out, for 1 kernel" in p.info["warnings"][0]
    assert "no end time for 1 command" in p.info["warnings"][1]


def test_rocprofv3_counters_become_columns_in_launch_order(tmp_path):
    p = load(tmp_path, ROCPROFV3)

    assert rows(p.counters, "name", "SQ_WAVES", "dram_write_bytes") == [
        ["blur(float*, int)", 64, 512],
        ["edges", 1, None],
    ]
    assert values(p.kernels["duration_ns"]) == [300, 1000]


def test_rocprofv3_calls_markers_and_copies(tmp_path):
    traced = load(
        tmp_path,
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
        "HIP_RUNTIME_API,hipMalloc,50,51,2,110,130\nMARKER_CORE_API,setup,50,51,1,100,200\n"
        "HSA_CORE_API,hsa_init,50,51,3,140,145\n",
    )
    copied = load(
        tmp_path,
        "Kind,Direction,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
        "MEMORY_COPY,HOST_TO_DEVICE,0,1,0,10,15\nMEMORY_COPY,MEMORY_COPY_DEVICE_TO_DEVICE,2,1,0,20,40\n",
    )

    assert rows(traced.calls, "name", "api", "duration_ns") + rows(traced.markers, "name", "duration_ns") == [
        ["hipMalloc", "hip", 20],
        ["hsa_init", "hsa", 5],
        ["setup", 100],
    ]
    assert rows(copied.transfers, "direction", "device", "duration_ns") == [
        ["to_device", "Agent 1", 5],
        ["between_devices", "Agent 2", 20],
    ]


@pytest.mark.parametrize(
    ("name", "table"), [("blur", "kernels"), ("hipMalloc", "calls"), ("CopyHostToDevice", "transfers")]
)
def test_a_count_in_a_summary_makes_no_rows(name, table, tmp_path):
    p = load(tmp_path, f"Name,Calls,TotalDurationNs,AverageNs,Percentage\n{name},{10**15},{2 * 10**15},2,100.0\n")

    assert rows(getattr(p, table), "name", "launches", "duration_ns") == [[name, 10**15, 2 * 10**15]]
    assert "summary" in p.info["warnings"][0]


@pytest.mark.parametrize("kind", ["domain", "marker_api", "memory_allocation"])
def test_other_totals_of_rocprofv3_are_not_taken_for_kernels(kind, tmp_path):
    (path := tmp_path / f"run_{kind}_stats.csv").write_text("Name,Calls,TotalDurationNs\nepoch,2,500\n")

    with pytest.raises(rcpnb.RcpnbError, match="Open the `kernel_stats`"):
        rcpnb.load(path)


def test_ncu_values_lose_their_scales(tmp_path):
    p = load(tmp_path, NCU)

    assert rows(p.kernels, "name", "duration_ns", "global_x", "global_y", "local_x") == [
        ["blur(float *, int)", 2050, 1280, 2, 128],
        ["edges", 1_500_000, 1280, 2, 128],
    ]
    assert values(p.counters["dram_read_bytes"]) == [33_550_000, 1024]
    assert values(p.counter_notes["unit"]) == ["ns", "bytes", "register/thread", "bytes"]
    assert rows(p.occupancy, "registers", "architecture") == [[64, "sm_90"], [16, "sm_90"]]


def ncu_details(*metrics):
    names = "ID,Process ID,Process Name,Kernel Name,Section Name,Metric Name,Metric Unit,Metric Value,Rule Name\n"
    return names + "".join(f"0,50,heat,blur,{metric}\n" for metric in metrics)


@pytest.mark.parametrize(
    ("cell", "nanoseconds"), [('"117,344"', 117_344), ('"117.344"', 117_344), ('"1.117,25"', 1117), ('"1 117"', 1117)]
)
def test_ncu_groups_thousands_by_its_locale(cell, nanoseconds, tmp_path):
    assert values(load(tmp_path, ncu_details(f"S,gpu__time_duration.sum,ns,{cell}")).kernels["duration_ns"]) == [
        nanoseconds
    ]


def test_ncu_names_used_twice_text_and_rules(tmp_path):
    p = load(
        tmp_path,
        ncu_details(
            "A,Memory Throughput,%,50", "B,Memory Throughput,Gbyte/s,1.5", "B,Cache,,PreferNone", "B,,,,SOLBottleneck"
        ),
    )

    assert values(p.counters.iloc[0, 2:]) == [50, 1.5e9, None]
    assert p.counters.columns[2:].tolist() == ["Memory Throughput [%]", "Memory Throughput [byte/second]", "Cache"]
    assert "'PreferNone'" in p.counter_notes["reason"][2]


@pytest.mark.parametrize(
    ("counts", "tensor", "flops"),
    [
        ({"f": 10, "d": 10, "h": 0}, 0, 80),
        ({"f": 0, "d": 0, "h": 0}, 5, None),
        ({"f": 0, "d": 0, "h": 10}, 0, None),
        ({"f": 0, "d": 0, "h": 0}, None, None),
        ({"f": 10, "d": 10}, 0, None),
    ],
)
def test_ncu_flops_need_proof_that_they_are_all_of_the_work(tmp_path, counts, tensor, flops):
    metrics = [
        f"S,sm__sass_thread_inst_executed_op_{precision}{operation}_pred_on.sum,inst,{count}"
        for precision, count in counts.items()
        for operation in ("add", "mul", "fma")
    ]
    metrics += [f"S,sm__inst_executed_pipe_tensor.sum,inst,{tensor}"] * (tensor is not None)
    p = load(tmp_path, ncu_details(*metrics))

    assert values(p.counters["flops"]) == [flops]
    assert ("does not show" in str(p.counter_notes.set_index("counter").at["flops", "reason"])) == (flops is None)
    assert "flops" not in load(tmp_path, ncu_details(*metrics[:3])).counters


def test_ncu_raw_page(tmp_path):
    p = load(
        tmp_path,
        '"ID","Process ID","Process Name","Kernel Name","gpu__time_duration.sum","launch__registers_per_thread",'
        '"sm__maximum_warps_per_active_cycle_pct"\n"","","","","us","register/thread","%"\n'
        '"0","50","heat","blur","1,002.50","32","75"\n',
    )

    assert rows(p.kernels, "name", "duration_ns") == [["blur", 1_002_500]]
    assert values(p.occupancy["occupancy_pct"]) == [75]


def test_ncu_errors_are_passed_on(tmp_path):
    with pytest.raises(rcpnb.RcpnbError, match="ERR_NVGPUCTRPERM"):
        load(tmp_path, "==PROF== Connected\n==ERROR== ERR_NVGPUCTRPERM - no permission\n")


def test_torch(tmp_path):
    p = load(tmp_path, TORCH)

    assert rows(
        p.kernels, "name", "start_ns", "duration_ns", "call", "pid", "tid", "rank", "device", "global_x", "global_y"
    ) == [["add", 110_001, 7250, 0, 50, 51, 3, "Some GPU", 1024, 2]]
    assert rows(p.transfers, "direction", "bytes", "call") == [["to_host", 4096, 1]]
    assert rows(p.markers, "name", "depth") == [["step", 0], ["aten::add", 1]]
    assert (p.calls["name"].tolist(), p.info["wall_ns"]) == (["cudaLaunchKernel", "cudaMemcpyAsync"], 50_000)


def test_times_since_1970_keep_their_nanoseconds(tmp_path):
    p = load(tmp_path, TORCH.replace('"ts": ', '"ts": 1700000000000'))

    assert values(p.kernels["start_ns"]) == [1_700_000_000_000_110_001]


def test_intercept_layer(tmp_path):
    p = load(tmp_path, INTERCEPT)

    assert p.calls["name"].tolist() == ["clEnqueueNDRangeKernel", "clEnqueueReadBuffer"]
    assert rows(p.kernels, "name", "duration_ns", "call", "device", "global_x", "global_y", "global_z", "local_x") == [
        ["clamp", 20_125, 0, "Some iGPU", 64, 8, 1, None]
    ]
    assert rows(p.transfers, "name", "direction", "bytes", "call") == [["READ_BUFFER", "to_host", 512, 1]]


def test_intercept_layer_with_numbers_as_text(tmp_path):
    p = load(tmp_path, re.sub(r'(?<=":)([\d.]+)', r'"\1"', INTERCEPT))

    assert p.calls["name"].tolist() == ["clEnqueueNDRangeKernel", "clEnqueueReadBuffer"]
    assert rows(p.kernels, "name", "duration_ns", "call", "tid", "device") == [["clamp", 20_125, 0, 51, "Some iGPU"]]


def test_a_renamed_queue_of_the_intercept_layer_does_not_get_the_device_of_another(tmp_path):
    other = (
        '{"ph":"M","name":"thread_name","pid":50,"tid":3.1,"args":{"name":"my queue"}},'
        '{"ph":"X","pid":50,"tid":3.1,"name":"blur","ts":40,"dur":1,"args":{"id":2}},'
    )

    p = load(tmp_path, INTERCEPT + other)

    assert rows(p.kernels, "name", "device") == [["clamp", "Some iGPU"], ["blur", None]]


def test_intercept_layer_in_stages(tmp_path):
    stages = [
        event("", f"blur ({stage})", ts, 5, tid=7.2, id=0)
        for stage, ts in [("Queued", 1), ("Submitted", 6), ("Execution", 11)]
    ]

    p = load(tmp_path, json.dumps([{"ph": "M", "name": "clintercept_start_time"}, *stages]))

    assert rows(p.kernels, "name", "queued_ns", "submit_ns", "start_ns", "end_ns") == [
        ["blur", 1000, 6000, 11_000, 16_000]
    ]
    assert p.queues["queue_id"].tolist() == [2]


def test_any_other_chrome_trace_gives_markers_and_says_so(tmp_path):
    events = [
        {"ph": phase, "name": "frame", "pid": 1, "tid": 2, "ts": ts} for phase, ts in [("B", 1), ("E", 4), ("B", 5)]
    ]

    p = load(tmp_path, json.dumps({"traceEvents": events}))

    assert rows(p.markers, "name", "duration_ns") == [["frame", 3000], ["frame", None]]
    assert "no kernels" in p.info["warnings"][0]
