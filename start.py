"""Run daskboot, or its tests, from a fresh clone with nothing but Python.

    python start.py demo        any daskboot command
    python start.py test        the tests; further arguments go to pytest

The first call installs what is needed into .venv.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra: str) -> None:
    stamp, project = HOME / f"installed{extra}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing into {HOME} ...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "-e", f".{extra}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed.")
    stamp.write_bytes(project)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("daskboot needs Python 3.11 or newer.")
    testing = sys.argv[1:2] == ["test"]
    install("[dev]" if testing else "")
    if testing:
        os.chdir(ROOT)
    command = [
        str(PYTHON),
        "-m",
        *(["pytest", "-n2", "--dist=loadfile", *sys.argv[2:]] if testing else ["daskboot", *sys.argv[1:]]),
    ]
    sys.exit(subprocess.call(command)) if os.name == "nt" else os.execv(command[0], command)
