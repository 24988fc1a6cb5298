"""What the lean client must do for itself. test_failures.py and test_responses.py run on it and on litellm alike."""

import socket
import ssl
import subprocess
from contextlib import suppress

from symexp.core.chat import Request
from symexp.models.backends import backend_of
from symexp.models.spec import ModelSpec
from symexp.tasks.registry import get_task
from tests.support.commands import wait_until
from tests.support.models import KEY
from tests.support.server import Http, Provider, Say, good_player
from tests.support.tables import only_episode


def test_a_connection_is_kept_and_one_that_the_server_closed_costs_no_request(provider):
    model = backend_of(ModelSpec(name="m", api_base=provider.url)).connect(get_task("grid"))
    provider.answer = lambda _: Say("up")

    def connections_after_a_call():
        model.complete(Request([{"role": "user", "content": "Move."}], None, 1, 0))
        return set(provider._connections)

    (first,) = connections_after_a_call()
    assert connections_after_a_call() == {first}
    with suppress(OSError):
        first.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: not provider._connections)
    assert connections_after_a_call() != {first}
    assert len(provider.calls) == 3
    model.close()


def test_redirects_are_followed_and_the_key_stays_with_its_server(cli, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with Provider() as moved:
        provider.answer = lambda call: Http(308, {}, {"location": moved.url if "new" in call.path else "/new"})
        cli.run(*provider.model("model.api_key_env=MY_KEY"))
    assert [KEY in str(call.headers) for call in [*provider.calls[:2], moved.calls[0]]] == [True, True, False]
    assert only_episode()["status"] == "solved"


def test_a_certificate_is_checked(cli, provider, monkeypatch):
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subprocess.run(["openssl", "req", "-x509", *key, "-out", "cert.pem", *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    accept = provider._server.get_request

    def accept_with_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    monkeypatch.setattr(provider._server, "get_request", accept_with_tls)
    sweep = [*provider.model(f"model.api_base=https://127.0.0.1:{provider.port}/v1"), "model.max_outage=0"]
    assert ("certificate" in cli.run(*sweep, expect=1).err.lower(), provider.calls) == (True, [])
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    cli.run(*sweep)
    assert only_episode()["status"] == "solved"


def test_a_proxy_in_the_environment_is_used(cli, provider, monkeypatch):
    with Provider(good_player) as proxy:
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        cli.run(*provider.model("model.name=behind-a-proxy"))
    assert (proxy.calls[0].path, provider.calls) == (f"{provider.url}/v1/chat/completions", [])
