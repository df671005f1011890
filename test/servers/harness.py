"""Private databases and example servers, for the tests and for tools/server-runs.

Each is a context manager that owns its process and its folder.
"""

from __future__ import annotations

import contextlib
import http.client
import os
import pwd
import re
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator
from urllib.parse import urlsplit

PATIENCE = 60.0  # seconds; only a failure waits this long

# The user's own settings must neither redirect a connection nor hide a sanitizer's report.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not re.match(r"PG|\w+SAN_OPTIONS", name)
} | {"LC_ALL": "C"}

# A row-level policy runs inside the servers' own SELECT, after its snapshot has been taken. That
# makes the query slow, or holds it with the old row in hand, without any hook in the servers.
SCHEMA = """
CREATE EXTENSION pg_stat_statements;
CREATE ROLE server LOGIN;
GRANT CREATE ON SCHEMA public TO server;
CREATE TABLE items (tenant text NOT NULL, name text NOT NULL, value text NOT NULL,
                    PRIMARY KEY (tenant, name));
GRANT ALL ON items TO server;
CREATE FUNCTION gate(tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_query() LIKE 'SELECT%' THEN
        IF tenant = 'held' THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        IF tenant = 'slow' THEN PERFORM pg_sleep(0.02); END IF;
    END IF;
    RETURN true;
END $$;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY gate ON items USING (gate(tenant));
"""


def unwind_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.005)


def end(process: subprocess.Popen[Any], number: signal.Signals | None) -> int:
    try:
        if number:
            process.send_signal(number)
        return process.wait(PATIENCE)
    finally:
        process.kill()
        process.wait()


