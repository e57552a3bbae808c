"""TLS, virtual hosts, rights and limits, on a broker that is set up for them."""

import ssl
import subprocess

import pytest

from ferrite import Retry, TransportError
from ferrite_amqp import AmqpTransport
from tests.servers import RabbitMQ, free_port
from tests.servers.server import find_binary, through

from .conftest import Amqp
from .kit import Heard, Placed, Ship, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [find_binary("openssl", "openssl"), *request.split()]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    config = (
        f"listeners.ssl.1 = 127.0.0.1:{port}\n"
        f"ssl_options.cacertfile = {certificate}\n"
        f"ssl_options.certfile = {certificate}\n"
        f"ssl_options.keyfile = {key}\n"
        "default_vhost = shop/eu\n"
        "default_permissions.configure = ^t[0-9a-f]\n"
        "default_permissions.read = .*\n"
        "default_permissions.write = .*\n"
        "max_message_size = 4096\n"
    )
    with RabbitMQ(config) as server:
        server.bare_url, server.certificate = server.url, certificate
        server.url += "shop%2Feu"
        server.tls_url = through(server.url, port).replace("amqp:", "amqps:")
        yield server


@pytest.fixture
def amqp(server, tmp_path):
    return Amqp(tmp_path, server)


async def test_messages_cross_a_virtual_host_over_tls(amqp, server):
    heard, context = Heard(), ssl.create_default_context(cafile=server.certificate)
    receiver = amqp.storeless(url=server.tls_url, ssl_context=context).handler(heard.ship)
    sender = amqp.storeless(url=f"{server.tls_url}?cafile={server.certificate}")
    async with receiver.listen(amqp.uri).build(), sender.publish(Ship).to(amqp.uri).build() as host:
        await host.bus.send(Ship(1))
        assert await heard.reaches(1) == [1]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (lambda server: server.tls_url, "TLS handshake.*certificate"),
        (lambda server: server.url.replace("@", "x@"), "refused the login"),
        (lambda server: server.bare_url + "nowhere", "/nowhere refused the virtual host"),
    ],
)
async def test_a_wrong_setting_fails_the_start_without_the_password(
    amqp, server, url, cause, caplog
):
    host = amqp.storeless(url=url(server)).publish(Ship).to(amqp.uri).build()
    with pytest.raises(TransportError, match=rf"127\.0\.0\.1:\d+.*{cause}") as raised:
        await host.start()
    assert server.password not in str(raised.value) + caplog.text + repr(amqp.transport())


async def test_a_user_who_may_not_declare_is_told_what_to_do(amqp):
    with pytest.raises(TransportError, match=r"refused the exchange 'theirs'.*declare=False"):
        await amqp.storeless().publish(Ship).to("amqp://exchange/theirs").build().start()


async def test_a_message_over_the_brokers_limit_is_one_dead_letter(amqp):
    heard = Heard()
    sender = amqp.app("shop").publish(Placed).to(amqp.uri, retry=Retry(attempts=1)).build()
    async with amqp.app("warehouse").handler(heard.placed).listen(amqp.uri).build():
        await sender.start(consume=False)
        for number in range(10):
            await sender.bus.publish(Placed(number, "x" * 5000 if number == 4 else ""))
        await sender.stop()
        async with sender:
            [letter] = await until(sender.dead_letters.list)
            assert sorted(await heard.reaches(9)) == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    assert letter.message.number == 4 and "takes only 4,096" in letter.error


@pytest.mark.parametrize(
    "url", ["localhost", "http://u:secret@host", "amqp://u:se/cret@host", "amqp://u:12?secret@host"]
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="needs a URL like") as raised:
        AmqpTransport(url)
    assert "cret" not in str(raised.value) and raised.value.__context__ is None
