"""The threaded server on PostgreSQL."""

import json
import subprocess

from base import COLD_KEYS, UNHURRIED, Case, run_tests
from harness import ENVIRONMENT, Postgres, Relay
from reads import Reads
from writes import Writes, batch


class Threaded(Reads, Writes, Case):
    one_load_at_a_time = "--max-loads=1"
    merges = True

    def locked(self, server):
        return self.db.holding()

    def execute(self, server, sql):
        self.db.sql(sql)

    def test_a_batch_of_unchanged_rows_costs_no_bodies(self):
        self.db.reset([("t", name, name * 100000) for name in "ab"])
        relay = self.servers.enter_context(Relay(self.db))
        self.options = [f"--postgres={relay.url}"]
        server = self.serve("--ttl=1")
        server.ask(batch("t", ["a", "b"]))
        relay.received = 0
        rows = json.loads(self.ask_when_expired(server, batch("t", ["a", "b"])).text)
        self.assertTrue([r["value"] for r in rows] == ["a" * 100000, "b" * 100000])
        self.assertEqual(self.db.selects(), 2)
        self.assertLess(relay.received, 1000)

    def test_a_write_beats_the_load_that_read_the_old_row(self):
        self.db.reset([("held", "a", "old")])
        server = self.serve()
        with self.db.holding_reads():
            before = server.send("/rows/held/a")
            self.db.wait_blocked(1)
            self.assertEqual(server.ask("/rows/held/a", "PUT", "new").status, 204)
            after = server.send("/rows/held/a")
            self.db.wait_blocked(2)
        old = before.last_reply()
        self.assertEqual((old.text, old.headers["Cache-Control"]), ("old", "no-store"))
        self.assertEqual(after.last_reply().text, "new")
        self.assertEqual(server.ask("/rows/held/a").text, "new")

    def test_a_batch_is_one_query_and_joins_other_loads(self):
        server = self.serve()
        with self.db.holding():
            single = server.send("/rows/t/a")
            self.db.wait_blocked(1)
            many = server.send(batch("t", list("abcdefgh")))
            self.db.wait_blocked(2)
        rows = json.loads(many.last_reply().text)
        self.assertEqual([r["value"] for r in rows], list("ABCDEFGH"))
        self.assertIn("collapsed", rows[0]["cache_status"])
        self.assertEqual(single.last_reply().text, "A")
        self.assertEqual(self.db.selects(), 2)

    def test_the_measurement_of_merging_gets_each_cold_key(self):
        def get(keys, *options):
            self.db.reset_cold(300)
            return subprocess.run([COLD_KEYS, *UNHURRIED, *self.options, "--connections=4",
                                   f"--keys={keys}", *options], env=ENVIRONMENT, text=True,
                                  stderr=subprocess.PIPE)

        self.assertEqual((get(300, "--no-merge").returncode, self.db.selects()), (0, 300))
        done = get(301)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r": 1 gets failed or had the wrong value\n$")

    def test_failed_writes_and_batches(self):
        server = self.serve()
        self.db.sql("REVOKE ALL ON items FROM server")
        try:
            self.assertEqual(server.ask("/rows/t/a", "PUT", "new").status, 502)
            self.assertEqual(json.loads(server.ask(batch("t", ["b", "c"])).text),
                             [{"name": "b", "status": 502}, {"name": "c", "status": 502}])
        finally:
            self.db.sql("GRANT ALL ON items TO server")
        self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))

    def test_without_coalescing_each_miss_is_a_query(self):
        server = self.serve("--no-coalesce")
        with self.db.holding():
            clients = [server.send("/rows/t/a") for _ in range(5)]
            self.db.wait_blocked(5)
        self.assertEqual([client.last_reply().text for client in clients], ["A"] * 5)
        self.assertIn("hit", server.ask("/rows/t/a").headers["Cache-Status"])
        self.assertEqual(self.db.selects(), 5)

    def test_it_creates_the_table(self):
        self.db.sql("CREATE SCHEMA server AUTHORIZATION server")
        try:
            server = self.serve()
            self.assertEqual(server.ask("/rows/t/a", "PUT", "mine").status, 204)
            self.assertEqual(self.db.sql("SELECT value FROM server.items"), "mine")
        finally:
            self.db.sql("DROP SCHEMA server CASCADE")

    def test_an_unreachable_database_at_the_start(self):
        url = f"postgresql://server:secret@/postgres?host={self.db.folder}/nowhere"
        self.assertNotIn("secret", self.assert_refused([f"--postgres={url}"], 1, "nowhere"))


if __name__ == "__main__":
    Threaded.db = Postgres()
    run_tests(Threaded.db)
