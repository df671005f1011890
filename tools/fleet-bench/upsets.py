"""Upsets real servers at random, and holds every read of a fleet to the table of staleness."""

from __future__ import annotations

import argparse
import random
import re
import signal
import socket
import sys
import threading
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleet import TRUST, Fleet, StaleRead, Traffic
from servers import Server, Site, start_cluster, wait_for

GRACES = [0.0, 0.0, 0.0, 3.0]  # one for each process
TRAFFIC = Traffic(keys=40, gets=50, writes=2)
LONGEST_ROUND = 120  # seconds on one set of servers
SLACK = 0.5  # seconds for which a busy machine may hold up a process


class Link:
    """One process's way to the primary, as through a balancer. It can fall silent or be cut."""

    def __init__(self, site: Site, target: Server) -> None:
        self.target = target
        self.flowing = threading.Event()
        self.flowing.set()
        self.sockets: list[socket.socket] = []
        self.listener = site.enter_context(socket.create_server(("127.0.0.1", 0)))
        site.callback(self.listener.shutdown, socket.SHUT_RDWR)
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self.join, args=[near], daemon=True).start()

    def join(self, near: socket.socket) -> None:
        with near, suppress(OSError), socket.socket(socket.AF_UNIX) as far:
            far.connect(str(self.target.socket))
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sockets.append(near)
            back = threading.Thread(target=self.forward, args=(far, near), daemon=True)
            back.start()
            self.forward(near, far)
            back.join()

    def forward(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(65536)) and self.flowing.wait():
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        while self.sockets:
            with suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)


class Scene:
    """Servers and the upsets that can befall them. Each upset ends with the servers at work."""

    primary: Server
    urls: list[str]
    partitions = 1

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.splits: list[tuple[float, float]] = []  # when two primaries took writes
        self.upsets: list[Callable[[], None]] = [self.cut, self.pause, self.refuse]

    def linger(self) -> None:
        time.sleep(self.chance.choice([0, 0.1, 0.5, 1.5, 4]))

    def cut(self) -> None:
        self.primary("CLIENT", "KILL", "TYPE", self.chance.choice(["pubsub", "normal"]))

    def pause(self) -> None:
        self.primary.process.send_signal(signal.SIGSTOP)
        self.linger()
        self.primary.process.send_signal(signal.SIGCONT)

    def refuse(self) -> None:
        self.primary("CONFIG", "SET", "min-replicas-to-write", 9)
        self.linger()
        self.primary("CONFIG", "SET", "min-replicas-to-write", 0)


def await_replica(replica: Server) -> None:
    wait_for(lambda: "master_link_status:up" in replica("INFO"), "the replica")


class Pair(Scene):
    """A primary and a replica."""

    def __init__(self, site: Site, chance: random.Random) -> None:
        super().__init__(chance)
        self.partitions = chance.choice([1, 3])
        self.primary = Server(site)
        self.replica = self.primary.add_replica()
        self.links = [Link(site, self.primary) for _ in GRACES]
        self.urls = [link.url for link in self.links]
        self.upsets += [self.silence, self.flush, self.restore, self.kill, self.split]

    def some_links(self) -> list[Link]:
        return self.chance.sample(self.links, self.chance.randint(1, len(self.links) - 1))

    def silence(self) -> None:
        links = self.some_links()
        for link in links:
            link.flowing.clear()
        self.linger()
        for link in links:
            if self.chance.random() < 0.5:
                link.cut()
            link.flowing.set()

    def flush(self) -> None:
        self.primary("FLUSHALL")

    def restore(self) -> None:
        """The primary restarts from a snapshot that lacks its latest invalidations."""
        self.primary("SAVE")
        self.linger()
        self.primary.kill()
        self.linger()
        self.primary.start()
        self.primary("REPLICAOF", "NO", "ONE")

    def promote(self, links: list[Link]) -> None:
        """The replica has fallen behind."""
        await_replica(self.replica)
        self.replica("REPLICAOF", "NO", "ONE")
        promoted = time.monotonic()
        self.linger()
        if self.splits and promoted < self.splits[-1][1] + TRUST:
            # Some processes may never have left it, so the last split goes on.
            self.splits.append((promoted, time.monotonic()))
        self.primary, self.replica = self.replica, self.primary
        self.lead_to_primary(links)

    def lead_to_primary(self, links: list[Link]) -> None:
        for link in links:
            link.target = self.primary

    def kill(self) -> None:
        self.promote(self.links)
        self.replica.kill()
        self.replica.start()
        self.replica("REPLICAOF", "127.0.0.1", self.primary.port)

    def split(self) -> None:
        """Some processes move to the new primary, while the old one serves the rest."""
        movers = self.some_links()
        self.promote(movers)
        began = time.monotonic()
        for link in movers:
            link.cut()
        self.linger()
        self.lead_to_primary(self.links)
        self.replica("REPLICAOF", "127.0.0.1", self.primary.port)
        self.splits.append((began, time.monotonic()))


