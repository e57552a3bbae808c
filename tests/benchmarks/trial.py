"""The process that runs one trial, so that no library's globals or garbage burden another."""

import asyncio
import json
import pickle
import sys
from pathlib import Path


def main():
    measure, trial, use_uvloop = pickle.load(sys.stdin.buffer)
    run = asyncio.run
    if use_uvloop:
        from uvloop import run
    try:
        outcome = {"figure": run(measure(trial)), "notes": trial.notes}
    except ModuleNotFoundError as missing:
        outcome = {"absent": f"{missing.name} is not installed"}
    Path(sys.argv[1]).write_text(json.dumps(outcome))


if __name__ == "__main__":
    main()
