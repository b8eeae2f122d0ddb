"""Real tables that live outside the project. A test that reads one skips when it is absent."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_table(name):
    path = FOLDER / name
    if not path.is_file():
        pytest.skip(f"the real table {name} is not beside this checkout")
    return path
