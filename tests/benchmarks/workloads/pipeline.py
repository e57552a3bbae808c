from ..workload import Workload
from .invoke import nanoseconds

pipeline = Workload("pipeline", "one command through 3 middleware", "ns", 200_000, 10_000)
pipeline.row("ferrite", nanoseconds, library="ferrite", layers=3, target=2)
for peer in "pymediate", "mediatorx", "kerux":
    pipeline.peer(peer, nanoseconds, library=peer, layers=3)
