"""One library set up for one kind of work, in each module. Only a trial imports them.

A *mediator* module has two async context managers:

- `commands(counter, layers)` yields `invoke, command`.
- `cascade(counter)` yields `invoke, command, settle`; `settle` is None where a command returns
  only after its subscribers.

A *queue* module has `Queue(trial, shop, **options)`, an async context manager with:

- `fill(count)`, which stores messages while nothing consumes;
- `start(seen, write=False)`, which consumes: it ships the order if `write`, then calls `seen(id)`;
- `place(id)`, which commits an order and its message together;
- `check_empty()`, called last, which waits until every message is recorded as done, or raises.

A *workflow* module has the async context manager `workflows(trial, step, seen)`. It yields
`start(id)` and `results()`; a run is `step` three times over, then `seen(id)`.
"""

import importlib


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
