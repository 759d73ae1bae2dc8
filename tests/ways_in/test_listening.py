import asyncio
import contextlib
import socket

import httpx2
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from sfg.catalog.errors import SfgError
from sfg.controller.cli import listening
from sfg.controller.service.router import ProjectRouter
from support.project import until


def test_addresses():
    typed = ("0.0.0.0:80", "[::1]:0", ":81", " 82 ", "my-host.local:83")
    assert [listening.address(text, "--ingress") for text in typed] == [
        ("0.0.0.0", 80),
        ("::1", 0),
        ("127.0.0.1", 81),
        ("127.0.0.1", 82),
        ("my-host.local", 83),
    ]
    for text in ("", "localhost", "a:65536", "http://a:80", "::1:80", "a:-1", "a..b:1", "a:٣"):
        with pytest.raises(SfgError, match="--ingress takes HOST:PORT"):
            listening.address(text, "--ingress")


@contextlib.contextmanager
def served(app):
    with listening.listen("127.0.0.1", 0, "") as listener, listening.beside(app, listener):
        yield listening.url(listener), listener.getsockname()


def make_app(ended):
    app = FastAPI()

    @app.get("/where")
    async def where(request: Request, pause: float = 0):
        await asyncio.sleep(pause)
        return request.scope["root_path"]

    @app.get("/endless")
    async def endless():
        async def pieces():
            try:
                while True:
                    yield b"x" * 2**16
                    await asyncio.sleep(0)
            finally:
                ended.append(True)

        return StreamingResponse(pieces())

    return app


def is_dropped(client):
    with contextlib.suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


def test_slow_clients_are_dropped_and_slow_answers_are_not(monkeypatch, capfd):
    monkeypatch.setattr(listening, "_STALL_SECONDS", 0.3)
    with served(make_app(ended := [])) as (url, address), contextlib.ExitStack() as stack:
        mute, halting, deaf = (
            stack.enter_context(socket.create_connection(address, 30)) for _ in range(3)
        )
        halting.sendall(b"GET /where HTTP/1.1\r\nHost:")
        deaf.sendall(b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
        assert httpx2.get(f"{url}/where?pause=1&secret", trust_env=False).status_code == 200
        assert is_dropped(mute)
        assert is_dropped(halting)
        until(lambda: ended)
    assert capfd.readouterr() == ("", "")


def test_too_many_connections_are_refused_and_a_stream_does_not_delay_the_end(monkeypatch, capfd):
    monkeypatch.setattr(listening, "CONNECTIONS", 2)
    with contextlib.ExitStack() as stack, served(make_app(ended := [])) as (url, address):
        deaf = stack.enter_context(socket.create_connection(address, 30))
        deaf.sendall(b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
        assert deaf.recv(12) == b"HTTP/1.1 200"
        assert httpx2.get(f"{url}/where", trust_env=False).status_code == 503
        more = [stack.enter_context(socket.create_connection(address, 5)) for _ in range(5)]
        assert is_dropped(more[-1])
    assert ended
    assert "Traceback" not in capfd.readouterr().err


def test_each_project_has_its_door():
    router = ProjectRouter()
    router.names = {"shop"}
    with served(router.app) as (url, _), httpx2.Client(base_url=url, trust_env=False) as client:
        with router.opened("shop", make_app([])):
            assert client.get("/p/shop/where").json() == "/p/shop"
            for path in ("/", "/where", "/p/shop", "/p/other/where"):
                assert client.get(path).status_code == 404
        assert client.get("/p/shop/where").status_code == 503
