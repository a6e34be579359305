"""Costs by line against Nsight Compute's source page, in accuracy and time. Needs an NVIDIA GPU that is not in use."""

import csv
import re
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import line_kernels
from harness import in_new_process, seconds, show
from IPython.core.interactiveshell import InteractiveShell

import rcpnb
from rcpnb.widgets.base.form import Form

LAUNCHES = 1000


def ours(name):
    """As in a notebook, earlier cells have loaded rcpnb and built the kernel, with no flag."""
    rcpnb.load_ipython_extension(InteractiveShell.instance())
    launch, wait = line_kernels.KERNELS[name]()
    profiles = []

    def loop():
        for _ in range(LAUNCHES):
            launch()
        wait()

    def annotate():
        with rcpnb.profile(kernel_lines=True) as profile:
            launch()
            wait()
        profiles.append((profile, profile.code_view().render(Form.STATIC)))

    def sampled_loop():
        with rcpnb.profile(kernel_lines=True):
            launch()
            return seconds(loop)

    loop()
    # The plain loop comes first, as a profile's helpers take a moment to leave the GPU.
    times = {"plain": seconds(loop), "first": seconds(annotate), "again": seconds(annotate), "sampled": sampled_loop()}
    for profile, _ in profiles:
        assert profile.kernel_lines["text"].notna().any(), profile.info["warnings"]
    return profiles[0][0].kernel_instructions, times


def theirs(name, folder):
    """Its samples by offset, with their file and line. It runs the one section that the page needs.

    It cannot join a running Python, so its time includes the program's start.
    """
    report, pages = Path(folder, f"{name}.ncu-rep"), []
    program = [sys.executable, line_kernels.__file__, name, "--lines"]

    def annotate():
        options = ["-k", f"regex:{name}", "--section", "SourceCounters", "--import-source", "yes", "-o", report]
        options += ["--clock-control", "none", "--cache-control", "none"]  # as the kernel runs in a program
        subprocess.run(["ncu", *options, *program], check=True, stdout=sys.stderr)
        page = ["ncu", "-i", report, "--page", "source", "--print-source", "cuda,sass", "--csv"]
        pages.append(subprocess.run(page, check=True, capture_output=True, text=True).stdout)

    spent_s, rows, file, line, column = seconds(annotate), {}, "", 0, 0
    for row in csv.reader(pages[0].splitlines()):
        if row[:1] == ["File Path"]:
            file = row[1]
        elif row[:1] == ["Line No"]:
            column = row.index("# Samples")
        elif row and row[0].isdecimal():
            line = int(row[0])
        elif len(row) > 2 and re.fullmatch("0x[0-9a-f]+", row[2]):
            rows.setdefault(int(row[2], 16), []).append((file, line, int(row[column])))
    return {address - min(rows): listed for address, listed in rows.items()}, spent_s


def largest_difference(instructions, page):
    """ncu lists an inlined instruction under each of its lines, and Triton's library code under the library's."""
    differences, total = Counter(), sum(listed[0][2] for listed in page.values())
    for row in instructions.dropna(subset="line").itertuples():
        differences[row.line] += row.share_pct
        if listed := page.get(row.address):
            lines = [line for file, line, _ in listed if "-packages/" not in file] or [row.line]
            differences[row.line if row.line in lines else lines[0]] -= 100 * listed[0][2] / total
    return max(map(abs, differences.values()))


def compare(name):
    instructions, times = in_new_process(ours, name)
    ratio, plain = times["sampled"] / times["plain"], f"plain {times['plain']:.3f} s"
    show(f"{name}: {LAUNCHES:,} launches, after the first", ratio, "x", at_most=2, baseline=plain)
    with tempfile.TemporaryDirectory() as folder:
        page, ncu_s = theirs(name, folder)
    for what, spent_s in (
        ("time to annotated source", times["again"]),
        ("the same in a first profile", times["first"]),
    ):
        show(f"  {what}", spent_s / ncu_s, "x", at_most=1 / 3, baseline=f"{spent_s:.2f} s, ncu {ncu_s:.2f} s")
    show("  largest difference in a line's share", largest_difference(instructions, page), "points", at_most=5)


if __name__ == "__main__":
    for name in sys.argv[1:] or line_kernels.KERNELS:
        try:
            compare(name)
        except Exception:
            traceback.print_exc()
            show(f"{name}: failures", 1, "", at_most=0)
