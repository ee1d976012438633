"""One node for all the tests, each of which uses queues of its own."""

import asyncio
import inspect
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jwt
import msgpack
import pytest

from ramify._dial import Dialer


class Node:
    def __init__(self, program: str, address: str, url: str, admin: str) -> None:
        self.program, self.address, self.url, self.admin = program, address, url, admin
        self.token = self.run("invite", "client")
        self.run("domain", "apply", "priority", "--retry-delay", "10ms")

    def run(self, *arguments: str) -> str:
        environment = {**os.environ, "RAMIFY_TOKEN": self.admin}
        return subprocess.check_output([self.program, *arguments], env=environment, text=True, timeout=30).strip()

    def issuer(self, name: str) -> Callable[[], str]:
        """Add an issuer whose users may put in the queue of its name, and return a function that signs their tokens."""
        key = self.run("issuer", "add", name, "--put", "priority")
        claims = {"iss": name, "sub": "ann", "exp": int(time.time()) + 3600, "ramify": {"put": [f"priority/{name}"]}}
        return lambda: jwt.encode(claims, key, "EdDSA")


@pytest.fixture(scope="session")
def node(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    folder = tmp_path_factory.mktemp("node")
    program = os.environ.get("RAMIFY_PROGRAM")
    if not program:
        program = str(folder / "ramify")
        subprocess.run(["go", "build", "-o", program, "./cmd/ramify"], cwd=Path(__file__).parents[3], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        http = f"127.0.0.1:{free.getsockname()[1]}"
    command = [program, "serve", "--data", str(folder / "data"), "--listen", "127.0.0.1:0", "--http", http, "--log-level", "warn"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            address = process.stdout.readline().split()[-1]
            yield Node(program, address, f"http://{http}", (folder / "data" / "admin.token").read_text().strip())
        finally:
            process.kill()


@pytest.fixture
def queue() -> str:
    return "q" + secrets.token_hex(4)


@pytest.fixture
def sent(monkeypatch: pytest.MonkeyPatch) -> list[Any]:
    """The frames that clients have written to their sockets."""
    frames: list[Any] = []
    dial = Dialer.open

    async def open_and_record(*arguments: Any) -> Any:
        websocket = await dial(*arguments)
        send = websocket.send

        async def record(data: bytes) -> None:
            frames.append(msgpack.unpackb(data))
            await send(data)

        websocket.send = record
        return websocket

    monkeypatch.setattr(Dialer, "open", open_and_record)
    return frames


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Run a test that is async."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    asyncio.run(asyncio.wait_for(pyfuncitem.obj(**arguments), 30))
    return True
