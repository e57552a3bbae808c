"""The distribution, as someone outside the checkout gets it. Nothing here needs a network."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(each.parent.name for each in ROOT.glob("ferrite*/__init__.py"))


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(Path.is_file, ROOT.iterdir()):
        if file.name != ".git":  # A file in a linked work tree.
            shutil.copy(file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, cwd=source)
    return next(out.glob("*.whl"))


@pytest.fixture
def git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_every_file_of_every_package_and_nothing_else(source, wheel):
    files = (file for name in PACKAGES for file in (source / name).rglob("*") if file.is_file())
    expected = {file.relative_to(source).as_posix() for file in files}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected | {f"{name}/py.typed" for name in PACKAGES}


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_install_runs_the_quickstart_outside_the_checkout(origin, request, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", site]
    run(*pip, request.getfixturevalue(origin), cwd=tmp_path)
    shutil.copy(ROOT / "samples/quickstart.py", tmp_path)
    script = (
        "import asyncio, ferrite, quickstart;"
        "print(ferrite.__file__); asyncio.run(quickstart.main())"
    )
    printed = run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=str(site)).splitlines()
    assert Path(printed[0]).is_relative_to(site)
    assert printed[1] == "added: todo 1"


def test_importing_ferrite_loads_no_database_or_broker_client(tmp_path):
    script = "import sys, ferrite; ferrite.Ferrite.builder().build(); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script, cwd=tmp_path).split())
    clients = {"aio_pika", "aiormq", "aiosqlite", "asyncpg", "psycopg", "sqlalchemy", "sqlite3"}
    assert loaded & (clients | set(PACKAGES)) == {"ferrite"}
