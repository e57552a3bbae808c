"""Runs the examples of README.md and docs/, and checks their links.

The convention for a page:

- Every block fenced as `python` runs, in order, in one module of the page's own, in an empty
  working directory. Nothing can be skipped. Blocks with a top-level `await` share one event loop;
  the others run outside it, so they may call `asyncio.run`.
- A block fenced as `text output` is what the `python` block before it must print. In it, `...`
  stands for any text.
- If the page's code mentions `database_url`, that name is the URL of an empty PostgreSQL
  database. If it mentions `broker_url`, that is the URL of a RabbitMQ broker.

A new page under docs/ needs a row in the README's table, and a new name in `ferrite.__all__`
needs a line in docs/api.md.
"""

import ast
import asyncio
import doctest
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt

import ferrite
import ferrite.testing
import ferrite.workflows

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
GUIDES = sorted(ROOT.glob("docs/**/*.md"))
EVERY_PAGE = sorted([*ROOT.glob("*.md"), *ROOT.glob("adr/*.md"), *ROOT.glob("samples/**/*.md")])
EVERY_PAGE += GUIDES


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Each python block with the output that it must print, or None."""
    found = []
    for token in tokens(page):
        if token.type == "fence" and token.info.split()[:1] in (["python"], ["py"]):
            found.append([token, None])
        elif token.type == "fence" and token.info.split() == ["text", "output"]:
            assert found and found[-1][1] is None, f"{page}:{token.map[0] + 1} follows no example"
            found[-1][1] = token.content
    return found


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            target = child.attrGet("href") or child.attrGet("src")
            if target and not re.match(r"[a-z]+:", target):
                yield target


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[n + 1].content for n, each in enumerate(parsed) if each.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture
def module(page, request, tmp_path, monkeypatch):
    module = ModuleType("example")
    code = "".join(block.content for block, _ in examples(page))
    if "database_url" in code:
        module.database_url = request.getfixturevalue("postgres_url")
    if "broker_url" in code:
        module.broker_url = request.getfixturevalue("rabbitmq").url
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    return module


@pytest.fixture
def runner(module):
    with asyncio.Runner() as runner:
        yield runner


@pytest.mark.parametrize("page", [p for p in (README, *GUIDES) if examples(p)], ids=name_of)
def test_examples_run_and_print_what_they_say(page, module, runner, capsys):
    for block, expected in examples(page):
        line = block.map[0] + 1
        # The padding makes tracebacks point at the page's own lines.
        source = "\n" * line + block.content
        code = compile(source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        result = eval(code, vars(module))
        if inspect.iscoroutine(result):
            runner.run(result)
        printed = capsys.readouterr().out
        if expected is not None:
            matches = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
            assert matches, f"{name_of(page)}:{line} printed:\n{printed}\ninstead of:\n{expected}"


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_relative_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor and target.suffix == ".md":
            assert anchor in anchors(target), link


def test_the_readme_lists_every_page():
    linked = {link.partition("#")[0] for link in links(README)}
    assert {name_of(page) for page in GUIDES} - linked == set()


@pytest.mark.parametrize(
    "package", [ferrite, ferrite.workflows, ferrite.testing], ids=lambda each: each.__name__
)
def test_the_api_reference_has_every_public_name(package):
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if not re.search(rf"`{name}\b", reference)] == []
