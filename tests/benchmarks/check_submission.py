"""`leakgauge check` on 30 tables of 5,000 records, against pandas and one HiGHS program.

Each side is a whole command, and the plain script is told any filter. Then the records, and the
tables, are multiplied by ten.
"""

import subprocess
import sys
import time
from itertools import combinations, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

BASELINE = """
from pathlib import Path
import numpy as np, pandas as pd
from scipy.optimize import linprog
from scipy.sparse import csr_array, vstack

people, blocks, counts = pd.read_csv("people.csv"), [], []
for path in sorted(Path("outputs").iterdir()):
    table = pd.read_csv(path)
    keys = list(table.columns[:-2])
    rows = people[people["age"] < 65] if path.stem.endswith("_1") else people
    cell = rows[keys].merge(table[keys].reset_index(), how="left", on=keys)["index"]
    entries = np.ones(len(rows)), (cell, rows.index)
    blocks.append(csr_array(entries, shape=(len(table), len(people))))
    counts += table["yes"].tolist()
costs = np.random.default_rng(0).normal(size=len(people))
assert linprog(costs, A_eq=vstack(blocks), b_eq=counts, bounds=(0, 1)).success
"""
CHECK = ["-m", "leakgauge", "check", "people.csv", "outputs", "--secret", "ill"]


def submission(folder, records, tables, cohort=False):
    """Tables by pairs of columns. With `cohort`, half are given again without the oldest five."""
    random = np.random.default_rng(0)
    levels = [2, 3, 4, 5, 6] * 5
    columns = {f"c{k}": random.integers(0, count, records) for k, count in enumerate(levels)}
    people = pd.DataFrame(columns).map("v{}".format)
    people["age"] = np.where(np.arange(records) < 5, 80, random.integers(18, 65, records))
    people["ill"] = np.where(random.random(records) < 0.35, "yes", "no")
    people.to_csv(folder / "people.csv", index=False)
    (folder / "outputs").mkdir()
    pairs = sorted(combinations(columns, 2), key=lambda pair: int(pair[1][1:]))
    parts = [people, people[people["age"] < 65]] if cohort else [people]
    for number, pair in enumerate(islice(pairs, tables // len(parts))):
        for which, part in enumerate(parts):
            table = pd.crosstab([part[column] for column in pair], part["ill"])
            table.to_csv(folder / "outputs" / f"table_{number}_{which}.csv")


def seconds(folder, arguments, codes=(0,), runs=2):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
        times.append(time.perf_counter() - start)
        if done.returncode not in codes:
            sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
    return min(times)


def main():
    with TemporaryDirectory() as name:
        submission(Path(name), 5000, 30)
        plain, first = seconds(name, ["-c", BASELINE]), seconds(name, CHECK, (0, 3))
    print(
        f"check, 30 tables: {first / plain:.1f} times the plain script"
        f" ({first:.1f} s against {plain:.1f} s)"
    )
    with TemporaryDirectory() as name:
        submission(Path(name), 5000, 30, cohort=True)
        plain, broken = seconds(name, ["-c", BASELINE]), seconds(name, CHECK, (3,))
    print(
        f"check, with a cohort to find, proofs and advice: {broken / plain:.1f} times"
        f" ({broken:.1f} s against {plain:.1f} s)"
    )
    for what, records, tables in (("records", 50_000, 30), ("tables", 5000, 300)):
        with TemporaryDirectory() as name:
            submission(Path(name), records, tables)
            larger = seconds(name, CHECK, (0, 3), runs=1)
        print(f"check, ten times the {what}: {larger / first:.1f} times as long ({larger:.1f} s)")


if __name__ == "__main__":
    main()
