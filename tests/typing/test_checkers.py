"""What mypy and pyright make of usage.py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

USAGE = Path(__file__).with_name("usage.py")
ARGUMENTS = {
    # A cache of its own, which lasts between runs and which no other mypy is writing.
    "mypy": ["--strict", "--follow-imports=silent", "--cache-dir=.mypy_cache/usage"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", ARGUMENTS)
def test_replies_are_inferred_and_mistakes_rejected(checker, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # Or it looks online for updates.
    command = [sys.executable, "-m", checker, *ARGUMENTS[checker], USAGE]
    done = subprocess.run(command, cwd=USAGE.parents[2], capture_output=True, text=True)
    errors = {int(line) for line in re.findall(r"usage\.py:(\d+):(?:\d+ -)? error", done.stdout)}
    lines = enumerate(USAGE.read_text().splitlines(), 1)
    assert errors == {n for n, line in lines if line.endswith("# rejected")}, done
