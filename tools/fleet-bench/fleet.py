"""A fleet of member.c's processes, and what they have reported."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from servers import Site, wait_for

# Seconds for which a process trusts its copies after a probe: the heartbeat and the timeout.
TRUST = 2.0


@dataclass
class Traffic:
    """What each process does."""

    keys: int
    gets: int  # a second
    writes: int  # a second


@dataclass
class StaleRead:
    reader: int
    time: float
    written: float
    writer: int


class Fleet:
    def __init__(self, site: Site, member: Path, traffic: Traffic) -> None:
        self.site, self.member, self.traffic = site, member, traffic
        self.queries: list[float] = []
        self.writes: list[tuple[float, int]] = []
        self.stale: list[StaleRead] = []
        self.settled: list[list[float]] = []
        self.totals: Counter[str] = Counter()
        self.began = self.ended = 0.0
        self.max_calls = 0  # of an origin in each process, whose loads then merge; 0 for none

    def start_each(self, urls: Sequence[str], graces: Sequence[float], partitions: int = 1) -> None:
        """Returns when every cache is warm, and the upset is to begin."""
        self.graces = graces
        self.outputs = [self.site.folder / f"member-{i}" for i in range(len(urls))]
        self.members = []
        for seed, (url, grace) in enumerate(zip(urls, graces)):
            numbers = [seed, int(grace * 1000), partitions, self.max_calls, *astuple(self.traffic)]
            command = [str(self.member.resolve()), url, str(self.site.folder / "database")]
            self.members.append(self.site.spawn(command + [*map(str, numbers)], self.outputs[seed]))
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
        """Writes go on for two seconds, or to the end of a grace period. Two more have none."""
        time.sleep(max(2, self.began + max(self.graces) - time.monotonic()))
        self.tell("rest")
        time.sleep(2)
        self.ended = time.monotonic()
        self.tell("finish")
        if any([member.wait() for member in self.members]):
            raise SystemExit("a process of the fleet has failed")
        for number, output in enumerate(self.outputs):
            self.read_report(number, output.read_text())
        self.queries.sort()

    def read_report(self, number: int, text: str) -> None:
        self.settled.append([])
        for kind, *words in map(str.split, text.splitlines()):
            if kind == "query":
                self.queries.append(float(words[0]))
            elif kind == "write":
                self.writes.append((float(words[0]), int(words[1])))
            elif kind == "settled":
                self.settled[number].append(float(words[0]))
            elif kind == "stale":
                at, written, writer = words
                self.stale.append(StaleRead(number, float(at), float(written), int(writer)))
            elif words:
                self.totals[kind] += int(words[0])

    def faults(self) -> list[str]:
        """What must not happen, whatever the upset."""
        found = {
            "gets failed": self.totals["failed"] > 0,
            "old copies remain": self.totals["old"] > 0,
            "a process missed its own write": self.totals["missed"] > 0,
            "not all have reconnected": self.totals["connected"] < len(self.members),
        }
        return [fault for fault, happened in found.items() if happened]

    def count(self, start: float, end: float) -> int:
        return bisect_left(self.queries, end) - bisect_left(self.queries, start)

    def oldest(self) -> float:
        """The longest that a value was served after its row had changed."""
        return max((read.time - read.written for read in self.stale), default=0)
