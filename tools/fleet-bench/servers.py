"""Redis servers on loopback, in a temporary folder, that end with the `Site` that started them."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

SERVER = os.environ.get("REDIS_SERVER", "redis-server")
PATIENCE = 30


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.02)


def client_program() -> str:
    server = shutil.which(SERVER)
    if server is None:
        raise SystemExit(f"{SERVER} is not installed")
    return str(Path(server).with_name(Path(server).name.replace("server", "cli")))


class Site(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="oneflight-")))

    def port(self) -> int:
        """It stays bound, which keeps out all but a server that asks for this very port."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])

    def spawn(self, command: Sequence[str | Path], output: Path) -> subprocess.Popen[str]:
        with output.open("a") as file:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        return process


class Server:
    def __init__(self, site: Site, *settings: str, sentinel: bool = False) -> None:
        self.site, self.sentinel = site, sentinel
        self.port = site.port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.folder = site.folder / str(self.port)
        self.folder.mkdir()
        self.socket = self.folder / "socket"
        lines = [f'dir "{self.folder}"', f"port {self.port}", "bind 127.0.0.1"]
        lines.append(f'unixsocket "{self.socket}"')
        if not sentinel:
            lines += ['save ""', "repl-diskless-sync-delay 0"]
        (self.folder / "conf").write_text("\n".join([*lines, *settings, ""]))
        self.start()

    def start(self) -> None:
        command = [SERVER, str(self.folder / "conf"), *(["--sentinel"] if self.sentinel else [])]
        self.process = self.site.spawn(command, self.folder / "log")
        wait_for(lambda: self("PING") == "PONG", f"{SERVER} to start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __call__(self, *words: object) -> str:
        command = [client_program(), "-s", str(self.socket), *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    def add_replica(self) -> Server:
        replica = Server(self.site, f"replicaof 127.0.0.1 {self.port}")
        wait_for(lambda: "master_link_status:up" in replica("INFO"), "the replica")
        return replica


def start_cluster(site: Site, size: int) -> list[Server]:
    """Its first node has all the slots."""
    buses = [site.port() for _ in range(size)]
    nodes = [Server(site, "cluster-enabled yes", f"cluster-port {bus}") for bus in buses]
    nodes[0]("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    for node in nodes[1:]:
        node("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
    wait_for(lambda: all("state:ok" in node("CLUSTER", "INFO") for node in nodes), "the cluster")
    return nodes
