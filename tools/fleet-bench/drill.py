"""Upsets Redis under a busy fleet, and counts what the database sees."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fleet as members
from servers import Server, Site, start_cluster, wait_for

PROCESSES = 8
KEYS = 500
WINDOW = 0.5  # seconds, for the peak
GRACE = 30.0


class Fleet(members.Fleet):
    def start(self, url: str, grace: float = 0, partitions: int = 1) -> None:
        self.start_each([url] * PROCESSES, [grace] * PROCESSES, partitions)

    def peak(self) -> int:
        starts = (at for at in self.queries if self.began <= at < self.ended)
        return max((self.count(at, min(at + WINDOW, self.ended)) for at in starts), default=0)


def rest(site: Site, fleet: Fleet) -> None:
    fleet.start(Server(site).url)


def cut(site: Site, fleet: Fleet, partitions: int = 1) -> None:
    redis = Server(site)
    fleet.start(redis.url, partitions=partitions)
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


def sentinel(site: Site, fleet: Fleet, grace: float = 0) -> None:
    primary = Server(site)
    replica = primary.add_replica()
    settings = [f"sentinel monitor m 127.0.0.1 {primary.port} 1"]
    watcher = Server(site, *settings, "sentinel down-after-milliseconds m 1000", sentinel=True)
    wait_for(lambda: "link-status\nok" in watcher("SENTINEL", "REPLICAS", "m"), "the sentinel")
    fleet.start(f"{watcher.url}?master_name=m", grace)
    primary.kill()
    wait_for(lambda: replica("ROLE").startswith("master"), "the failover")
    time.sleep(1)


def node(site: Site, fleet: Fleet, grace: float = 0) -> None:
    primary, replica = start_cluster(site, 2)
    replica("CLUSTER", "REPLICATE", primary("CLUSTER", "MYID"))
    wait_for(lambda: str(replica.port) in primary("CLUSTER", "SLOTS"), "the replica")
    fleet.start(primary.url, grace)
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


def down(site: Site, fleet: Fleet, grace: float = 0) -> None:
    redis = Server(site)
    fleet.start(redis.url, grace)
    redis.kill()
    time.sleep(10)
    redis.start()


def with_origin(upset: Callable[[Site, Fleet], None], site: Site, fleet: Fleet) -> None:
    fleet.max_calls = 1
    upset(site, fleet)


def lapse(site: Site, fleet: Fleet) -> None:
    """The grace period ends while Redis is still down."""
    down(site, fleet, 8)


def both(site: Site, fleet: Fleet) -> None:
    """Every process has every key at first, and the grace period ends halfway."""
    redis = Server(site)
    fleet.start(redis.url, 2)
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
    oldest: float = members.TRUST  # by the table of staleness


GRACED = members.TRUST + GRACE
ROWS = {
    "rest": Row("Nothing happens", rest, 50),
    "cut": Row("The connections are cut", cut, 50),
    "partitions": Row("The same with 4 partitions", partial(cut, partitions=4), 100),
    "pause": Row("Redis is paused for 1.5 s", pause, 100),
    "migrate": Row("The slot migrates", migrate, 100),
    "split": Row("The old primary takes writes for 4 s more", split, 100, 4 + members.TRUST),
    "refuse": Row("Redis refuses writes for 2 s", refuse, None, 2 + members.TRUST),
    "sentinel": Row("The primary dies under Sentinel", sentinel),
    "sentinel-grace": Row("The same with grace", partial(sentinel, grace=GRACE), 100, GRACED),
    "node": Row("The cluster node in the URL dies", node),
    "node-grace": Row("The same with grace", partial(node, grace=GRACE), 100, GRACED),
    "down": Row("Redis is down for 10 s", down),
    "down-origin": Row("The same with an origin of one call", partial(with_origin, down), 450),
    "down-grace": Row("Down for 10 s, with grace", partial(down, grace=GRACE), 100, GRACED),
    "lapse": Row("The same with a grace period of 8 s", lapse, None, 8 + members.TRUST),
    "both": Row("Redis and the database are down for 4 s", both),
    "both-origin": Row("The same with an origin of one call", partial(with_origin, both), 450),
}


def run(row: Row, member: Path, judge_speed: bool) -> bool:
    with Site() as site:
        fleet = Fleet(site, member, members.Traffic(KEYS, gets=1000, writes=1))
        row.upset(site, fleet)
        fleet.finish()
    peak, oldest, faults = fleet.peak(), fleet.oldest(), fleet.faults()
    if judge_speed and row.most is not None and peak > row.most:
        faults.append(f"the peak is over {row.most}")
    if judge_speed and oldest > row.oldest:
        faults.append(f"a value was older than {row.oldest} s")
    notes = [f"FAILED: {fault}" for fault in faults]
    if row.upset is lapse:
        starts = (fleet.began + half / 2 for half in range(10, 19))
        notes.append(f"from 5 s on: {[fleet.count(at, at + WINDOW) for at in starts]}")
    figures = f"{peak:>7} {fleet.count(fleet.began, fleet.ended):>7} {oldest:>7.2f}"
    print(f"{row.title:<42}", figures, "", "; ".join(notes), flush=True)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/fleet-bench/run drill", description=__doc__)
    parser.add_argument("--member", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--any-peak", action="store_true", help="for a busy machine")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(f"{PROCESSES} processes and {KEYS} keys. The peak is of queries in {WINDOW} s.")
    print(f"{'':<42}", *(f"{title:>7}" for title in ("peak", "queries", "oldest")))
    chosen = [ROWS[name] for name in arguments.rows or ROWS]
    return not all([run(row, arguments.member, not arguments.any_peak) for row in chosen])


if __name__ == "__main__":
    sys.exit(main())
