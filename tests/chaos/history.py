"""The checks. Each takes what was recorded, and gives the promises that it shows broken."""

import itertools
import re
from collections import Counter, defaultdict

from . import app

EFFECTS = "SELECT what, n, key, at FROM effects ORDER BY position"


def check_effects(load, rows):
    """A dict from each kind of failure to its cases."""
    counts = Counter((what, n) for what, n, _, _ in rows)
    last, disordered = {}, []
    for what, n, key, _ in rows:
        if key is not None:
            if n < last.get((what, key), 0):
                disordered.append((what, n, f"after {last[what, key]}"))
            last[what, key] = n
    return _found(
        lost=sorted(load.effects - counts.keys()),
        repeated=sorted(effect for effect, count in counts.items() if count > 1),
        unexpected=sorted(counts.keys() - load.effects),
        disordered=disordered,
        early=[n for what, n, _, at in rows if what == "delayed" and at < load.due[n] - 0.001],
    )


def terms(outputs):
    """For each fencing token, the times at which each process acted under it."""
    found = defaultdict(lambda: defaultdict(list))
    for process, output in enumerate(outputs):
        for token, at in re.findall(r"leading (\d+) (\d+\.\d+)", output):
            found[int(token)][process].append(float(at))
    return dict(sorted(found.items()))


def check_leaders(terms):
    overlaps, successor_began = [], float("inf")
    for token, holders in reversed(terms.items()):
        beats = sorted(itertools.chain(*holders.values()))
        stale = [at for at in beats if at > successor_began]
        if len(holders) > 1 or (stale and not _woke_late(beats, stale)):
            overlaps.append(token)
        successor_began = min(successor_began, beats[0])
    return _found(two_leaders=overlaps, no_leader=[] if terms else ["ever"])


def _woke_late(beats, stale):
    """A process that stood still can act in the turns of its loop that it takes to cancel it."""
    last = beats[-len(stale) - 2 :]
    stood_still = len(beats) == len(stale) or last[-1] - last[0] > app.BEAT * (len(last) + 3)
    return len(stale) <= 2 and stood_still


def _found(**failures):
    return {kind.replace("_", " "): cases for kind, cases in failures.items() if cases}
