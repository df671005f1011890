"""The benchmark runs and divides rightly, whatever it measures. $BENCH is oneflight-bench."""

import array
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import driver
from results import Table

PROGRAM = os.environ["BENCH"]


def output(*command: str) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def drive(flags: str, *more: str) -> subprocess.CompletedProcess[str]:
    command = (sys.executable, "-B", driver.__file__, "--program", PROGRAM, "--runs=1")
    return subprocess.run([*command, *flags.split(), *more], capture_output=True, text=True)


def tables(text: str) -> list[dict[str, list[str]]]:
    def rows(table: str) -> dict[str, list[str]]:
        cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        return {row[0]: row[1:] for row in cells if row}

    return [rows(table) for table in text.split("###")[1:]]


class Benchmark(unittest.TestCase):
    def test_the_driver_fills_a_cell_for_each_cache(self) -> None:
        done = drive(
            "--sections=speed,hand-over,wake --workloads=hot,zipf --threads=1,2 --millis=5",
            "--caches=oneflight,release,shielded,idle,objects,ttl-lru,mutex-lru",
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("not built: release", done.stderr)
        self.assertNotIn("Hits, in percent", done.stdout, "a hit workload missed")
        speeds, over_others, variants, hand_over, wake = tables(done.stdout)
        self.assertEqual(speeds[""], ["oneflight", "LRU with TTL", "mutex LRU"])
        self.assertTrue(all(speeds["Zipf hits, 2 threads"]))
        self.assertEqual(over_others[""], ["LRU with TTL", "mutex LRU"])
        self.assertEqual(variants[""], ["with shield", "with idle_ttl", "objects"])
        self.assertIn("Ratio", hand_over)
        self.assertIn("1,000 waiters", wake)

    def test_only_the_release_runs_on_the_other_library(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "liboneflight.so.0").write_text("no library")
            flags = "--sections=speed --workloads=hot --threads=1 --millis=1"
            for cache, status in (("oneflight", 0), ("release", 1)):
                done = drive(flags, f"--caches={cache}", f"--release-library-folder={folder}")
                self.assertEqual(done.returncode, status, done.stderr)

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_callgrind_counts_the_one_lock_of_the_mutex_lru(self) -> None:
        [counts] = tables(drive("--sections=counts --caches=mutex-lru").stdout)
        self.assertEqual(counts["Hit, locked operations"], ["2.00"])

    def test_the_other_measurements_run(self) -> None:
        self.assertIn(b"overhead", output(PROGRAM, "footprint", "ttl-lru", "1000"))
        self.assertIn(b"slowest_us", output(PROGRAM, "growth-stall", "oneflight", "1000"))
        self.assertIn(b"slowest_us", output(PROGRAM, "sweep-stall", "1000"))
        self.assertIn(b"gets", output(PROGRAM, "misses", "cost", "1000"))
        self.assertIn(b"entry_ns", output(PROGRAM, "visits", "1000"))
        self.assertIn(b"after_us", output(PROGRAM, "burst", "10"))
        self.assertIn(b"control_mops", output(PROGRAM, "neighbour", "1"))
        self.assertIn(b"peak", output(PROGRAM, "resident", "2", "4"))
        self.assertIn(b"gets", output(PROGRAM, "hits", "many-1000", "2500"))
        self.assertIn(b"gets", output(PROGRAM, "hits", "mixed", "100"))
        self.assertIn(b"gets", output(PROGRAM, "hits", "request", "100"))
        self.assertIn(b"slowest_us", output(PROGRAM, "set-stall", "2", "10"))

    def test_the_zipf_stream_has_its_distribution(self) -> None:
        keys, _, *ids = array.array("I", output(PROGRAM, "stream", "zipf"))
        total = sum(rank**-0.99 for rank in range(1, keys + 1))
        # Half of the stream shows that it is shuffled, too.
        half = ids[: len(ids) // 2]
        for rank, (_, count) in enumerate(Counter(half).most_common(5), 1):
            self.assertAlmostEqual(count / len(half) * total * rank**0.99, 1, delta=0.05)

    def test_a_ratio_is_the_median_of_those_of_the_turns(self) -> None:
        speeds = Table("Speeds")
        speeds.add("row", "a", 2, 30, 100)
        speeds.add("row", "b", 1, 100, 20)
        speeds.add("alone", "a", 1)
        [ratios] = tables(speeds.ratios("Ratios", {"a/b": ("a", "b")}).text(spread=True))
        self.assertEqual(ratios["row"], ["2.00 (0.30–5.00)"])
        self.assertNotIn("alone", ratios)


if __name__ == "__main__":
    unittest.main()
