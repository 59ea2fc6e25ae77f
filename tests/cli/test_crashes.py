"""A model that takes its process with it."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="The command is supervised by a fork.")
SUPERVISED = """
import ctypes, os, sys, time
from daskboot.cli.crashes import supervise
supervise(["own.py:model"])
"""


def start(code):
    return psutil.Popen(
        [sys.executable, "-c", SUPERVISED + code],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize(("code", "words"), [("ctypes.string_at(0)", "SIGSEGV"), ("os._exit(0)", "status 0")])
@pytest.mark.system
def test_a_sudden_end_names_the_model_and_gives_status_1(code, words):
    process = start(code)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert words in line
    assert "own.py:model" in line


def test_an_orderly_end_keeps_its_status():
    process = start("sys.exit(2)")
    assert (process.communicate(), process.returncode) == (("", ""), 2)


@pytest.mark.parametrize("send", [os.kill, getattr(os, "killpg", None)])
def test_ctrl_c_arrives_once(send):
    process = start("try: print(flush=True); time.sleep(60)\nexcept KeyboardInterrupt: time.sleep(0.1); print('saved')")
    process.stdout.readline()
    send(process.pid, signal.SIGINT)
    assert process.communicate(timeout=30) == ("saved\n", "")


def test_killing_the_command_kills_its_fork():
    process = start("print(flush=True); time.sleep(60)")
    process.stdout.readline()
    process.kill()
    assert process.communicate(timeout=30) == ("", "")  # The fork held these pipes open.


@pytest.mark.system
def test_the_command_line_reports_a_model_that_crashes(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n" + "".join(f"{i},{i / 3}\n" for i in range(30)))
    (tmp_path / "own.py").write_text(
        "import ctypes\nfrom sklearn.dummy import DummyRegressor\n"
        "class Crash(DummyRegressor):\n    def fit(self, X, y):\n        ctypes.string_at(0)\nmodel = Crash()"
    )
    command = [sys.executable, "-m", "daskboot", "run", "data.csv", "--target", "y", "--model", "own.py:model"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "SIGSEGV while running own.py:model" in done.stderr
