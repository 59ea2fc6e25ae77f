"""Clocks, memory gauges and tables."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
GAUGE_SECONDS = 0.05  # between readings of memory, each of which takes a millisecond or two from what is timed


def is_picked(name, only):
    """Whether `-k` picks a case: its name has the text, or one of several that `|` parts."""
    return any(text in name for text in only.split("|"))


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def best(call, budget=1.0, most=15):
    """The shortest of as many runs as fit the budget."""
    times = [seconds(call)]
    while sum(times) < budget and len(times) < most:
        times.append(seconds(call))
    return min(times)


@contextmanager
def peak_memory(process, with_children=False):
    """Gives a list whose one item is the most that the process has held so far, in MB."""
    peak, ended = [0], threading.Event()

    def watch():
        while not ended.wait(GAUGE_SECONDS):
            with suppress(psutil.Error):  # One has just ended.
                family = [process, *(process.children(recursive=True) if with_children else ())]
                peak[0] = max(peak[0], sum(each.memory_info().rss for each in family) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        ended.set()


def python(*arguments, env=None, cwd=ROOT, with_children=True):
    """Run a fresh interpreter, and give its wall time, the peak MB of it and its workers, and its output.

    One that ends before the first reading has no peak.
    """
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=cwd, env=env, **pipes)
    with peak_memory(process, with_children) as peak:
        out, err = process.communicate()
    if process.returncode:
        raise RuntimeError(err)
    return time.perf_counter() - began, peak[0] or None, out


def table(title, *headings):
    """Start a Markdown table, and give the function that prints a row of it."""

    def row(*cells):
        print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*headings)
    print("|" + "---|" * len(headings))
    return row


def _cell(value):
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
