import base64
import gc
import json
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.traces import START_NS, launches

import rcpnb
from rcpnb.core.model.trace import Trace
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.report.view import ReportView
from rcpnb.widgets.timeline import TimelineView, level_of_detail
from rcpnb.widgets.timeline.event_details import inspection
from rcpnb.widgets.timeline.lanes import Lane, split_into_lanes
from rcpnb.widgets.timeline.tracks import Tracks

intervals = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 15)), min_size=1, max_size=40)
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def lanes_of(spans):
    starts, lengths = np.array(spans).T
    return split_into_lanes(Lane(starts, starts + lengths, np.arange(len(spans)), np.zeros(len(spans), np.int32)))


@seeded
@given(intervals)
def test_lanes_hold_each_interval_once_without_overlap_and_are_as_few_as_possible(spans):
    lanes = lanes_of(spans)

    assert sorted(np.concatenate([lane.events for lane in lanes])) == list(range(len(spans)))
    assert all((lane.starts[1:] >= lane.ends[:-1]).all() for lane in lanes)
    assert len(lanes) <= max(sum(s <= time < s + max(n, 1) for s, n in spans) for time in range(80))


def test_work_returns_to_the_first_lane_after_an_overlap():
    first, second = lanes_of([(0, 10), (5, 10), (20, 5), (30, 5)])

    assert (first.events.tolist(), second.events.tolist()) == ([0, 2, 3], [1])


@seeded
@given(intervals, st.integers(1, 30))
def test_each_pixel_is_as_busy_as_counting_nanoseconds_says(spans, pixels):
    lane, edges = lanes_of(spans)[0], level_of_detail.pixel_edges(3, 70, pixels)
    covered, marked = np.zeros(80), np.zeros(80, bool)
    for start, end in zip(lane.starts, lane.ends, strict=True):
        covered[start:end], marked[start : max(end, start + 1)] = 1, True

    assert lane.busy(edges) == pytest.approx([part.mean() for part in np.split(covered, edges)[1:-1]])
    assert (level_of_detail.shades(lane, edges).levels > 0).tolist() == [
        part.any() for part in np.split(marked, edges)[1:-1]
    ]


def test_a_frame_is_small_when_zoomed_out_and_exact_when_zoomed_in():
    trace = launches(200_000)
    tracks = Tracks(trace)
    start = int(trace.kernels["start_ns"][150_000]) - START_NS

    whole = level_of_detail.frame(tracks, level_of_detail.pixel_edges(0, tracks.span_ns, 1000), range(3))
    close = level_of_detail.frame(tracks, level_of_detail.pixel_edges(start - 10, start + 10, 1000), range(3))

    assert len(json.dumps(whole)) < 10_000
    assert set(base64.b64decode(whole["dense"][2]["levels"])) == {1 + round(254 * 0.2)}
    assert (close["bars"]["event"], close["bars"]["start"]) == ([150_000], [start])


def test_tracks_are_by_process_queue_thread_and_marker_level():
    made = launches(8, threads=2)
    markers = pd.DataFrame({"name": ["a", "b"], "depth": [0, 1], "start_ns": START_NS, "end_ns": START_NS + 9})
    other = made.calls[:1].assign(pid=8)
    trace = Trace(
        calls=pd.concat([made.calls, other], ignore_index=True),
        kernels=made.kernels,
        markers=markers.assign(pid=7, tid=70),
    )

    assert [f"{track.label} {track.detail}".strip() for track in Tracks(trace).tracks] == [
        *("Process 7", "Queue 0 Test device", "Queue 1 Test device"),
        *("Markers Thread 70", "Markers, level 2", "API calls Thread 70", "API calls Thread 71"),
        *("Process 8", "API calls Thread 70"),
    ]


def test_bad_times_are_counted_and_do_not_stretch_the_axis():
    trace = launches(10)
    trace.kernels = trace.kernels.astype({"state": str})
    trace.kernels.loc[3, ["start_ns", "end_ns", "state"]] = [0, 0, "bad_time"]
    trace.kernels.loc[4, "start_ns"] = pd.NA

    assert Tracks(trace).span_ns == 100_000
    assert "missing or invalid times: 2 events" in TimelineView(trace).render(Form.STATIC)


def test_counters_are_told_in_their_units():
    trace = launches(2)
    counters = trace.kernels[["name"]].assign(FetchSize=[1024.0, 3072.0])
    tracks = Tracks(Trace(kernels=trace.kernels, counters=counters))

    assert tracks.tracks[-1].detail == "up to 3.00 MiB"
    assert inspection(tracks, 0)["sections"]["Counters"] == {"FetchSize": "1.00 MiB"}


