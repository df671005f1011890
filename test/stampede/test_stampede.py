"""Runs oneflight-stampede as a user would. $STAMPEDE is the program.

Only counts and messages are asserted, and only those that hold however slow the machine is.
"""

import json
import os
import pty
import sqlite3
import subprocess
import tempfile
import unittest
from contextlib import closing, suppress
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = os.environ["STAMPEDE"]
# With this long a drain no request is abandoned.
SMALL = ("--threads=8", "--rate=1000", "--duration=0.3", "--keys=10", "--drain=200")
TINY = (*SMALL, "--duration=0.02")
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


class StampedeTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def start(self, *flags, **streams):
        return subprocess.run(
            [PROGRAM, *flags],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.folder)},
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )

    def succeed(self, *flags):
        done = self.start(*flags)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def runs(self, *flags):
        return {run["name"]: run for run in json.loads(self.succeed("--json", *flags))["runs"]}


class Scenarios(StampedeTest):
    def test_oneflight_sends_one_query_for_each_expiry(self):
        runs = self.runs(*SMALL, "--ttl=0.02")
        self.assertEqual(list(runs), ["plain", "oneflight", "refresh-ahead"])
        for run in runs.values():
            self.assertEqual(run["requests"], 300)
            self.assertEqual(run["failed_requests"] + run["abandoned_requests"], 0)
            self.assertEqual(sum(run["hot_queries_by_expiry"]), run["hot_queries"])
            self.assertEqual(sum(run["queries_by_second"]), run["queries"])
        self.assertEqual(runs["plain"]["hot_queries"], runs["plain"]["hot_requests_waited"])
        self.assertGreater(runs["plain"]["hot_queries"], 0)
        for name in ("oneflight", "refresh-ahead"):
            self.assertEqual(set(runs[name]["hot_queries_by_expiry"]), {1})
            self.assertEqual(runs[name]["duplicate_queries"], 0)
        self.assertEqual(list(self.folder.iterdir()), [], "the sample database is left behind")

    def test_all_keys_together_cost_no_more_queries_than_they_have_lifetimes(self):
        runs = self.runs(*SMALL, "--rate=10000", "--ttl=0.1")
        for name, fresh_ms in ("oneflight", 100), ("refresh-ahead", 50):
            lifetimes = runs[name]["elapsed_ms"] // fresh_ms + 1
            self.assertLessEqual(runs[name]["queries"], 10 * lifetimes)
            self.assertEqual(runs[name]["duplicate_queries"], 0)

    def test_with_refresh_ahead_no_hot_request_waits(self):
        # Refreshes fall due after 0.5 s, and have 4.5 s to finish.
        runs = self.runs(*SMALL, "--rate=100", "--duration=0.6", "--ttl=5", "--refresh-ahead=0.9")
        self.assertGreater(runs["refresh-ahead"]["hot_queries"], 0)
        if all(run["elapsed_ms"] < 4000 for run in runs.values()):  # or a stall let it expire
            self.assertEqual(runs["oneflight"]["hot_queries"], 0)
            self.assertEqual(runs["refresh-ahead"]["hot_requests_waited"], 0)

    def test_an_outage_fails_no_request_and_spaces_the_attempts(self):
        runs = self.runs(*SMALL, "--scenario=outage", "--ttl=0.001", "--error-ttl=0.05")
        self.assertGreater(runs["plain"]["failed_requests"], 0)
        self.assertEqual(runs["plain"]["failed_requests"], runs["plain"]["outage_attempts"])
        self.assertEqual(runs["stale-if-error"]["failed_requests"], 0)
        self.assertEqual(runs["stale-if-error"]["most_attempts_per_key_per_error_ttl"], 1)

    def test_a_cold_start_stays_within_max_loads(self):
        flags = ("--scenario=cold-start", "--keys=400", "--rate=1000000", "--max-loads=2")
        runs = self.runs(*SMALL, *flags)
        for run in runs.values():
            self.assertEqual((run["queries"], run["failed_requests"]), (400, 0))
        self.assertIn(runs["max-loads"]["peak_concurrent_queries"], (1, 2))

    def test_a_warm_restart_queries_only_for_keys_that_are_new(self):
        runs = self.runs(*SMALL, "--scenario=restart", "--keys=100", "--rate=3000")
        self.assertEqual([run["restored_values"] > 0 for run in runs.values()], [False, False, True])
        self.assertLessEqual(runs["cold"]["queries"], min(100, runs["plain"]["queries"]))
        self.assertLessEqual(runs["warm"]["queries"], 100 - runs["warm"]["restored_values"])
        self.assertLess(runs["warm"]["queries"], runs["cold"]["queries"] / 4)
        self.assertEqual(list(self.folder.iterdir()), [], "the snapshot is left behind")

    def test_eviction_by_cost_leaves_the_database_less_to_do(self):
        runs = self.runs(*SMALL, "--scenario=eviction", "--keys=200", "--threads=1", "--rate=10000")
        self.assertLess(runs["default"]["queries"], runs["recency"]["queries"])
        self.assertLess(runs["cost"]["sqlite_steps"], runs["default"]["sqlite_steps"])

    def test_an_overload_piles_queries_up_unless_there_is_an_origin(self):
        picture = self.folder / "picture.svg"
        # After the clear nearly all keys miss within 25 ms, and their queries take 2 s. That
        # is eight times the timeout, and a slow machine only makes it more.
        runs = self.runs("--scenario=overload", "--rate=100000", "--duration=0.03",
                         f"--svg={picture}")
        self.assertEqual(list(runs), ["no-limit", "origin", "merged"])
        self.assertGreater(runs["no-limit"]["failed_requests"], 0)
        self.assertNotEqual(runs["no-limit"]["recovery_ms"], 0)
        for name in "origin", "merged":
            self.assertLess(runs[name]["peak_concurrent_queries"],
                            runs["no-limit"]["peak_concurrent_queries"])
        self.assertLess(runs["merged"]["queries"], runs["no-limit"]["queries"])
        texts = [text.text for text in ElementTree.parse(picture).findall(".//{*}text")]
        self.assertEqual([text for text in texts if text.startswith("Failed gets")],
                         [f"Failed gets: {run['failed_requests']} of 3000" for run in runs.values()])
        self.assertEqual(list(self.folder.iterdir()), [picture])


