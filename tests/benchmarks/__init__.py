"""Ferrite beside its peers: `python -m tests.benchmarks --help`.

`workloads/` says what is measured, and every module there is found by itself. `rigs/` sets each
library up, with its tuning. Each trial has a process, a database and broker names of its own.
"""