class Cluster(Scene):
    """Two shards, of which each has a replica."""

    def __init__(self, site: Site, chance: random.Random) -> None:
        super().__init__(chance)
        self.nodes = start_cluster(site, 4)
        self.primary, self.other, self.replica, self.other_replica = self.nodes
        self.ids = {node: node("CLUSTER", "MYID") for node in self.nodes}
        self.await_agreement()
        # A shard that lost its last slot would become a replica of the other.
        self.move("0", complete=True)
        self.replica("CLUSTER", "REPLICATE", self.ids[self.primary])
        self.other_replica("CLUSTER", "REPLICATE", self.ids[self.other])
        self.slot = self.primary("CLUSTER", "KEYSLOT", "drill")
        seeds = "&".join(f"addr=127.0.0.1:{node.port}" for node in self.nodes)
        self.urls = [f"{self.primary.url}?{seeds}"] * len(GRACES)
        self.upsets += [self.reshard, self.reshard, self.call_off, self.fail_over]

    def move(self, slot: str, complete: bool, pause: Callable[[], None] = lambda: None) -> None:
        source, target = self.primary, self.other
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", self.ids[source])
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", self.ids[target])
        pause()

        def drain() -> bool:
            """A slot that moves thrice within seconds can meet BUSYKEY until a key has expired."""
            keys = source("CLUSTER", "GETKEYSINSLOT", slot, 20).split()
            answer = source("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)
            if "BUSYKEY" in answer and not any(re.search(r":m\w{8}:state$", key) for key in keys):
                raise SystemExit(f"the migration has failed: {answer}")
            return not keys

        wait_for(lambda: not complete or drain(), "the migration")
        ending = ["NODE", self.ids[target]] if complete else ["STABLE"]
        for node in (target, source) if complete else (source, target):
            node("CLUSTER", "SETSLOT", slot, *ending)

    def await_agreement(self) -> None:
        def view(node: Server) -> frozenset[str]:
            """Each node's id, flags, primary and slots."""
            lines = map(str.split, node("CLUSTER", "NODES").replace("myself,", "").splitlines())
            return frozenset(" ".join([words[0], *words[2:4], *words[8:]]) for words in lines)

        wait_for(lambda: len({view(node) for node in self.nodes}) == 1, "the nodes to agree")

    def reshard(self) -> None:
        self.await_agreement()
        self.move(self.slot, True, self.linger)
        self.primary, self.other = self.other, self.primary
        self.replica, self.other_replica = self.other_replica, self.replica

    def call_off(self) -> None:
        self.await_agreement()
        self.move(self.slot, False, self.linger)

    def fail_over(self) -> None:
        self.await_agreement()
        await_replica(self.replica)
        self.primary.kill()
        self.linger()
        self.replica("CLUSTER", "FAILOVER", "TAKEOVER")
        self.primary, self.replica = self.replica, self.primary
        self.replica.start()


def deadline(read: StaleRead, fleet: Fleet, scene: Scene) -> float:
    """Until when the table of staleness lets the reader serve the old value."""
    settled = fleet.settled[read.writer]

    def settled_after(moment: float) -> float:
        return (settled[bisect_right(settled, moment) :] or [fleet.ended])[0]

    accepted = settled_after(read.written)
    for began, ended in scene.splits:
        if read.written <= ended and accepted >= began:
            # The writer has to have left the old primary, and to have reached the new one.
            accepted = max(accepted, settled_after(ended + 1))
    return accepted + TRUST + GRACES[read.reader] + SLACK


def play(kind: type[Pair] | type[Cluster], seed: int, seconds: float, member: Path) -> bool:
    chance = random.Random(seed)
    history: list[tuple[float, str]] = []
    with Site() as site:
        scene = kind(site, chance)
        fleet = Fleet(site, member, TRAFFIC)
        fleet.start_each(scene.urls, GRACES, scene.partitions)
        while time.monotonic() < fleet.began + seconds:
            upset = chance.choice(scene.upsets)
            history.append((time.monotonic() - fleet.began, upset.__name__))
            upset()
            scene.linger()
        time.sleep(max(GRACES))
        fleet.finish()
    late = [read for read in fleet.stale if read.time > deadline(read, fleet, scene)]
    faults = fleet.faults() + [
        f"process {read.reader} read at {read.time - fleet.began:.2f} s what process "
        f"{read.writer} had replaced at {read.written - fleet.began:.2f} s"
        for read in sorted(late, key=lambda read: read.time)[:5]
    ]
    reads = (fleet.ended - fleet.began) * TRAFFIC.gets * len(GRACES)
    print(
        f"seed {seed}, {kind.__name__.lower()}: {len(history)} upsets, about {reads:.0f} reads,",
        f"{len(late)} too old, the oldest {fleet.oldest():.2f} s;",
        dict(Counter(name for _, name in history)),
        flush=True,
    )
    if faults:
        print(*(f"  FAILED: {fault}" for fault in faults), sep="\n")
        print("  after", ", ".join(f"{name} at {at:.2f}" for at, name in history), flush=True)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/fleet-bench/run upsets", description=__doc__)
    parser.add_argument("--member", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=240, help="of upsets; default 240")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="to begin with")
    arguments = parser.parse_args()
    rounds = max(2, round(arguments.seconds / LONGEST_ROUND))
    seeds = range(arguments.seed, arguments.seed + rounds)
    each = arguments.seconds / rounds
    return not all([play(Cluster if s % 2 else Pair, s, each, arguments.member) for s in seeds])


if __name__ == "__main__":
    sys.exit(main())
