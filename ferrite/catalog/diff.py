"""What changed between two manifests, and whether that breaks stored messages or consumers."""

from collections.abc import Iterator
from dataclasses import dataclass

from ferrite.catalog.compatibility import unreadable
from ferrite.catalog.model import Manifest, ManifestError, MessageEntry, Schema

_NONE = {"type": "null"}


@dataclass(frozen=True)
class Change:
    #: A message's wire name, a saga's name or a listener's URI.
    subject: str
    what: str
    breaking: bool = True

    def __str__(self) -> str:
        return f"{self.subject}: {self.what}"


def diff(old: Manifest, new: Manifest) -> list[Change]:
    """The changes to named messages, subscribers, routes and sagas, the breaking ones first."""
    changes = list(_sagas(old, new))
    for before in filter(lambda each: each.named, old.messages):
        after = new.message(before.name)
        if after is None:
            what = (
                "was removed, so stored and incoming messages cannot be read. "
                f"If it was renamed, add aliases=[{before.name!r}]."
            )
            changes.append(Change(before.name, what))
        else:
            changes += _names(before, after)
            changes += _bodies(new, before, after)
            changes += _handlers(old, new, before, after)
            changes += _ways(old, new, before, after)
    for added in new.messages:
        if added.named and not any(map(old.message, added.names)):
            changes.append(Change(added.name, "was added.", breaking=False))
    if old.content_type != new.content_type:
        what = f"now writes {new.content_type}, which readers of {old.content_type} cannot read."
        changes.append(Change(new.application, what))
    return sorted(changes, key=lambda change: not change.breaking)


def _names(before: MessageEntry, after: MessageEntry) -> Iterator[Change]:
    name = before.name
    if before.kind != after.kind:
        yield Change(name, f"changed its kind from {before.kind} to {after.kind}.")
    if after.name != name:
        routed = bool(before.routes and after.routes)
        cost = ", which its consumers do not listen for" * routed
        yield Change(name, f"is now sent as {after.name}{cost}.", breaking=routed)
    for alias in before.aliases:
        if alias not in after.names:
            yield Change(name, f"lost the alias {alias}, so messages stored under it are stranded.")


def _bodies(new: Manifest, before: MessageEntry, after: MessageEntry) -> Iterator[Change]:
    name, found = before.name, []
    heard = bool(new.listeners_of(after.name))
    if before.kind != "stream":
        found += _refusals(name, "stored messages break", before.payload, after.payload)
        # During a deploy, the application's own older replicas are consumers too.
        if new.sends(after) or not heard:
            found += _refusals(name, "consumers break", after.payload, before.payload)
    if heard:
        found += _refusals(name, "callers break on the reply", after.reply or _NONE, before.reply)
    if after.routes:
        found += _refusals(name, "replies break", before.reply or _NONE, after.reply)
    yield from found
    had, has = ((each.payload or {}).get("properties", {}) for each in (before, after))
    if not found and before.payload != after.payload:
        notes = [f"`{field}` was added" for field in has if field not in had]
        notes += [f"`{field}` is no longer read" for field in had if field not in has]
        what = "; ".join(notes) or "its schema changed, compatibly"
        yield Change(name, f"{what}.", breaking=False)


def _refusals(name: str, who: str, written: Schema | None, read: Schema | None) -> list[Change]:
    if written is None or read is None:
        return []
    try:
        reasons = unreadable(written, read)
    except (AttributeError, LookupError, RecursionError, TypeError):
        raise ManifestError(
            f"The schema of {name} is malformed. Write the manifest again with `ferrite manifest`."
        ) from None
    return [Change(name, f"{who}: {reason}.") for reason in reasons]


def _handlers(
    old: Manifest, new: Manifest, before: MessageEntry, after: MessageEntry
) -> Iterator[Change]:
    now = new.handlers_of(after.name)
    for handler in old.handlers_of(before.name):
        stored = handler.durable and before.kind in ("command", "event")
        # Only an event's deliveries are stored under their handler's name.
        by_name = before.kind == "event"
        for name in (handler.name, *handler.aliases) if by_name and stored else (handler.name,):
            heirs = [each for each in now if not by_name or name in (each.name, *each.aliases)]
            if stored and not any(each.durable for each in heirs):
                what = f"stored deliveries to {name} would wait for a handler that is gone."
                fix = f" If it was renamed, add aliases=[{name!r}]." * (by_name and not heirs)
                yield Change(before.name, what + fix)
            elif not heirs:
                yield Change(before.name, f"is no longer handled by {name}.", breaking=False)


def _ways(
    old: Manifest, new: Manifest, before: MessageEntry, after: MessageEntry
) -> Iterator[Change]:
    for uri in before.routes:
        if uri not in after.routes:
            yield Change(before.name, f"is no longer sent to {uri}, so its consumers miss it.")
    for uri in after.routes:
        if uri not in before.routes:
            yield Change(before.name, f"is now sent to {uri}.", breaking=False)
    heard = new.listeners_of(after.name)
    for listener in old.listeners:
        if before.name in listener.takes and listener.uri not in heard:
            yield Change(before.name, f"is no longer taken from {listener.uri}, where it arrives.")


def _sagas(old: Manifest, new: Manifest) -> Iterator[Change]:
    now = {each.name: each for each in new.sagas}
    for saga in old.sagas:
        if saga.name in now:
            yield from _refusals(saga.name, "stored sagas break", saga.state, now[saga.name].state)
        else:
            yield Change(saga.name, "was removed, so its stored sagas are stranded.")
