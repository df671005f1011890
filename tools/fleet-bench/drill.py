"""Upsets Redis under a busy fleet, and counts what the database sees. See docs/cluster.md."""

from __future__ import annotations

import argparse
import re
import sys
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from servers import Server, Site, start_cluster, wait_for

PROCESSES = 8
KEYS = 500
WINDOW = 0.5  # seconds, for the peak


class Fleet:
    def __init__(self, site: Site, member: Path) -> None:
        self.site, self.member = site, member
        self.outputs = [site.folder / f"member-{i}" for i in range(PROCESSES)]
        self.queries: list[float] = []
        self.writes: list[tuple[float, int]] = []
        self.totals: Counter[str] = Counter()
        self.began = self.back = self.ended = 0.0

    def start(self, url: str, grace_ms: int = 0) -> None:
        """Returns when every cache is warm, and the upset is to begin."""
        database = self.site.folder / "database"
        self.members = [
            self.site.spawn([self.member.resolve(), url, database, str(seed), str(grace_ms)], output)
            for seed, output in enumerate(self.outputs)
        ]
        wait_for(self.is_ready, "the fleet to start")
        time.sleep(1)
        self.began = time.monotonic()

    def is_ready(self) -> bool:
        if any(member.poll() is not None for member in self.members):
            raise SystemExit("a process of the fleet has failed")
        return all("ready" in output.read_text() for output in self.outputs)

    def tell(self, line: str) -> None:
        for member in self.members:
            print(line, file=member.stdin, flush=True)

    def finish(self) -> None:
        """Gives the fleet two seconds more of writes, and two without."""
        time.sleep(2)
        self.tell("rest")
        time.sleep(2)
        self.ended = time.monotonic()
        self.tell("finish")
        if any([member.wait() for member in self.members]):
            raise SystemExit("a process of the fleet has failed")
        for output in self.outputs:
            for kind, *numbers in map(str.split, output.read_text().splitlines()):
                if kind == "query":
                    self.queries.append(float(numbers[0]))
                elif kind == "write":
                    self.writes.append((float(numbers[0]), int(numbers[1])))
                elif numbers:
                    self.totals[kind] += int(numbers[0])
        self.queries.sort()

    def count(self, start: float, end: float) -> int:
        return bisect_left(self.queries, end) - bisect_left(self.queries, start)

    def written(self, start: float, end: float) -> int:
        return sum(keys for at, keys in self.writes if start <= at < end)

    def peak(self) -> int:
        starts = (at for at in self.queries if self.began <= at < self.ended)
        return max((self.count(at, min(at + WINDOW, self.ended)) for at in starts), default=0)


def rest(site: Site, fleet: Fleet) -> None:
    fleet.start(Server(site).url)


def cut(site: Site, fleet: Fleet) -> None:
    redis = Server(site)
    fleet.start(redis.url)
    redis("CLIENT", "KILL", "TYPE", "pubsub")


def pause(site: Site, fleet: Fleet) -> None:
    redis = Server(site)
    fleet.start(redis.url)
    redis("CLIENT", "PAUSE", 1500, "ALL")
    time.sleep(1.5)


def refuse(site: Site, fleet: Fleet) -> None:
    redis = Server(site)
    fleet.start(redis.url)
    redis("CONFIG", "SET", "min-replicas-to-write", 1)
    time.sleep(2)
    redis("CONFIG", "SET", "min-replicas-to-write", 0)


