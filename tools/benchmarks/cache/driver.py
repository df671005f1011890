"""Measures oneflight beside other caches and its last release, and prints Markdown tables."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from results import CACHES, CAFFEINES, RELEASE, WORKLOADS
from sections import COUNTED_GETS, SCENARIOS, SECTIONS, Bench, progress
from workers import WorkerError, Workers, output_of

EPILOG = """\
Each LIST is separated by commas. The whole run takes about eight minutes, and these take seconds:
  tools/bench --sections speed --caches oneflight,release,ttl-lru --workloads churn --threads 2
  tools/bench --sections counts,hand-over --caches oneflight

With --build FOLDER as its first option, it installs and builds nothing, and measures the
oneflight-bench of that build. Profiles of one workload and of one miss:
  echo 2 3000 | perf record -g build/bench/bin/oneflight-bench throughput oneflight churn
  tools/bench --build build/release --sections instructions --gets miss --profiles build/profiles

Hit ratios on real traces need those traces, and come from tools/replay/hit-ratios.
"""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return [name for name in known if name in names]

    return parse


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--program", required=True, help=argparse.SUPPRESS)
    add("--release-library-folder", help=argparse.SUPPRESS)
    lists = {
        "--sections": list(SECTIONS),
        "--workloads": list(WORKLOADS),
        "--caches": list(CACHES),
        "--gets": list(COUNTED_GETS),
        "--scenarios": list(SCENARIOS),
    }
    for flag, names in lists.items():
        add(flag, type=names_from(names), default=names, metavar="LIST", help=", ".join(names))
    add(
        "--threads",
        type=lambda text: sorted(set(map(positive, text.split(",")))),
        default=[1, 2, 16],
        metavar="LIST",
        help="thread counts (default: 1,2,16)",
    )
    add("--runs", type=positive, default=5, metavar="N", help="runs for each median (default: 5)")
    add("--millis", type=positive, default=100, metavar="N", help="length of a run (default: 100)")
    add("--spread", action="store_true", help="show the lowest and highest run beside each median")
    add("--profiles", type=Path, metavar="FOLDER", help="keep callgrind's profiles there")
    return parser.parse_args()


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores"


def main() -> None:
    flags = parse_flags()
    built = [*output_of([flags.program, "caches"]).decode().split(), *CAFFEINES]
    if flags.release_library_folder:
        built.append(RELEASE)
    if missing := ", ".join(cache for cache in flags.caches if cache not in built):
        print(f"tools/bench: left out, for they are not built: {missing}", file=sys.stderr)
        flags.caches = [cache for cache in flags.caches if cache in built]

    print(f"{machine()}. Medians of {flags.runs} runs, which for speeds last {flags.millis} ms.")
    with tempfile.TemporaryDirectory(prefix="oneflight-bench-") as scratch:
        profiles = flags.profiles or Path(scratch)
        workers = Workers(flags.program, flags.release_library_folder, Path(scratch), profiles)
        bench = Bench(flags, workers)
        try:
            profiles.mkdir(parents=True, exist_ok=True)
            for section in flags.sections:
                for table in SECTIONS[section](bench):
                    progress("")
                    if table.samples:
                        print(f"\n{table.text(flags.spread)}", flush=True)
        except (WorkerError, OSError) as error:
            sys.exit(f"tools/bench: {error}")
        except KeyboardInterrupt:
            sys.exit(130)


if __name__ == "__main__":
    main()
