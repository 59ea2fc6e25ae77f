"""Clocks, memory gauges and tables."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]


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
def peak_memory(process):
    """Gives a list whose one item is the most that the process has held so far, in MB."""
    peak, ended = [0], threading.Event()

    def watch():
        with suppress(psutil.Error):
            while not ended.wait(0.01):
                peak[0] = max(peak[0], process.memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        ended.set()


def python(*arguments, env=None):
    """Run a fresh interpreter, and give its wall time, its peak memory in MB and its output."""
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, env=env, **pipes)
    with peak_memory(process) as peak:
        out, err = process.communicate()
    if process.returncode:
        raise RuntimeError(err)
    return time.perf_counter() - began, peak[0], out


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
