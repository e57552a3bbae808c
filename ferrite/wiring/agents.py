"""Wiring agents."""

from collections.abc import Awaitable, Callable

from ferrite.dispatch.bus import Bus
from ferrite.dispatch.injection import Fixed
from ferrite.durability.agents import Agent, FencingToken
from ferrite.wiring.assembly import ADD_A_STORE, Assembly
from ferrite.wiring.signatures import Signature, read_signature


def make_agents(assembly: Assembly, bus: Callable[[], Bus]) -> list[Agent]:
    agents: dict[str, Agent] = {}
    for spec in assembly.spec.agents:
        signature = read_signature(spec.fn, assembly.problems)
        name, call = spec.name or signature.name, _call(assembly, signature, bus)
        if assembly.spec.store is None:
            what = "An agent needs a message store, which holds its lease."
            assembly.report(what, signature.where, ADD_A_STORE)
        elif name in agents:
            what = f"Two agents have the name {name!r}, so only one of them would run."
            assembly.report(what, signature.where, "give each its own, with .agent(fn, name=...).")
        else:
            agents[name] = Agent(name, call, assembly.spec.store)
    return list(agents.values())


def _call(
    assembly: Assembly, signature: Signature, bus: Callable[[], Bus]
) -> Callable[[FencingToken], Awaitable[object]]:
    special = {p.name: p.type for p in signature.parameters if p.type in (Bus, FencingToken)}
    others = [each for each in signature.parameters if each.name not in special]
    arguments = assembly.services.arguments(signature, others)
    fixed = {each.name: each.source.value for each in arguments if isinstance(each.source, Fixed)}
    if signature.style != "async" or len(fixed) < len(arguments):
        assembly.report(
            "An agent must be an async function of singletons, Bus and FencingToken. It has no "
            "attempt, so no providers or transaction.",
            signature.where,
            "move such work to a handler, and have the agent `await bus.invoke(...)`.",
        )

    def call(token: FencingToken) -> Awaitable[object]:
        given = {name: bus() if kind is Bus else token for name, kind in special.items()}
        running: Awaitable[object] = signature.fn(**fixed, **given)
        return running

    return call