class CommandLine(StampedeTest):
    def setUp(self):
        super().setUp()
        self.file = self.folder / "my shop?.db"
        with closing(sqlite3.connect(self.file)) as connection, connection:
            connection.execute("CREATE TABLE items (id, name)")
            keys = [*range(1, 11), "it's; --", "007"]
            connection.executemany("INSERT INTO items VALUES (?, 'item')", [(key,) for key in keys])

    def own(self, query="SELECT name FROM items WHERE id = ?"):
        return (*TINY, "--database", self.file.name, "--query", query)

    def refuse(self, flags, cause, status=1):
        with self.subTest(flags=flags):
            done = self.start("--json", *flags)
            self.assertEqual((done.returncode, done.stdout), (status, ""))
            self.assertIn(cause, done.stderr)

    def test_help_lists_the_flags(self):
        text = self.succeed("--help")
        for flag in "scenario json rate threads hot-share ttl duration database query".split():
            self.assertIn(f"--{flag}", text)

    def test_bad_flags_are_named(self):
        for flags, cause in (
            (["--speed=1"], "--speed=1: unknown option"),
            (["--rate"], "--rate: missing argument"),
            (["--rate=fast"], "--rate=fast: invalid numeric value"),
            (["--rate", "fast"], "--rate fast: invalid numeric value"),
            (["--rate=0"], "--rate must be from 1 to"),
            (["--keys=0"], "--keys must be from 1 to"),
            (["--threads=1001"], "--threads must be from 1 to 1000, not 1001"),
            (["--hot-share=30"], "--hot-share must be from 0 to 1"),
            (["--capacity=0"], "--capacity must be"),
            (["--ttl=-1"], "--ttl must be"),
            (["--duration=nan"], "--duration must be"),
            (["--rate=1000000", "--duration=600"], "--rate times --duration"),
            (["--scenario=flood"], "not 'flood'"),
            (["--scenario=overload", *self.own()], "takes no --database"),
            (["shop.db"], "unexpected argument 'shop.db'"),
            (["--database=shop.db"], "--database needs --query"),
            (["--query=SELECT ?"], "--query needs --database"),
        ):
            self.refuse(flags, cause, status=2)

    def test_bad_files_are_named(self):
        (self.folder / "notes.txt").write_text("This is no database.\n" * 50)
        for name, cause in (
            ("missing.db", "missing.db: No such file"),
            (".", ".: not a regular file"),
            ("notes.txt", "notes.txt: file is not a database"),
        ):
            self.refuse(["--database", name, "--query=SELECT ?"], cause)
        self.assertFalse((self.folder / "missing.db").exists())

    def test_bad_queries_are_named_and_change_nothing(self):
        before = self.file.read_bytes()
        for query, cause in (
            ("SELEKT ?", "syntax error"),
            ("SELECT * FROM users WHERE id = ?", "no such table: users"),
            ("", "--query is empty"),
            ("SELECT * FROM items", "one parameter for the key, not 0"),
            ("SELECT ?, ?", "one parameter for the key, not 2"),
            ("DELETE FROM items WHERE id = ?", "read-only"),
            ("DELETE FROM items WHERE id = ? RETURNING name", "read-only"),
            ("SELECT ?; DROP TABLE items", "one statement"),
            ("SELECT abs(-9223372036854775807 - ?)", "integer overflow"),
            ("SELECT zeroblob(1000000) FROM items a, items b WHERE ?", "exceed 16 MiB"),
        ):
            self.refuse(self.own(query), cause)
        self.refuse([*self.own(f"{ENDLESS} WHERE ?"), "--drain=0.05"], "a whole run")
        self.assertEqual(self.file.read_bytes(), before)

    def test_the_users_file_is_only_read(self):
        before = self.file.read_bytes()
        runs = self.runs(*self.own("SELECT name FROM items WHERE id = ?1 OR -id = ?1; -- both\n"))
        self.assertGreater(runs["oneflight"]["queries"], 0)
        self.assertEqual(runs["oneflight"]["failed_requests"], 0)
        self.assertEqual(self.file.read_bytes(), before)
        self.assertEqual(list(self.folder.iterdir()), [self.file])

    def test_the_hot_key_is_bound_as_it_was_typed(self):
        # succeed() would see the warning if the key found no row.
        for key in ("5", "007", "it's; --"):
            self.succeed(*self.own(), "--hot-key", key)
        done = self.start(*self.own(), "--hot-key", "' OR '1' = '1")
        self.assertEqual(done.returncode, 0)
        self.assertIn("finds no row for the hot key", done.stderr)

    def test_a_query_that_fails_for_some_keys_is_reported(self):
        query = "SELECT abs(-9223372036854775807 - (? = 5))"
        done = self.start(*self.own(query), "--scenario=cold-start", "--json")
        self.assertIn("integer overflow", done.stderr)
        failures = [run["failed_requests"] for run in json.loads(done.stdout)["runs"]]
        self.assertEqual(failures, [1, 1, 1])

    def test_a_run_that_cannot_finish_is_cut_off(self):
        # The first two keys are quick, so the query passes the check at the start.
        query = f"SELECT iif(? <= 2, 0, ({ENDLESS}))"
        runs = self.runs(*self.own(query), "--scenario=cold-start", "--drain=1", "--threads=1")
        for run in runs.values():
            self.assertGreaterEqual(run["abandoned_requests"], 8)
            self.assertEqual(run["failed_requests"], 0)

    def test_the_text_has_every_scenario_and_no_escapes_in_a_pipe(self):
        text = self.succeed(*self.own(), "--scenario=all")
        for part in ("Stampede", "Outage", "Cold start", "Restart", "Eviction", "at each expiry",
                     "in each second", "Database busy time", "Latency p99.9", "└──"):
            self.assertIn(part, text)
        self.assertNotIn("\033", text)

    def test_the_picture_has_the_figures_of_its_run(self):
        picture = self.folder / "picture.svg"
        picture.write_text("an earlier one")
        output = self.succeed(*self.own(), "--scenario=all", "--json", f"--svg={picture}")
        runs = json.loads(output)["runs"]
        texts = [text.text for text in ElementTree.parse(picture).findall(".//{*}text")]
        self.assertEqual([text for text in texts if text.endswith(" queries")],
                         [f"{run['name']}: {run['hot_queries']} queries" for run in runs[:2]]
                         + [f"{run['name']}: {run['queries']} queries" for run in runs[3:]])

    def test_a_picture_that_cannot_be_written(self):
        before = self.file.read_bytes()
        self.refuse([*self.own(), "--svg=no/picture.svg"], "no/picture.svg: No such file")
        self.refuse([*self.own(), f"--svg={self.file}"], "is the database", status=2)
        self.assertEqual(self.file.read_bytes(), before)

    def test_progress_on_a_terminal_leaves_the_json_alone(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        done = self.start(*self.own(), "--json", stderr=terminal)
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # EIO is how a terminal ends
            while chunk := os.read(screen, 4096):
                shown += chunk
        self.assertIn(b"\r\033[K", shown)
        self.assertEqual(len(json.loads(done.stdout)["runs"]), 3)


if __name__ == "__main__":
    unittest.main()
