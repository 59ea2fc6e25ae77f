import argparse
import os
import platform
import warnings
from importlib import import_module
from importlib.metadata import version

from joblib import cpu_count

SUITES = {
    "everyday": "22 models as people write them, on real tables: warm, at ten times the rows, and from a cold start",
    "tuned": "36 models as notebooks and tutorials tune them, timed in the same four ways",
    "engines": "each fast engine beside the peers",
    "others": "models with no compiled engine beside the peers, and the time to equal accuracy",
    "cold": "whole commands from a cold start, and first runs that compile",
    "shapes": "each engine beside refitting, with many classes, features, outputs or neighbours",
    "growth": "time and memory at ten times the rows, and at ten times the resamples",
    "features": "each source, loss, scheme, verb and report, through the API and the command line",
    "overheads": "what a sweep, the standard errors and a checkpoint add",
    "scoring": "the AUC of each resample, beside a joblib loop",
    "coverage": "a simulation of the intervals, of tol, and of the terms against their true values",
    "groups": "a simulation of how few groups can show a variance",
    "ties": "a simulation of how often equally good models are told apart, and better ones found",
    "segments": "a simulation of how often the intervals of `by` cover",
    "differential": "random models on untidy tables: engines, refitting, a literal loop and the split path",
    "diagnosis": "diagnose against the truth, its projection on real tables, and its cost",
    "advice": "the advice to tune, followed on public tables, beside a random search",
    "parquet": "boosting, GLMs and diagnose on millions of rows and small workers, beside the libraries' streamed fits",
    "large": "data larger than the workers' memory, and many small files",
    "scheduling": "64 worker threads, 100,000 tasks, and kills at random moments",
}

if __name__ == "__main__":
    listing = "\n".join(f"  {name:12}{text}" for name, text in SUITES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="everyday by default, or all")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases whose name has this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "all"}:
        parser.error(f"no suite {unknown.pop()!r}")
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    packages = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "numba", "distributed"))
    print(f"{cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}")
    for suite in SUITES if "all" in arguments.suites else arguments.suites or ["everyday"]:
        import_module(f"benchmarks.{suite}").main(arguments.k)
