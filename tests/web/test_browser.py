"""The pages in headless Chromium, mounted under a prefix."""

import json
import os
import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.web.conftest import MARKUP, RUN, TOKEN

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.skipif(
    not CHROMIUM and os.environ.get("FERRITE_REQUIRE_SERVERS") != "1", reason="needs chromium"
)


@pytest.fixture
async def page(url):
    """Signed in by way of a deep link. It may ask no other server, and break no policy."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page = await browser.new_page()
        asked, logged = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: logged.append(message.text))
        await page.goto(f"{url}/dead-letters/list?queue=payments")
        await page.get_by_label("token").fill(TOKEN)
        await press(page, "Sign in")
        await expect(page.get_by_text("queue: payments")).to_be_visible()
        yield page
        await browser.close()
    assert [each for each in asked if not each.startswith(url)] == []
    assert [each for each in logged if "Content Security Policy" in each] == []


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).click()


async def visit(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def test_mending_by_hand(host, bank, page):
    bank.broken = False
    await visit(page, "Dead letters")
    await press(page.get_by_role("row").filter(has_text="ValueError"), "Replay")
    await press(page, "Yes, replay")
    await expect(page.get_by_role("status")).to_have_text("Replayed 1 dead letter.")
    await host.bus.wait_until_settled()
    assert bank.charged == ["b"]

    await press(page, "Discard")
    await press(page, "Go back")
    assert len(await host.dead_letters.list()) == 1
    await press(page, "Discard")
    await press(page, "Yes, discard")
    await expect(page.get_by_text("No dead letters")).to_be_visible()

    await visit(page, "Scheduled")
    await expect(page.get_by_role("status")).to_have_count(0)
    await press(page, "Cancel")
    await press(page, "Yes, cancel")
    await expect(page.get_by_text("Nothing is scheduled")).to_be_visible()

    await visit(page, "Queues")
    await press(page.locator("section").filter(has_text="payments"), "Pause")
    await expect(page.get_by_text("Queue 'payments' is paused")).to_be_visible()
    await press(page, "Resume")
    await expect(page.get_by_role("status")).to_have_text("Resumed the queue.")

    await press(page, "Sign out")
    await expect(page.get_by_role("heading")).to_have_text("Sign in")


async def test_a_run_is_signalled_approved_and_retried(host, bank, mailbox, page, url):
    await visit(page, "Runs")
    await page.get_by_role("link", name=RUN).click()
    await press(page, "Signal")
    await page.get_by_label("JSON").fill(json.dumps({"condition": MARKUP}))
    await press(page, "Send")
    await expect(page.get_by_role("status")).to_have_text("Sent the signal.")
    await host.bus.wait_until_settled()

    approver = await page.context.browser.new_page()
    await approver.goto(f"{url}/approve?token={mailbox[0]}")
    await approver.get_by_label("Comment").fill(MARKUP)
    await press(approver, "Approve")
    await expect(approver.get_by_role("heading")).to_have_text("You approved")
    await host.bus.wait_until_settled()

    await page.reload()
    await expect(page.get_by_text(f"comment: {MARKUP}")).to_be_visible()
    await expect(page.locator(".error")).to_contain_text("cannot pay ********")
    bank.broken = False
    await press(page, "Retry")
    await press(page, "Yes, retry")
    assert await host.bus.run(RUN).result(timeout=20) is True


async def test_every_page_keeps_text_as_text_and_fits_a_phone(page, url):
    await page.set_viewport_size({"width": 390, "height": 800})
    waiting, seen, quoting = {f"{url}/"}, set(), set()
    while waiting:
        seen.add(address := waiting.pop())
        assert (await page.goto(address)).status == 200, address
        assert await page.locator("#injected").count() == 0, address
        assert not re.search("4242|eyes|crumbs|1234-5678", await page.content()), address
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390, address
        if "<img src=x id=injected>" in await page.inner_text("main"):
            quoting.add(address.removeprefix(url).partition("?")[0])
        waiting |= set(await page.evaluate("[...document.links].map(a => a.href)")) - seen
    assert quoting == {
        "/dead-letters",
        "/dead-letters/list",
        "/dead-letters/show",
        "/runs",
        "/runs/show",
        "/sagas",
        "/sagas/show",
        "/scheduled",
    }

    await visit(page, "Sagas")
    await page.get_by_label("Id").fill(MARKUP)
    await press(page, "Find")
    await expect(page.get_by_role("heading", level=1)).to_have_text(f"Saga {MARKUP}")
