"""Approvals and progress."""

import asyncio
import re
from dataclasses import dataclass

import pytest

from ferrite import Flow, WiringError
from ferrite.workflows import InvalidTokenError, RunFailedError

from .kit import SECRET, Go, Packed, running

NEWER = "a secret that is only for tests, 2"


def asking(mailed, **options):
    async def mail(id: str, tokens: dict[str, str]) -> None:
        mailed[id] = tokens

    async def go(command: Go, flow: Flow):
        approval = await flow.approval("sign-off", timeout=100, **options)
        await flow.step("mail", mail, flow.id, approval.tokens, undo=lambda _: mailed.pop(flow.id))
        decision = await approval.wait()
        await flow.sleep("replay", 1)
        return [bool(decision), [[vote.approver, vote.comment] for vote in decision.votes]]

    return go


async def test_an_altered_reused_or_expired_token_is_refused_and_changes_nothing(database):
    mailed = {}
    async with running(database, asking(mailed)) as host:
        used, expired, cancelled = [await host.bus.start(Go(), id=id) for id in "uec"]
        await host.after(99)
        token, late, moot = (mailed[id][""] for id in "uec")
        assert re.fullmatch(r"[\w.-]+", token, re.ASCII)
        altered = [token[:n] + "AB"[c == "A"] + token[n + 1 :] for n, c in enumerate(token)]
        spliced = f"{late.partition('.')[0]}.{token.partition('.')[2]}"
        before = await used.history()
        for each in (*altered, spliced, token + "=", token[:-1], "", "é", "\0", None):
            with pytest.raises(InvalidTokenError, match="altered"):
                await host.workflows.redeem(each)
        assert (await host.workflows.check(token)).run_id == "u"
        assert await used.history() == before

        tries = [host.workflows.redeem(token, comment="fine") for _ in range(5)]
        found = await asyncio.gather(*tries, return_exceptions=True)
        assert sum(isinstance(each, InvalidTokenError) for each in found) == 4
        await cancelled.cancel()
        await host.after(1)
        for each in (token, late, moot):
            with pytest.raises(InvalidTokenError):
                await host.workflows.redeem(each, approved=False)
        assert await used.result(5) == [True, [["", "fine"]]]
        with pytest.raises(RunFailedError, match="not decided in time"):
            await expired.result(5)
        assert list(mailed) == ["u"]


async def test_retrying_a_run_does_not_bring_expired_tokens_back(database):
    mailed = {}
    async with running(database, asking(mailed, approvers=["a", "b"], need=2)) as host:
        run = await host.bus.start(Go(), id="r")
        await host.after()
        tokens = mailed["r"]
        await host.workflows.redeem(tokens["a"])
        await host.after(100)
        await run.retry()
        await host.after()
        for token in tokens.values():
            with pytest.raises(InvalidTokenError):
                await host.workflows.redeem(token)
        with pytest.raises(RunFailedError, match="not decided in time"):
            await run.result(5)


async def test_approvers_must_be_distinct_and_one_can_reject(database):
    mailed = {}
    async with running(database, asking(mailed, approvers=["a", "b", "c"], need=2)) as host:
        passed, rejected = [await host.bus.start(Go(), id=id) for id in "pr"]
        await host.after()
        redeem = host.workflows.redeem
        for id in "pr":
            await redeem(mailed[id]["c"])
        with pytest.raises(InvalidTokenError, match="used"):
            await redeem(mailed["p"]["c"])
        await host.after(1)
        assert await passed.status() == "waiting"
        await redeem(mailed["p"]["a"])
        await redeem(mailed["r"]["b"], approved=False, comment="no")
        await host.after(1)
        assert await passed.result(5) == [True, [["c", ""], ["a", ""]]]
        assert await rejected.result(5) == [False, [["c", ""], ["b", "no"]]]


async def test_secrets_rotate_and_there_is_no_default(database):
    mailed = {}
    async with running(database, asking(mailed)) as host:
        await host.bus.start(Go(), id="r")
        await host.after()

    async def redeem(*secrets):
        async with running(database, more=lambda b: b.workflows(secrets=secrets)) as host:
            return await host.workflows.redeem(mailed["r"][""])

    with pytest.raises(WiringError, match="no default"):
        await redeem()
    with pytest.raises(InvalidTokenError):
        await redeem(NEWER)
    assert (await redeem(NEWER, SECRET)).name == "sign-off"
    with pytest.raises(ValueError, match="32 bytes"):
        await redeem("short")


@dataclass(frozen=True)
class Frame:
    percent: int


async def test_progress_is_followed_live_or_from_an_offset_with_no_repeats(database):
    async def go(command: Go, flow: Flow):
        async def inside(db: database.Connection) -> None:
            await flow.progress(Frame(50))

        async def plain() -> None:
            await flow.progress(Frame(75))

        await flow.progress(Frame(0))
        await flow.transaction("inside", inside)
        await flow.step("plain", plain)
        await flow.wait_for("packed", Packed)
        await flow.progress(Frame(100))

    async with running(database, go) as host, running(database) as other:
        run, seen = other.bus.run((await host.bus.start(Go())).id), []
        async with asyncio.timeout(20):
            async for frame in run.progress(Frame):
                seen.append(frame.percent)
                if frame.percent == 75:
                    await run.signal(Packed("t"))
        assert seen == [0, 50, 75, 100]
        assert [each async for each in run.progress(offset=3)] == [{"percent": 100}]