def split(site: Site, fleet: Fleet) -> None:
    """A symbolic link stands for the DNS name that a failover moves. Half the fleet follows it at
    once, and the rest when the old primary has become a replica."""
    old = Server(site)
    new = old.add_replica()
    name = site.folder / "primary"
    name.symlink_to(old.socket)
    fleet.start(f"unix://{name}")
    new("REPLICAOF", "NO", "ONE")
    name.unlink()
    name.symlink_to(new.socket)
    subscribers = re.findall(r"^id=(\d+)", old("CLIENT", "LIST", "TYPE", "pubsub"), re.M)
    for client in subscribers[: PROCESSES // 2]:
        old("CLIENT", "KILL", "ID", client)
    time.sleep(4)
    old("REPLICAOF", "127.0.0.1", new.port)


def sentinel(site: Site, fleet: Fleet) -> None:
    primary = Server(site)
    replica = primary.add_replica()
    settings = [f"sentinel monitor m 127.0.0.1 {primary.port} 1"]
    watcher = Server(site, *settings, "sentinel down-after-milliseconds m 1000", sentinel=True)
    wait_for(lambda: "link-status\nok" in watcher("SENTINEL", "REPLICAS", "m"), "the sentinel")
    fleet.start(f"{watcher.url}?master_name=m")
    primary.kill()
    wait_for(lambda: replica("ROLE").startswith("master"), "the failover")
    time.sleep(1)


def node(site: Site, fleet: Fleet) -> None:
    primary, replica = start_cluster(site, 2)
    replica("CLUSTER", "REPLICATE", primary("CLUSTER", "MYID"))
    wait_for(lambda: str(replica.port) in primary("CLUSTER", "SLOTS"), "the replica")
    fleet.start(primary.url)
    primary.kill()
    time.sleep(1)
    replica("CLUSTER", "FAILOVER", "TAKEOVER")


def migrate(site: Site, fleet: Fleet) -> None:
    """In the steps of redis-cli --cluster reshard, and spread over half a second."""
    source, target = start_cluster(site, 2)
    ids = source("CLUSTER", "MYID"), target("CLUSTER", "MYID")
    slot = source("CLUSTER", "KEYSLOT", "drill")
    fleet.start(source.url)
    target("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
    source("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
    while keys := source("CLUSTER", "GETKEYSINSLOT", slot, 100).split():
        source("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)
        time.sleep(0.06)
    for server in target, source:
        server("CLUSTER", "SETSLOT", slot, "NODE", ids[1])


def down(site: Site, fleet: Fleet, grace_ms: int = 0) -> None:
    redis = Server(site)
    fleet.start(redis.url, grace_ms)
    redis.kill()
    time.sleep(10)
    fleet.back = time.monotonic()
    redis.start()


def grace(site: Site, fleet: Fleet) -> None:
    down(site, fleet, 30_000)


def both(site: Site, fleet: Fleet) -> None:
    """Every process has every key at first, and the grace period ends halfway."""
    redis = Server(site)
    fleet.start(redis.url, 2000)
    fleet.tell("rest")
    time.sleep(0.5)
    fleet.tell("warm")
    time.sleep(1)
    fleet.tell("db-down")
    redis.kill()
    time.sleep(4)
    fleet.tell("db-up")
    redis.start()


@dataclass
class Row:
    title: str
    upset: Callable[[Site, Fleet], None]
    most: int | None = None  # for the peak


ROWS = [
    Row("Nothing happens", rest, 50),
    Row("The connections are cut", cut, 50),
    Row("Redis is paused for 1.5 s", pause, 100),
    Row("Redis refuses writes for 2 s", refuse, 100),
    Row("The old primary takes writes for 4 s more", split),
    Row("The primary dies under Sentinel", sentinel),
    Row("The cluster node in the URL dies", node),
    Row("The slot migrates", migrate, 600),
    Row("Redis is down for 10 s", down),
    Row("The same, within a grace period", grace, 600),
    Row("Redis and the database are down for 4 s", both),
]


def run(row: Row, member: Path, judge_peak: bool) -> bool:
    with Site() as site:
        fleet = Fleet(site, member)
        row.upset(site, fleet)
        fleet.finish()
    peak, totals = fleet.peak(), fleet.totals
    faults = {
        f"the peak is over {row.most}": judge_peak and row.most is not None and peak > row.most,
        "gets failed": totals["failed"] > 0,
        "old copies remain": totals["old"] > 0,
        "not all have reconnected": totals["connected"] < PROCESSES,
    }
    notes = [f"FAILED: {fault}" for fault, found in faults.items() if found]
    if fleet.back:
        for when, span in ("down", (fleet.began, fleet.back)), ("back", (fleet.back, fleet.ended)):
            notes.append(f"{when}: {fleet.count(*span)} for {fleet.written(*span)} keys written")
    figures = peak, fleet.count(fleet.began, fleet.ended), totals["failed"], totals["old"]
    print(f"{row.title:<42}", *(f"{n:>7}" for n in figures), "", "; ".join(notes), flush=True)
    return not any(faults.values())


def main() -> int:
    rows = {row.upset.__name__: row for row in ROWS}
    parser = argparse.ArgumentParser(prog="tools/fleet-bench/run drill", description=__doc__)
    parser.add_argument("--member", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--any-peak", action="store_true", help="for a busy machine")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(rows)}; default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(f"{PROCESSES} processes and {KEYS} keys. The peak is of queries in {WINDOW} s.")
    print(f"{'':<42}", *(f"{title:>7}" for title in ("peak", "queries", "failed", "old")))
    chosen = [rows[name] for name in arguments.rows or rows]
    return not all([run(row, arguments.member, not arguments.any_peak) for row in chosen])


if __name__ == "__main__":
    sys.exit(main())
