"""The sections of the benchmark. Each makes its measurements and yields their tables."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from results import CACHES, CAFFEINES, RELEASE, VARIANTS, WORKLOADS, Table, entrant
from workers import Workers

LARGE = 2_000_000
SHORT_ROUNDS_PER_RUN = 5
WARM_UP_MILLIS = 100
JIT_WARM_UP_MILLIS = 1000
HAND_OVERS_PER_ROUND = 1000
BURST_THREADS = 2000
SPINNING_READERS = 64
RESIDENT_THREADS, RESIDENT_MIB = 64, 256
MOST_STALL_RUNS = 3
# For each kind of get: its row, the command of oneflight-bench, and the variant that it runs.
COUNTED_GETS = {
    "miss": ("An evicting miss", "misses", "oneflight"),
    "request": ("The same through get_with", "misses", "request"),
    "mixed": ("The same under max_bytes, with mixed sizes", "misses", "mixed"),
    "objects": ("The same with objects", "misses", "objects"),
    "shielded": ("The same with refresh, stale windows and limits", "misses", "shielded"),
    "origin": ("The same with an origin below its limit", "misses", "origin"),
    "hit": ("A hit and its release", "hits", "oneflight"),
    "many": ("The same in a get_many of 8", "hits", "many-8"),
}
SCENARIOS = {
    "equal": "Values of one size",
    "mixed": "Mixed sizes",
    "max-bytes": "Mixed sizes under max_bytes",
    "growing": "A growing cache",
    "async": "Async gets",
    "tag": "One tag on every key",
    "small": "A hot cache of 1,000 entries",
    "large-values": "Values of 64 KiB",
}


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text}\033[K", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


@dataclass
class Bench:
    flags: argparse.Namespace
    workers: Workers

    def chosen(self, *caches: str) -> list[str]:
        return [cache for cache in self.flags.caches if cache in caches]

    def runs(self, what: str, most: int = sys.maxsize) -> Iterator[None]:
        count = min(self.flags.runs, most)
        for run in range(count):
            progress(f"{what}: run {run + 1} of {count}")
            yield

    def speed(self) -> Iterator[Table]:
        speeds, hits = Table("Millions of gets a second"), Table("Hits, in percent")
        for workload in self.flags.workloads:
            self.race(workload, speeds, hits)
        others = [cache for cache in self.flags.caches if cache not in ("oneflight", *VARIANTS)]
        yield speeds.only(["oneflight", *others] if "oneflight" in self.flags.caches else CACHES)
        yield speeds.ratios(
            "The speed of oneflight over that of the others",
            {cache: ("oneflight", cache) for cache in others},
        )
        yield speeds.ratios(
            "The speed of each variant over that of plain oneflight",
            {
                **{cache: (cache, "oneflight") for cache in VARIANTS},
                "C++ over objects in C": ("cpp", "objects"),
            },
        )
        yield hits

    def race(self, workload: str, speeds: Table, hits: Table) -> None:
        """The caches and thread counts take turns, so that a slow spell of the machine hits all."""
        flags, name = self.flags, WORKLOADS[workload]
        with ExitStack() as stack:
            progress(f"{name}: filling and warming up")
            racers = {
                cache: stack.enter_context(self.workers.racer(cache, *entry))
                for cache in flags.caches
                if (entry := entrant(cache, workload))
            }
            for racer in racers.values():
                racer.read()
            for cache, racer in racers.items():
                if cache in CAFFEINES:
                    racer.run(2, JIT_WARM_UP_MILLIS)
                racer.run(1, WARM_UP_MILLIS)

            for _ in self.runs(name):
                for threads in flags.threads:
                    row = f"{name}, {threads} thread{'s' * (threads != 1)}"
                    for cache, racer in racers.items():
                        figures = racer.run(threads, flags.millis)
                        speeds.add(row, cache, figures["mops"])
                        # The other workloads are meant to be all hits, so a miss has to show.
                        if workload in ("churn", "mixed") or figures["hit_percent"] < 99.9:
                            hits.add(row, cache, figures["hit_percent"])

    def counts(self) -> Iterator[Table]:
        progress("Counting under callgrind")
        table = Table("One get under callgrind")
        caches = [cache for cache in self.flags.caches if cache not in CAFFEINES]
        for kind, name in (("misses", "Evicting miss"), ("hits", "Hit")):
            # Nothing is timed here, so the processes may share the machine.
            with ThreadPoolExecutor(2) as pool:
                counted = pool.map(self.workers.count, caches, [kind] * len(caches))
                for cache, figures in zip(caches, counted):
                    table.add(f"{name}, instructions", cache, figures["instructions"])
                    table.add(f"{name}, locked operations", cache, figures["locked"])
        yield table

    def instructions(self) -> Iterator[Table]:
        table = Table("Instructions for each key, under callgrind")
        for name in self.flags.gets:
            row, kind, way = COUNTED_GETS[name]
            for cache in self.chosen("oneflight", RELEASE):
                if (name, cache) == ("origin", RELEASE):
                    continue  # That release has no origins.
                table.add(row, cache, self.workers.count(cache, kind, way)["instructions"])
        yield table

    def sharing(self) -> Iterator[Table]:
        table = Table("What 64 cores would share, for each 100 misses")
        for scenario in self.flags.scenarios:
            figures, function = self.workers.sharing(scenario)
            row = f"{SCENARIOS[scenario]} (hottest in {function})"
            table.add(row, "transfers of the hottest line", 100 * figures["hottest"])
            table.add(row, "of all lines", 100 * figures["transfers"])
            table.add(row, "membarrier calls", 100 * figures["membarriers"])
        yield table

    def hand_over(self) -> Iterator[Table]:
        table = Table("Processor time of a miss with a timeout and a blocking loader")
        command = ("hand-over", HAND_OVERS_PER_ROUND, SHORT_ROUNDS_PER_RUN)
        for _ in self.runs("Misses with a timeout"):
            for cache in self.chosen("oneflight", RELEASE):
                for figures in self.workers.measure(cache, *command):
                    miss, bare = figures["miss_us"], figures["bare_us"]
                    table.add("The miss (µs)", cache, miss)
                    table.add("A bare hand-over to a thread and back (µs)", cache, bare)
                    table.add("Ratio", cache, miss / bare)
        yield table

    def sets(self) -> Iterator[Table]:
        table = Table("Sets and other threads")
        for _ in self.runs("Sets"):
            for cache in self.chosen("oneflight", RELEASE):
                [burst] = self.workers.measure(cache, "burst", BURST_THREADS)
                table.add("A set of 16 KiB (µs of processor)", cache, burst["before_us"])
                row = f"The same after {BURST_THREADS:,} threads came and went"
                table.add(row, cache, burst["after_us"])

                [pace] = self.workers.measure(cache, "neighbour", self.flags.millis)
                row = "Share of its speed that it keeps while a thread hits another cache"
                table.add(row, cache, pace["mops"] / pace["control_mops"])

                millis = 3 * self.flags.millis
                [stall] = self.workers.measure(cache, "set-stall", SPINNING_READERS, millis)
                row = f"Slowest set of 300 kB beside {SPINNING_READERS} spinning readers (µs)"
                table.add(row, cache, stall["slowest_us"])
                table.add("The same beside threads that only spin", cache, stall["control_us"])
        yield table

    def memory(self) -> Iterator[Table]:
        def overhead(cache: str) -> float:
            return self.workers.measure(cache, "footprint", cache, LARGE)[0]["overhead"]

        progress("Memory")
        table = Table("Resident bytes for each entry, beyond key and value")
        with ThreadPoolExecutor(2) as pool:
            for cache, figure in zip(self.flags.caches, pool.map(overhead, self.flags.caches)):
                table.add("2M entries", cache, figure)
        yield table

    def resident(self) -> Iterator[Table]:
        table = Table(f"Mixed sizes on {RESIDENT_THREADS} threads, in {RESIDENT_MIB} MiB")
        progress("Resident size")
        command = ("resident", RESIDENT_THREADS, RESIDENT_MIB)
        launcher = ("env", "MALLOC_ARENA_MAX=64")  # which is glibc's default from 8 cores up
        for cache in self.chosen("oneflight", RELEASE):
            [figures] = self.workers.measure(cache, *command, launcher=launcher)
            table.add("Peak resident size over max_bytes", cache, figures["peak"])
            table.add("Seconds of processor", cache, figures["processor_s"])
        yield table

    def stalls(self) -> Iterator[Table]:
        table = Table("The slowest get (µs)")
        growth = "While growing to 2M entries"
        for _ in self.runs("Slowest gets", MOST_STALL_RUNS):
            # These are the caches that grow a table. The others size theirs at first, or have none.
            for cache in self.chosen("oneflight", "rocksdb-lru"):
                [figures] = self.workers.measure(cache, "growth-stall", cache, LARGE)
                table.add(growth, cache, figures["slowest_us"])
            [figures] = self.workers.measure("oneflight", "idle-stall", self.flags.millis)
            table.add(growth, "only reading the clock", figures["slowest_us"])
            [figures] = self.workers.measure("oneflight", "sweep-stall", LARGE)
            table.add("While another thread sweeps out 2M", "oneflight", figures["slowest_us"])
        yield table

    def wake(self) -> Iterator[Table]:
        table = Table("From the end of a load to the return of its last waiter (µs)")
        for waiters in (64, 1000):
            row = f"{waiters:,} waiters"
            progress(f"Waking {row}")
            rounds = SHORT_ROUNDS_PER_RUN * self.flags.runs
            for figures in self.workers.measure("oneflight", "wake", waiters, rounds):
                table.add(row, "oneflight", figures["flight_us"])
                table.add(row, "a bare broadcast", figures["broadcast_us"])
                table.add(row, "ratio", figures["flight_us"] / figures["broadcast_us"])
        yield table

    def visits(self) -> Iterator[Table]:
        table = Table("Going through the whole cache, while another thread sets")
        for millions in (1, 10):
            progress(f"Visits: {millions}M entries")
            measured = self.workers.measure("oneflight", "visits", millions * 10**6)
            for call, figures in zip(("for_each", "invalidate_matching of a tenth"), measured):
                row = f"{call}, {millions}M entries"
                table.add(row, "ns an entry", figures["entry_ns"])
                table.add(row, "slowest set (µs)", figures["slowest_us"])
        yield table

    def growth(self) -> Iterator[Table]:
        table = Table("Growth")
        units = {"load_ns": "ns a load", "hit_ns": "ns a hit", "overhead": "bytes of overhead"}
        for millions in (1, 3, 10):
            progress(f"Growth: {millions}M entries")
            entries = millions * 10**6
            [figures] = self.workers.measure("oneflight", "footprint", "oneflight", entries)
            for figure, unit in units.items():
                table.add(f"{millions}M entries", unit, figures[figure])
        yield table


SECTIONS = {
    "speed": Bench.speed,
    "counts": Bench.counts,
    "instructions": Bench.instructions,
    "sharing": Bench.sharing,
    "hand-over": Bench.hand_over,
    "sets": Bench.sets,
    "memory": Bench.memory,
    "resident": Bench.resident,
    "stalls": Bench.stalls,
    "wake": Bench.wake,
    "visits": Bench.visits,
    "growth": Bench.growth,
}
