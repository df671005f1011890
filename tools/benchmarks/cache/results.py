"""Tables of figures, and the ratios between their columns."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

RELEASE = "release"
CACHES = {
    "oneflight": "oneflight",
    RELEASE: "0.2.0",
    "shielded": "with shield",
    "idle": "with idle_ttl",
    "cost": "by cost",
    "objects": "objects",
    "cpp": "C++",
    "hyperclock": "HyperClock",
    "rocksdb-lru": "RocksDB LRU",
    "tbb": "oneTBB",
    "caffeine": "Caffeine",
    "caffeine-inline": "Caffeine inline",
    "ttl-lru": "LRU with TTL",
    "mutex-lru": "mutex LRU",
}
# oneflight used in another way, and the workloads on which that can show.
VARIANTS = {
    "shielded": ("hot", "zipf", "uniform", "churn"),
    "idle": ("hot", "zipf"),
    "cost": ("churn",),
    "objects": ("hot", "zipf"),
    "cpp": ("hot", "zipf"),
}
CAFFEINES = ("caffeine", "caffeine-inline")
STREAMS = {"hot": "Hot key", "zipf": "Zipf hits", "uniform": "2M uniform", "churn": "Churn"}
BATCHES = (8, 32, 1000)
WORKLOADS = {
    **STREAMS,
    "mixed": "Churn with mixed sizes",
    **{f"many-{size}": f"2M uniform, get_many of {size:,}" for size in BATCHES},
}


def entrant(cache: str, workload: str) -> tuple[str, str] | None:
    """The contender and the stream that stand for a cache in a workload, if it takes part."""
    if workload in STREAMS:
        return (cache, workload) if workload in VARIANTS.get(cache, STREAMS) else None
    if cache in ("oneflight", RELEASE):
        return workload, "churn" if workload == "mixed" else "uniform"
    return ("hyperclock-mixed", "churn") if (cache, workload) == ("hyperclock", "mixed") else None


def number(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the head. Columns line up, all but the first to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in (rows[0], rule, *rows[1:])
    )


@dataclass
class Table:
    """Samples by row and column. Both keep the order in which they were first added."""

    title: str
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, row: str, column: str, *samples: float) -> None:
        self.samples.setdefault(row, {}).setdefault(column, []).extend(samples)

    def only(self, columns: Collection[str]) -> "Table":
        table = Table(self.title)
        for row, cells in self.samples.items():
            for column in filter(cells.__contains__, columns):
                table.add(row, column, *cells[column])
        return table

    def ratios(self, title: str, pairs: dict[str, tuple[str, str]]) -> "Table":
        """A column for each pair of these columns. A sample is divided by the one that was taken
        in the same turn, which cancels a slow spell of the machine."""
        ratios = Table(title)
        for row, cells in self.samples.items():
            for column, (above, below) in pairs.items():
                if above in cells and below in cells:
                    ratios.add(row, column, *(a / b for a, b in zip(cells[above], cells[below])))
        return ratios

    def text(self, spread: bool) -> str:
        def cell(samples: Sequence[float]) -> str:
            if not samples:
                return ""
            text = number(statistics.median(samples))
            if spread and len(samples) > 1:
                text += f" ({number(min(samples))}–{number(max(samples))})"
            return text

        columns = dict.fromkeys(column for row in self.samples.values() for column in row)
        head = ["", *(CACHES.get(column, column) for column in columns)]
        body = [
            [name, *(cell(row.get(column, [])) for column in columns)]
            for name, row in self.samples.items()
        ]
        return f"### {self.title}\n\n{markdown([head, *body])}"