class Service:
    """A process that logs into a temporary folder, and can be stopped and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="oneflight-"))
        self.process: subprocess.Popen[bytes] | None = None

    def set_up(self) -> None:
        self.start()

    def start(self) -> None:
        raise NotImplementedError

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        with open(self.folder / "log", "ab") as log:
            options.setdefault("stdout", log)
            self.process = subprocess.Popen(command, cwd=self.folder, env=ENVIRONMENT,
                                            stdin=subprocess.DEVNULL, stderr=log, **options)
        return self.process

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_ready(self, ready: Callable[[], object]) -> None:
        def check() -> object:
            assert self.process and self.process.poll() is None, self.log()
            return ready()

        wait_until(f"{type(self).__name__} is ready", check)

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            end(process, self.stop_signal)

    def __enter__(self) -> Any:
        try:
            self.set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)


class Postgres(Service):
    """PostgreSQL on a socket in its folder, and on no port."""

    stop_signal = signal.SIGINT  # ends the sessions and does not wait for them

    def __init__(self) -> None:
        self.bin = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        super().__init__()
        self.url = f"postgresql://server@/postgres?host={self.folder}"
        self.psql = [str(self.bin / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", "-h",
                     str(self.folder), "-U", "admin", "dbname=postgres client_encoding=UTF8"]
        self.owner: dict[str, Any] = {}

    def set_up(self) -> None:
        if os.geteuid() == 0:  # which PostgreSQL refuses
            user = pwd.getpwnam("postgres")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.owner = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        initdb = [str(self.bin / "initdb"), "-NA", "trust", "-U", "admin", "-E", "UTF8", "data"]
        assert self.spawn(initdb, **self.owner).wait() == 0, self.log()
        self.start()
        self.sql(SCHEMA)

    def start(self) -> None:
        self.spawn([str(self.bin / "postgres"), "-D", "data", "-k", str(self.folder), "-F",
                    "--listen_addresses=", "--shared_preload_libraries=pg_stat_statements",
                    "--log_connections=on"], **self.owner)
        self.wait_ready(lambda: self.try_sql("SELECT").returncode == 0)

    def try_sql(self, text: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.psql, input=text, capture_output=True, encoding="utf-8",
                              env=ENVIRONMENT, timeout=PATIENCE)

    def sql(self, text: str) -> str:
        done = self.try_sql(text)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def reset(self, rows: Iterable[tuple[str, str, str]]) -> None:
        """Leaves only these rows, and no queries counted. No server may be connected."""
        def literal(text: str) -> str:
            return "'" + text.replace("'", "''") + "'"

        wait_until("abandoned queries have ended", lambda: not self.sessions())
        inserts = (f"INSERT INTO items VALUES ({', '.join(map(literal, row))});" for row in rows)
        self.sql(f"DELETE FROM items; {''.join(inserts)} SELECT pg_stat_statements_reset();")

    def reset_cold(self, count: int) -> None:
        """Leaves only the rows that oneflight-cold-keys asks for."""
        self.reset([])
        self.sql(f"INSERT INTO items SELECT 'cold', n, n FROM generate_series(0, {count - 1}) n;"
                 "VACUUM ANALYZE items")

    def connections(self) -> int:
        """How many times the servers have connected, by PostgreSQL's log."""
        return self.log().count("connection authorized: user=server")

    def sessions(self) -> list[int]:
        """The processes that serve the servers' connections."""
        pids = self.sql("SELECT pid FROM pg_stat_activity WHERE usename = 'server'")
        return [int(pid) for pid in pids.split()]

    def selects(self) -> int:
        """PostgreSQL's own count of the servers' finished SELECTs."""
        return int(self.sql("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements"
                            " WHERE userid = 'server'::regrole AND query LIKE 'SELECT%items%'"))

    def processor_seconds(self) -> float:
        """The processor time of all of PostgreSQL's processes so far, those that have exited too."""
        assert self.process

        def ticks(pid: object) -> int:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            return sum(map(int, fields[11:15]))  # utime, stime, cutime and cstime

        # The time of a child moves to its parent when it is reaped, so the parent is paused.
        parent = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, parent, os.WSTOPPED)
            children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
            return sum(map(ticks, [parent, *children])) / os.sysconf("SC_CLK_TCK")
        finally:
            self.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def holding(self, lock: str = "LOCK items") -> Iterator[None]:
        with subprocess.Popen(self.psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                              env=ENVIRONMENT) as session:
            assert session.stdin and session.stdout
            print(f"BEGIN; {lock}; SELECT 'held';", file=session.stdin, flush=True)
            assert "held\n" in session.stdout
            yield

    def holding_reads(self) -> contextlib.AbstractContextManager[None]:
        """Holds the reads of the tenant "held" once they have found their row. Writes go on."""
        return self.holding("SELECT pg_advisory_xact_lock(1)")

    def wait_blocked(self, count: int) -> None:
        blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(f"{count} queries wait for a lock", lambda: int(self.sql(blocked)) == count)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[list[object]]:
        """Stops PostgreSQL. Meanwhile its socket hangs up on each client, and lists them."""
        attempts: list[object] = []

        class HangUp(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                attempts.append(self.request)

        self.stop()
        path = self.folder / ".s.PGSQL.5432"
        with socketserver.UnixStreamServer(str(path), HangUp) as listener:
            threading.Thread(target=listener.serve_forever, args=[0.01]).start()
            try:
                yield attempts
            finally:
                listener.shutdown()
                path.unlink()
                self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Neither answers nor hangs up, like a host that has dropped off the network."""
        assert self.process
        with contextlib.ExitStack() as thaw:
            for pid in [self.process.pid, *self.sessions()]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                    thaw.callback(os.kill, pid, signal.SIGCONT)
            yield


class Relay(socketserver.ThreadingUnixStreamServer):
    """Stands in front of PostgreSQL, and counts the bytes that come from it."""

    def __init__(self, db: Postgres) -> None:
        self.target = db.folder / ".s.PGSQL.5432"
        self.path = db.folder / ".s.PGSQL.5433"
        self.url = f"{db.url}&port=5433"
        self.received = 0
        super().__init__(str(self.path), socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def finish_request(self, client: Any, address: object) -> None:
        with socket.socket(socket.AF_UNIX) as db, contextlib.suppress(ConnectionError):
            db.connect(str(self.target))
            while True:
                source = select.select([client, db], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                self.received += len(data) if source is db else 0
                (client if source is db else db).sendall(data)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
        self.path.unlink()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def pair(self) -> tuple[int, str]:
        return self.status, self.text


class Client(http.client.HTTPConnection):
    def reply(self) -> Reply:
        response = self.getresponse()
        return Reply(response.status, response.msg, response.read().decode())

    def last_reply(self) -> Reply:
        with contextlib.closing(self):
            return self.reply()


class Server(Service):
    """An example server on a free loopback port. It has to exit with 0 and no sanitizer report."""

    def __init__(self, program: Path, *options: object) -> None:
        super().__init__()
        self.command = [str(program.resolve()), "--port=0", *map(str, options)]
        self.url = ""

    def start(self) -> None:
        output = self.spawn(self.command, stdout=subprocess.PIPE).stdout
        assert output
        with output:
            line = output.readline() if select.select([output], [], [], PATIENCE)[0] else b""
        assert line.startswith(b"listening on "), self.log()
        self.url = line.split()[-1].decode()

    def stop(self) -> None:
        self.finish(signal.SIGTERM)

    def finish(self, number: signal.Signals | None = None) -> None:
        """By default it only waits for the exit."""
        process, self.process = self.process, None
        if process:
            code = end(process, number)
            log = "\n".join(line for line in self.log().splitlines() if " failed: " not in line)
            assert code == 0 and "Sanitizer" not in log, f"exit status {code}\n{log}"

    def connect(self) -> Client:
        return Client(urlsplit(self.url).netloc, timeout=PATIENCE)

    def send(self, path: str, method: str = "GET", body: Any = None,
             headers: dict[str, str] | None = None) -> Client:
        """Sends a request without waiting for its reply."""
        client = self.connect()
        client.request(method, path, body.encode() if isinstance(body, str) else body,
                       headers or {})
        return client

    def ask(self, path: str, method: str = "GET", body: Any = None,
            headers: dict[str, str] | None = None) -> Reply:
        return self.send(path, method, body, headers).last_reply()

    def exchange(self, request: str) -> str:
        """Sends the text as it is, and returns all that comes until the server hangs up."""
        with contextlib.closing(self.connect()) as client:
            client.send(request.encode())
            assert client.sock
            with client.sock.makefile("rb") as stream:
                return stream.read().decode()

    def metric(self, name: str) -> int:
        found = re.search(rf'^oneflight_{name}{{cache="rows"(?:,origin="0")?}} (\d+)$',
                          self.ask("/metrics").text, re.MULTILINE)
        assert found, f"no metric {name}"
        return int(found[1])

    def wait_metric(self, name: str, value: int) -> None:
        wait_until(f"{name} is {value}", lambda: self.metric(name) == value)
