"""Two threaded servers that share one PostgreSQL and one Redis."""

import json
import sys
from pathlib import Path

from base import Case, run_tests
from harness import Postgres, wait_until
from writes import batch

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/fleet-bench"))
import servers as redis


class Fleet(Case):
    def setUp(self):
        self.db.reset([("t", "a", "A"), ("t", "b", "B"), ("held", "a", "old")])
        self.redis = redis.Server(self.servers.enter_context(redis.Site()))
        self.options = [f"--postgres={self.db.url}", f"--redis={self.redis.url}"]
        self.one, self.two = self.serve(), self.serve()

    def test_both_servers_miss_and_the_database_sees_one_query(self):
        with self.db.holding():
            clients = [server.send("/rows/t/a") for server in [self.one, self.two] * 10]
            self.one.wait_metric("joins_total", 9)
            self.two.wait_metric("joins_total", 9)
            self.db.wait_blocked(1)
        self.assertEqual({client.last_reply().pair for client in clients}, {(200, "A")})
        self.assertEqual(self.db.selects(), 1)

    def test_a_row_that_was_kept_is_shared_whole(self):
        expiring = self.serve("--ttl=1")
        wait_until("it has reloaded the row",
                   lambda: "fwd=stale" in expiring.ask("/rows/t/a").headers["Cache-Status"])
        for server in expiring, self.one:
            self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))

    def test_a_batch_is_shared(self):
        for server in self.one, self.two:
            rows = json.loads(server.ask(batch("t", ["a", "b"])).text)
            self.assertEqual([r["value"] for r in rows], ["A", "B"])
        self.assertEqual(self.db.selects(), 1)

    def test_a_write_reaches_the_other_server(self):
        for server in self.one, self.two:
            self.assertEqual(server.ask("/rows/t/a").text, "A")
        self.assertEqual(self.one.ask("/rows/t/a", "PUT", "new").status, 204)
        self.assertEqual(self.one.ask("/rows/t/a").text, "new")
        wait_until("the other has heard", lambda: self.two.ask("/rows/t/a").text == "new")

    def test_a_write_beats_a_load_on_the_other_server(self):
        with self.db.holding_reads():
            before = self.two.send("/rows/held/a")
            self.db.wait_blocked(1)
            self.assertEqual(self.one.ask("/rows/held/a", "PUT", "new").status, 204)
        self.assertEqual(before.last_reply().text, "old")
        self.assertEqual(self.one.ask("/rows/held/a").text, "new")
        wait_until("the other has heard", lambda: self.two.ask("/rows/held/a").text == "new")

    def test_a_silent_servers_lease_would_end_before_the_loads_that_wait_for_it(self):
        server = self.serve("--load-timeout=12000")
        lease_left = "return redis.call('PTTL', redis.call('KEYS', '{rows}:l:*')[1])"
        with self.db.holding():
            client = server.send("/rows/t/a")
            self.db.wait_blocked(1)
            left = self.redis("EVAL", lease_left, 0)
        self.assertLessEqual(int(left), 4000)
        self.assertEqual(client.last_reply().pair, (200, "A"))

    def test_without_redis_reads_go_on_and_a_write_says_what_happened(self):
        self.one.ask("/rows/t/a")
        self.redis.kill()
        reply = self.one.ask("/rows/t/a", "PUT", "new")
        self.assertEqual(reply.status, 502)
        self.assertIn("written, but Redis could not be told", reply.text)
        self.assertEqual(self.one.ask("/rows/t/a").pair, (200, "new"))
        self.assertEqual(self.two.ask("/rows/t/b").pair, (200, "B"))
        self.redis.start()
        wait_until("it reconnects", lambda: self.one.ask("/rows/t/a", "PUT", "new").status == 204)

    def test_a_bad_url(self):
        self.assert_refused([self.options[0], "--redis=not a URL"], 1, "--redis: ")


if __name__ == "__main__":
    Fleet.db = Postgres()
    run_tests(Fleet.db)