def test_a_counter_track_keeps_its_peak_and_says_that_it_is_simulated():
    trace = launches(5000)
    flops = np.where(np.arange(5000) == 1234, 900, 9)
    notes = pd.DataFrame({"counter": ["flops"], "simulated": [True]})
    tracks = Tracks(
        Trace(kernels=trace.kernels, counters=trace.kernels[["name"]].assign(flops=flops), counter_notes=notes)
    )

    bars = level_of_detail.frame(tracks, level_of_detail.pixel_edges(0, tracks.span_ns, 100), range(3, 4))["bars"]

    assert (tracks.tracks[-1].label, tracks.tracks[-1].detail) == ("flops", "simulated, up to 900")
    assert len(bars["event"]) <= 51
    assert bars["event"][bars["height"].index(1)] == 1234
    assert inspection(tracks, 1234)["sections"]["Counters"] == {"flops": "900 (simulated)"}


def test_a_real_kernel_is_described_and_linked_to_its_call_and_back(bench):
    with rcpnb.profile() as profile:
        bench.run("add", 1).wait()
    tracks = Tracks(profile._trace)

    kernel = inspection(tracks, 0)
    call = inspection(tracks, kernel["links"][0]["event"])

    assert (kernel["title"], kernel["sections"]["Kernel"]["Global size"]) == ("add", "64")
    assert kernel["sections"]["Arguments"]["work_dim"] == "1"
    assert "self.kernels[name]" in kernel["sections"]["Kernel"]["Code"]
    assert (call["title"], call["sections"]["Call"]["Status"]) == ("clEnqueueNDRangeKernel", "CL_SUCCESS")
    assert call["links"][0]["event"] == 0


@pytest.mark.parametrize(
    ("pick", "expected"),
    [
        (lambda trace: trace.kernels.iloc[[5, 2]], [("kernels", 2), ("kernels", 5)]),
        (lambda trace: trace.calls[["name", "duration_ns"]][3:4], [("calls", 3)]),
        (lambda trace: trace.kernels.loc[4], [("kernels", 4)]),
        (lambda trace: pd.DataFrame({"rule": "x", "call": pd.array([6, None])}), [("calls", 6)]),
        (lambda trace: trace.kernels[:0], []),
        (lambda trace: None, []),
    ],
)
def test_select_takes_rows_and_its_own_selection(pick, expected):
    trace = launches(10)
    view = TimelineView(trace)

    for rows in (lambda: pick(trace), lambda: view.selection):
        view.select(rows())
        assert selected(view) == expected


@pytest.mark.parametrize(
    "pick",
    [
        lambda kernels: kernels.assign(start_ns=kernels["start_ns"] + 1),
        lambda kernels: kernels[4:].reset_index(drop=True),
        lambda kernels: kernels.groupby("name", observed=True).first(),
        lambda kernels: kernels["duration_ns"] > 0,
        lambda kernels: "gemm",
    ],
)
def test_select_refuses_what_is_not_rows_of_this_profile(pick):
    trace = launches(10)

    with pytest.raises(rcpnb.RcpnbError, match="rows of this profile"):
        TimelineView(trace).select(pick(trace.kernels))


def selected(view):
    return list(zip(view.selection["table"], view.selection.index, strict=True))


def drag(view, start, end):
    view._answer({"kind": "range", "start": start, "end": end, "search": ""})


def on_show(view):
    return view.widget.data["selection"]


def test_all_views_of_a_profile_share_the_selection():
    p, other = rcpnb.Profile(launches(10)), rcpnb.Profile(launches(10))
    report, before = ReportView(p._trace), p.timeline()
    assert report.widget
    assert "markup" not in on_show(before)

    drag(report.view(TimelineView), 19_500, 23_500)

    for view in (before, p.timeline(), p.source_view()):
        assert selected(view) == [("kernels", 2), ("calls", 2)]
    assert on_show(before)["range"] == on_show(p.timeline())["range"] == [19_500, 23_500]
    assert selected(other.timeline()) == []

    p._trace.kernels = p.kernels.sort_values("duration_ns")
    p.timeline().select(p.kernels.loc[7])
    for view in (before, report.view(TimelineView), p.timeline()):
        assert on_show(view)["reveal"]["start"] == 73_000


def test_a_selection_keeps_no_profile_alive():
    view = TimelineView(trace := launches(10))
    assert view.widget
    view.select(trace.kernels)
    view.close()
    alive = weakref.ref(trace)
    del view, trace
    gc.collect()

    assert alive() is None


def test_a_search_finds_a_kernel_as_printed_and_without_its_namespaces():
    functor = "at::native::(anonymous namespace)::launch_clamp_scalar(at::TensorIteratorBase&)::{lambda()#1}"
    labels = Tracks(
        launches(4, names=(f"void at::native::vectorized_elementwise_kernel<4, {functor}>(int)", "k"))
    ).labels

    for text in (
        "launch_clamp_scalar in vectorized",
        "vectorized_elementwise_kernel<4, launch_clamp_scalar",
        "at::native",
    ):
        assert labels.matching(text).sum() == 1
