"""Puts the example servers under load on loopback, checks how they behave, and prints the figures.

It builds them under build/server-runs and starts a private PostgreSQL.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator

from harness import ENVIRONMENT, Postgres, Server, end, unwind_on_sigterm, wait_until

ROOT = Path(__file__).resolve().parents[2]
THREADS, LOOP, COLD_KEYS = "oneflight-http-server", "oneflight-event-loop", "oneflight-cold-keys"
CONNECTIONS = 500
HOT = "/rows/slow/hot"  # the queries of this tenant take 20 ms
TTL = 1.0
DEADLINE = 2.0
SLACK = 0.5  # for the client to be scheduled, on cores that it shares with 500 threads

REPORT = """
done = function(summary, latency)
    local e = summary.errors
    print("figures", summary.requests, summary.duration, e.status,
          e.connect + e.read + e.write + e.timeout,
          latency:percentile(50), latency:percentile(99), latency.max)
end
"""
# Cached rows, missing rows, short deadlines and, where the server has them, batches and writes.
MIXED = """
request = function()
    local name, dice = math.random(40), math.random(100)
    if dice <= 2 then return wrk.format("GET", "/metrics") end
    if dice <= 20 then return wrk.format("GET", "/rows/slow/" .. name .. "?timeout=5") end
    if writable and dice <= 25 then return wrk.format("PUT", "/rows/slow/" .. name, nil, "new") end
    if writable and dice <= 35 then return wrk.format("GET", "/batch/slow?name=1&name=" .. name) end
    return wrk.format("GET", "/rows/slow/" .. name)
