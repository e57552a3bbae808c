import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families

from ferrite import Ferrite
from ferrite.admin import Admin
from ferrite.web import dashboard
from ferrite_postgres import PostgresMessageStore
from tests.admin.shop import Charge, eventually, shop
from tests.web.conftest import BEARER, MARKUP, PREFIX, RUN, TOKEN, client_of


async def test_dead_letters_are_read_masked_and_mended(host, client, bank):
    assert (await client.get("/api/status")).json()["dead_letters"] == 2
    assert len((await client.get("/api/dead-letters/causes")).json()) == 2
    answer = await client.get("/api/dead-letters", params={"error_type": "ValueError"})
    [letter] = answer.json()["items"]
    assert not re.search("4242|eyes|crumbs", answer.text)
    assert (await client.get(f"/api/dead-letters/{letter['id']}")).json() == letter

    bank.broken = False
    for action, body in ("replay", {"id": letter["id"]}), ("discard", {"queue": "payments"}):
        assert (await client.post(f"/api/dead-letters/{action}", json=body)).json() == {"count": 1}
    await host.bus.wait_until_settled()
    assert bank.charged == ["b"]


async def test_the_other_changes(host, client):
    async def post(path, **body):
        (await client.post(f"/api/{path}", json=body)).raise_for_status()

    await post("queues/pause", name="payments")
    queues = (await client.get("/api/queues")).json()
    assert [each["name"] for each in queues if each["paused"]] == ["payments"]
    await post("queues/resume", name="payments")
    assert await host.queues.paused() == []
    await post("scheduled/cancel", id=MARKUP)
    assert (await client.get("/api/scheduled")).json() == {"items": [], "next": None}
    await post("subscriptions/retire", address="admin.shipped.v1 notify")
    assert len((await client.get("/api/subscriptions")).json()) == 3
    await post("runs/signal", id=RUN, name="admin.returned.v1", value={"condition": "good"})
    await post("runs/cancel", id=RUN, reason="a duplicate")
    await host.bus.wait_until_settled()
    run = (await client.get("/api/runs/show", params={"id": RUN})).json()
    assert (run["status"], run["error"]) == ("cancelled", "a duplicate")
    assert {"condition": "good"} in [entry["value"] for entry in run["history"]]
    assert (await client.post("/api/runs/retry", json={"id": RUN})).status_code == 409


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("dead-letters/99", None, 404, "No dead letter has the id '99'"),
        ("dead-letters/%00", None, 404, "No dead letter"),
        ("dead-letters?limit=0", None, 400, "limit must be from 1 to 1,000"),
        ("scheduled?after=x", None, 400, "earlier page"),
        ("runs/show?id=x", None, 404, "No run has the id 'x'"),
        ("runs/signal", {"id": RUN, "name": "admin.returned.v1", "value": {}}, 400, "condition"),
        ("sagas?status=x", None, 400, "status must be"),
        ("dead-letters/discard", {}, 400, "Give one of"),
        ("dead-letters/discard", {"queue": None}, 400, "Give one of"),
        ("dead-letters/discard", {"all": True, "qeue": "x"}, 422, "body.qeue"),
        ("queues/pause", {"name": "x"}, 404, "No queue has the name 'x'"),
        ("queues/pause", {"name": ""}, 400, "name"),
    ],
)
async def test_bad_input_gets_one_line(client, path, body, status, says):
    answer = await client.request("GET" if body is None else "POST", f"/api/{path}", json=body)
    assert answer.status_code == status and says in answer.json()["detail"]


async def test_openapi_describes_the_api_under_its_prefix(client):
    spec = (await client.get("/api/openapi.json")).json()
    assert spec["servers"] == [{"url": PREFIX}]
    assert "backlog" in spec["components"]["schemas"]["QueueInfo"]["properties"]
    assert spec["paths"]["/api/status"]["get"]["security"] == [{"HTTPBearer": []}]
    assert "security" not in spec["paths"]["/healthz"]["get"]


async def test_metrics_and_the_grafana_dashboard_agree(host, client):
    await eventually(Admin(host).hosts)
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    samples = {(s.name, s.labels.get("queue")): s.value for f in families for s in f.samples}
    assert samples["ferrite_queue_dead_letters", "payments"] == 2
    assert samples["ferrite_queue_scheduled", "payments"] == samples["ferrite_hosts", None] == 1

    grafana = json.loads((Path(__file__).parents[2] / "docs/grafana.json").read_text())
    queries = [target["expr"] for panel in grafana["panels"] for target in panel["targets"]]
    assert set(re.findall(r"ferrite_\w+", " ".join(queries))) == {name for name, _ in samples}


@pytest.mark.parametrize("prefix", ["", "/bus", "/a%20b/%C3%A9"])
async def test_every_link_is_under_the_prefix(host, prefix):
    app = FastAPI()
    app.mount(unquote(prefix), dashboard(host, token=TOKEN))
    async with client_of(app, prefix, headers=BEARER) as client:
        links = re.findall(r'(?:href|action)="(?!data:)([^"]*)', (await client.get("/")).text)
    assert len(links) > 5 and all(each.startswith(f"{prefix}/") for each in links)


async def test_served_alone_it_only_looks(database):
    producer = shop(database.builder()).build()
    await producer.start(consume=False)
    await producer.bus.send(Charge("a"))
    await producer.stop()
    app = dashboard(shop(database.builder()).build(), token=TOKEN)
    async with app.router.lifespan_context(app), client_of(app, "", headers=BEARER) as client:
        assert (await client.get("/healthz")).text == "up"
        status = (await client.get("/api/status")).json()
    assert (status["backlog"], status["hosts"]) == (1, [])


async def test_a_lost_database_is_named_without_its_password(postgres, postgres_url):
    def build():
        return shop(Ferrite.builder().message_store(PostgresMessageStore(postgres_url))).build()

    async with build():
        pass
    app = dashboard(build(), token=TOKEN)
    async with app.router.lifespan_context(app), client_of(app, "", headers=BEARER) as client:
        postgres.drop_database(postgres_url)
        assert (await client.get("/healthz")).status_code == 503
        answer = await client.get("/", headers={"Accept": "text/html"})
    assert answer.status_code == 503 and "PostgreSQL" in answer.text
    assert postgres.password not in answer.text


async def test_every_page_works_with_no_store():
    app = dashboard(shop(Ferrite.builder()).build(), token=TOKEN)
    async with client_of(app, "", headers=BEARER) as client:
        nav = (await client.get("/")).text.partition("<nav>")[2].partition("</nav>")[0]
        for path in [*re.findall(r'href="([^"]+)"', nav), "/metrics", "/healthz"]:
            assert (await client.get(path)).status_code == 200, path


def test_a_missing_library_gives_the_install_command():
    script = "import sys; sys.modules['jinja2'] = None; import ferrite.web"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ferrite-bus[web]" in done.stderr.splitlines()[-1]
