"""The long form of the differential test. `-k 100:200` runs just those seeds."""

from collections import Counter

from benchmarks.measure import table
from tests.differential.check import findings, random_case

COMBINATIONS = 3_000
VERDICTS = ("same", "within chance", "both refuse", "DIFFERENT")
WAYS = {"auto": "auto against refit", "loop": "a literal loop against refit", "split": "split against whole"}


def main(only):
    counts = Counter()
    for seed in range(*map(int, only.split(":"))) if only else range(COMBINATIONS):
        case = random_case(seed)
        for way, found in findings(case).items():
            counts[way, found.engine, found.verdict] += 1
            if found.verdict == "DIFFERENT":
                print(f"Seed {seed}, {WAYS[way]}, on {found.engine}: {case.description}\n  {found.detail}", flush=True)
    row = table("Differential run", "comparison", "engine", *VERDICTS)
    for way, engine in sorted({key[:2] for key in counts}):
        row(WAYS[way], engine, *(counts[way, engine, verdict] for verdict in VERDICTS))
