"""`leakgauge protect` against `leakgauge check`, on 30 tables of 5,000 records.

Each side is a whole command. Then the error of the counts is measured against the stated one.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from check_submission import CHECK, seconds, submission

RUNS = 3


def error(folder, out):
    differences = [
        pd.read_csv(path)["yes"] - pd.read_csv(folder / out / path.name)["yes"]
        for path in (folder / "outputs").iterdir()
    ]
    return np.mean(np.concatenate(differences) ** 2)


def main():
    with TemporaryDirectory() as name:
        submission(folder := Path(name), 5000, 30)
        protect = [word.replace("check", "protect") for word in CHECK] + ["--epsilon", "1"]
        checking, outs = seconds(folder, CHECK, (0, 3), RUNS), [f"p{k}" for k in range(RUNS)]
        protecting = min(seconds(folder, [*protect, "--out", out], runs=1) for out in outs)
        record = json.loads((folder / "p0" / "protection.json").read_bytes())
        measured = np.sqrt(np.mean([error(folder, out) for out in outs]))
    print(
        f"protect, 30 tables: {protecting / checking:.1f} times as long as check"
        f" ({protecting:.1f} s against {checking:.1f} s)"
    )
    print(f"{record['mechanism']}: error {measured:.2f}, and {record['error']:.2f} stated")


if __name__ == "__main__":
    main()