end
"""


@dataclass
class Figures:
    requests: int = 0
    seconds: float = 0
    not_ok: int = 0
    socket_errors: int = 0
    latencies_ms: list[float] = field(default_factory=list)  # median, 99th percentile, maximum


@contextlib.contextmanager
def wrk(url: str, script: str = "") -> Iterator[Figures]:
    """Keeps up the load for as long as the block runs. The figures are there after it."""
    figures = Figures()
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script + REPORT, file=file, flush=True)
        with subprocess.Popen(["wrk", "-t1", f"-c{CONNECTIONS}", "-d300", "--timeout", "60", "-s",
                               file.name, url], stdout=subprocess.PIPE, text=True) as process:
            try:
                yield figures
            finally:
                end(process, signal.SIGINT)
            output = process.communicate()[0]
    found = re.search(r"^figures\s(.*)", output, re.MULTILINE)
    assert found, output
    figures.requests, duration, figures.not_ok, figures.socket_errors, *latencies = map(
        int, found[1].split())
    figures.seconds = duration / 1e6
    figures.latencies_ms = [latency / 1e3 for latency in latencies]
    assert figures.requests > 0, "wrk got no answer"


@contextlib.contextmanager
def repeating(*jobs: Callable[[], None]) -> Iterator[None]:
    """Calls each job over and over, on a thread of its own, for as long as the block runs."""
    over = threading.Event()

    def repeat(job: Callable[[], None]) -> None:
        while not over.is_set():
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            over.set()
        for future in futures:
            future.result()


def build(preset: str) -> Path:
    folder = ROOT / "build" / "server-runs" / preset
    for command in (["cmake", "--preset", preset, "-B", str(folder), "-DBUILD_TESTING=OFF"],
                    ["cmake", "--build", str(folder), "--target", THREADS, LOOP, COLD_KEYS]):
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True)
        if done.returncode:
            sys.exit(done.stdout)
    return folder / "bin"


def print_row(*cells: object) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_head(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print("|---" * len(cells) + "|")


class Runs:
    def __init__(self, db: Postgres, seconds: float, keys: int) -> None:
        self.db = db
        self.keys = keys
        self.seconds = seconds
        self.passed = 0
        self.failures: list[str] = []

    def check(self, ok: bool, claim: str) -> None:
        if ok:
            self.passed += 1
        else:
            self.failures.append(claim)

    @contextlib.contextmanager
    def serve(self, program: str, *options: str, preset: str = "release") -> Iterator[Server]:
        self.db.reset(("slow", name, "0") for name in ["hot", *map(str, range(30))])
        with Server(build(preset) / program, f"--postgres={self.db.url}", f"--ttl={TTL * 1000:.0f}",
                    f"--deadline={DEADLINE * 1000:.0f}", *options) as server:
            yield server

    def stampede(self) -> None:
        print_head("One hot row that expires every second", "Server", "Requests", "Expiries",
                   "Queries")
        loads: dict[str, Figures] = {}
        for label, (program, *options) in {
            "threads": [THREADS],
            "event loop": [LOOP],
            "threads, `--no-coalesce`": [THREADS, "--no-coalesce"],
        }.items():
            with self.serve(program, *options) as server:
                with wrk(server.url + HOT) as load:
                    time.sleep(self.seconds)
                server.wait_metric("unfinished_loads", 0)
                time.sleep(TTL)
                server.ask(HOT)  # so that every expiry has been noticed and followed by a load
                queries = self.db.selects()
                # A row that is revalidated never leaves, so it does not count as an expiration.
                expiries = (server.metric("expirations_total") if options
                            else server.metric("leads_total") - 1)
            print_row(label, load.requests, expiries, queries)
            loads[label] = load
            if options:
                self.check(queries > 10 * (expiries + 1), f"{label}: many queries for each expiry")
                continue
            self.check(queries == expiries + 1, f"{label}: one query, and one for each expiry")
            self.check(self.seconds / TTL / 2 <= expiries <= load.seconds / TTL + 2,
                       f"{label}: the expiries agree with the clock")
            self.check(load.not_ok + load.socket_errors == 0, f"{label}: every request got 200")

        print_head("Speed in the same runs", "Server", "Requests/s", "Median, ms", "99%, ms")
        for label, load in loads.items():
            print_row(label, round(load.requests / load.seconds),
                      *(f"{ms:.1f}" for ms in load.latencies_ms[:2]))

    def merging(self) -> None:
        print_head(f"200 threads get {self.keys:,} cold keys one by one, over 4 connections",
                   "Loads", "Queries", "PostgreSQL's processor time, s")
        # The policy that slows and holds queries for the other runs would cost time for each row.
        self.db.sql("ALTER TABLE items DISABLE ROW LEVEL SECURITY")
        single_queries, single_seconds = self.get_cold_keys("single", "--no-merge")
        queries, seconds = self.get_cold_keys("merged")
        self.db.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY")
        self.check(single_queries == self.keys, "single loads send a query for each key")
        self.check(20 * queries <= single_queries, "merged loads send a twentieth of the queries")
        self.check(3 * seconds <= single_seconds, "merged loads take a third of the time")

    def get_cold_keys(self, label: str, *options: str) -> tuple[int, float]:
        command = [str(build("release") / COLD_KEYS), f"--postgres={self.db.url}",
                   "--connections=4", f"--keys={self.keys}", *options]
        self.db.reset_cold(self.keys)
        before = self.db.processor_seconds()
        done = subprocess.run(command, env=ENVIRONMENT, timeout=600)
        seconds = self.db.processor_seconds() - before
        queries = self.db.selects()
        print_row(label, queries, f"{seconds:.2f}")
        self.check(done.returncode == 0, f"{label}: every get had its own row")
        return queries, seconds

    def outage(self) -> None:
        print_head("PostgreSQL is away for the middle third of the run", "Server", "PostgreSQL",
                   "Requests", "Not 200", "Uncached rows got", "Slowest answer, ms",
                   "Recovery, ms")
        for label, program in ("threads", THREADS), ("event loop", LOOP):
            self.one_outage(label, program, "stopped", self.db.stopped)
            self.one_outage(label, program, "frozen", self.db.frozen)

    def one_outage(self, label: str, program: str, how: str,
                   away: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
        probes: list[tuple[int, float]] = []

        def probe() -> None:
            start = time.monotonic()
            status = server.ask(f"/rows/none/{len(probes)}").status
            probes.append((status, time.monotonic() - start))
            time.sleep(0.02)

        with self.serve(program) as server, wrk(server.url + HOT) as load, repeating(probe):
            time.sleep(self.seconds / 3)
            with away():
                time.sleep(max(self.seconds / 3, DEADLINE + TTL))
            back = time.monotonic()
            wait_until("the row is fresh again",
                       lambda: "max-age" in server.ask(HOT).headers["Cache-Control"])
            recovery = time.monotonic() - back
            time.sleep(self.seconds / 3)
        failures = sorted({status for status, _ in probes} - {404})
        slowest = max(load.latencies_ms[2] / 1e3, *(seconds for _, seconds in probes))
        print_row(label, how, load.requests, load.not_ok + load.socket_errors,
                  ", ".join(map(str, failures)), round(slowest * 1e3), round(recovery * 1e3))
        label += f", {how}"
        self.check(load.not_ok + load.socket_errors == 0, f"{label}: the hot row was always served")
        self.check({502, 503, 504} >= set(failures) != set(), f"{label}: other rows got 502 to 504")
        self.check(slowest <= DEADLINE + SLACK, f"{label}: no request outlasted its deadline")
        self.check(probes[-1][0] == 404 and recovery <= DEADLINE + SLACK, f"{label}: it recovered")

    def writes(self) -> None:
        print_head("The hot row is rewritten without pause", "Server", "Requests", "Writes",
                   "Checked reads", "Old rows read")
        old, checked = self.count_old_reads("threads")
        self.check(old == 0 and checked > 0, "no read returned a row older than an answered write")
        self.count_old_reads("threads, `--no-coalesce`", "--no-coalesce")

    def count_old_reads(self, label: str, *options: str) -> tuple[int, int]:
        answered = 0
        is_old: list[bool] = []

        def read() -> None:
            floor = answered
            reply = server.ask(HOT)
            if reply.status == 200:
                is_old.append(int(reply.text) < floor)

        def write() -> None:
            nonlocal answered
            if server.ask(HOT, "PUT", str(answered + 1)).status == 204:
                answered += 1

        with self.serve(THREADS, *options) as server, wrk(server.url + HOT) as load:
            with repeating(write, read, read, read, read):
                time.sleep(self.seconds)
        print_row(label, load.requests, answered, len(is_old), sum(is_old))
        self.check(answered > 1, f"{label}: writes were answered")
        return sum(is_old), len(is_old)

    def sanitizers(self) -> None:
        print_head("Mixed requests, a restart of PostgreSQL, and SIGTERM with loads in flight",
                   "Server", "Sanitizer", "Requests", "Loads at SIGTERM", "Exit")
        for preset, sanitizer in ("tsan", "thread"), ("asan", "address, undefined"):
            for label, program in ("threads", THREADS), ("event loop", LOOP):
                script = f"writable = {str(program == THREADS).lower()}" + MIXED
                with self.serve(program, preset=preset) as server, wrk(server.url, script) as load:
                    time.sleep(self.seconds / 2)
                    self.db.stop()
                    self.db.start()
                    time.sleep(self.seconds / 2)
                    with self.db.holding():
                        server.ask("/rows/none/last?timeout=1")
                        in_flight = server.metric("unfinished_loads")
                        outcome = "clean"
                        try:
                            server.stop()
                        except AssertionError as report:
                            print(report, file=sys.stderr)
                            outcome = "FAILED"
                print_row(label, sanitizer, load.requests, in_flight, outcome)
                self.check(outcome == "clean" and in_flight > 0, f"{label}: clean under {preset}")


def main() -> int:
    runs = {run.__name__: run
            for run in (Runs.stampede, Runs.merging, Runs.outage, Runs.writes, Runs.sanitizers)}
    parser = argparse.ArgumentParser(prog="tools/server-runs", description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"{', '.join(runs)} (default: all)")
    parser.add_argument("--seconds", type=float, default=10, help="for each server (default: 10)")
    parser.add_argument("--keys", type=int, default=100000, help="for merging (default: 100000)")
    arguments = parser.parse_args()
    for name in set(arguments.runs) - set(runs):
        parser.error(f"no run is called '{name}'")
    if not 3 <= arguments.seconds <= 120:
        parser.error("--seconds must be between 3 and 120")
    if not 10000 <= arguments.keys <= 1000000:
        parser.error("--keys must be between 10000 and 1000000")

    unwind_on_sigterm()
    with Postgres() as db:
        print(f"{os.cpu_count()} cores, PostgreSQL {db.sql('SHOW server_version').split()[0]}.",
              f"A run under wrk has {CONNECTIONS} connections for {arguments.seconds:g} s.")
        state = Runs(db, arguments.seconds, arguments.keys)
        for name in arguments.runs or runs:
            runs[name](state)
    print()
    for claim in state.failures:
        print("FAILED", claim)
    print(f"{state.passed} passed, {len(state.failures)} failed")
    return 1 if state.failures else 0


if __name__ == "__main__":
    sys.exit(main())
