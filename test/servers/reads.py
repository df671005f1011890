"""Tests that both servers pass on PostgreSQL. Database locks hold the loads in flight."""

import contextlib
import re
import signal
import subprocess
import time
from pathlib import Path

from base import AWKWARD, REPLAY, row
from harness import Relay, end, wait_until

ROWS = [("t", name, name.upper()) for name in "abcdefgh"]


def refuses_connections(server):
    with contextlib.closing(server.connect()) as client:
        try:
            client.connect()
        except ConnectionError:
            return True
    return False


class Reads:
    def setUp(self):
        self.options = [f"--postgres={self.db.url}"]
        self.db.reset(ROWS)

    def test_a_miss_and_then_hits(self):
        server = self.serve()
        miss, hit, head = (server.ask("/rows/t/a", method) for method in ("GET", "GET", "HEAD"))
        self.assertEqual([miss.pair, hit.pair, head.pair], [(200, "A"), (200, "A"), (200, "")])
        self.assertRegex(miss.headers["Cache-Status"],
                         r"^oneflight; fwd=uri-miss; stored; ttl=35\d\d$")
        self.assertRegex(hit.headers["Cache-Status"], r"^oneflight; hit; ttl=35\d\d$")
        self.assertRegex(hit.headers["Cache-Control"], r"^private, max-age=35\d\d$")
        self.assertEqual((self.db.selects(), server.metric("hits_total")), (1, 2))

        missing = server.ask("/rows/t/z")
        self.assertEqual(missing.pair, (404, "no such row\n"))
        self.assertEqual(missing.headers["Cache-Control"], "no-store")

    def test_it_listens_on_loopback_alone(self):
        port = f"{int(self.serve().url.split(':')[-1]):04X}"
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        self.assertEqual([s[1] for s in sockets if s[1].endswith(port) and s[3] == "0A"],
                         [f"0100007F:{port}"])

    def test_a_crowd_costs_one_query(self):
        server = self.serve()
        with self.db.holding():
            clients = [server.send("/rows/t/a") for _ in range(40)]
            server.wait_metric("joins_total", 39)
        replies = [client.last_reply() for client in clients]
        self.assertEqual({reply.pair for reply in replies}, {(200, "A")})
        self.assertEqual(sum("collapsed" in reply.headers["Cache-Status"] for reply in replies), 39)
        self.assertEqual(self.db.selects(), 1)

    def test_tenants_do_not_share_rows(self):
        rows = [("a/b", "c", "1"), ("a", "b/c", "2"), ("ab", "c", "3"), ("a", "bc", "4"),
                ("big", "row", "x" * 500000), ("empty", "row", "")]
        rows += [(text, text, text) for text in AWKWARD]
        self.db.reset(rows)
        server = self.serve()
        for tenant, name, value in rows * 2:
            self.assertEqual(server.ask(row(tenant, name)).pair, (200, value))
        self.assertEqual(self.db.selects(), len(rows))

    def test_bad_requests_reach_no_database(self):
        server = self.serve()
        for path in ["t", "t/", "/a", "t/a/b", "t/a%00b", "t/%ff", "t/" + "n" * 256,
                     "t/" + "%41" * 256, "t/a?timeout=0", "t/a?timeout=1s", "t/a?timeout="]:
            self.assertEqual(server.ask("/rows/" + path).status, 400, path)
        self.assertEqual(server.ask("/").status, 404)
        for path in "/rows/t/a", "/metrics":
            reply = server.ask(path, "POST", "x")
            self.assertEqual(reply.status, 405)
            self.assertIn("GET", reply.headers["Allow"])
        self.assertEqual(server.metric("leads_total"), 0)

    def test_a_target_may_be_a_whole_url(self):
        server = self.serve()
        for target, status in [
            (f"{server.url}/rows/t/a", 200), ("HTTP://[::1]/rows/t/a?timeout=50000", 200),
            ("https://localhost/metrics", 200), ("http://localhost/rows/t/a?timeout=0", 400),
            ("http://localhost", 404), ("http://rows/t/a", 404), ("http:///rows/t/a", 400),
            ("http://:80/rows/t/a", 400), ("http://me@localhost/rows/t/a", 400),
            ("ftp://localhost/rows/t/a", 400), ("rows/t/a", 400),
        ]:
            self.assertEqual(server.ask(target, headers={"Host": "x"}).status, status, target)
        self.assertEqual(self.db.selects(), 1)

    def test_an_ambiguous_head_is_refused_and_ends_the_connection(self):
        server = self.serve()
        host, chunked = "Host: x\r\n", "Transfer-Encoding: chunked\r\n"
        for version, fields in [
            ("1.1", ""), ("1.1", host * 2), ("1.1", "Host: a b\r\n"), ("1.0", "Host: a/b\r\n"),
            ("1.1", host + "Content-Length : 5\r\n"),
            ("1.1", host + "Content-Length: 0\r\nContent-Length: 5\r\n"),
            ("1.1", host + "Content-Length: 5\r\n" + chunked),
            ("1.1", host + "Transfer-Encoding: gzip\r\n"), ("1.0", chunked),
        ]:
            text = server.exchange(f"GET /rows/t/a HTTP/{version}\r\n{fields}\r\n")
            self.assertRegex(text, r"^HTTP/1.[01] 400 ", fields)
        self.assertEqual(server.metric("leads_total"), 0)
        for head in "1.0", "1.1\r\nhost: localhost:80 \r\nConnection: close":
            self.assertRegex(server.exchange(f"GET /rows/t/a HTTP/{head}\r\n\r\n"), r"\r\n\r\nA$")

    def test_conditional_reads(self):
        server = self.serve()
        for name, field, value, expected in [
            ("a", "If-Match", "*", 200), ("a", "If-Match", '"v1"', 412),
            ("a", "If-None-Match", "*", 304), ("a", "If-None-Match", '"v1"', 200),
            ("z", "If-Match", '"v1"', 404), ("z", "If-None-Match", "*", 404),
        ]:
            self.assertEqual(server.ask(f"/rows/t/{name}", headers={field: value}).status, expected)
        text = server.exchange("GET /rows/t/a HTTP/1.0\r\nIf-None-Match: *\r\n\r\n")
        self.assertRegex(text, r"(?s) 304 .*max-age=.*\r\n\r\n$")

    def test_a_leader_that_times_out_leaves_the_load_to_the_others(self):
        server = self.serve()
        with self.db.holding():
            leader = server.ask("/rows/t/a?timeout=10")
            joiner = server.send("/rows/t/a")
            server.wait_metric("joins_total", 1)
        self.assertEqual((leader.status, leader.headers["Cache-Control"]), (504, "no-store"))
        self.assertEqual(joiner.last_reply().pair, (200, "A"))
        self.assertEqual(self.db.selects(), 1)

    def test_a_client_cannot_extend_the_deadline(self):
        server = self.serve("--deadline=10")
        with self.db.holding():
            self.assertEqual(server.ask("/rows/t/a?timeout=99999999999999999999").status, 504)
            self.assertEqual(server.metric("caller_timeouts_total"), 1)

    def test_a_client_that_hangs_up_while_it_waits(self):
        server = self.serve()
        with self.db.holding():
            with contextlib.closing(server.send("/rows/t/a")):
                self.db.wait_blocked(1)
        self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))
        self.assertEqual(self.db.selects(), 1)

    def test_loads_share_the_connections(self):
        server = self.serve("--connections=2")
        with self.db.holding():
            clients = [server.send("/rows/t/a")]
            self.db.wait_blocked(1)  # or all the loads might share one query
            clients += [server.send(row(tenant, name)) for tenant, name, _ in ROWS[1:]]
            server.wait_metric("leads_total", len(ROWS))
            self.db.wait_blocked(2)
        self.assertEqual([client.last_reply().text for client in clients], list("ABCDEFGH"))
        self.assertEqual(len(self.db.sessions()), 2)

    def test_overload_is_shed_and_hits_go_on(self):
        server = self.serve(self.one_load_at_a_time, "--max-queued=1")
        server.ask("/rows/t/h")
        with self.db.holding():
            running = server.send("/rows/t/a")
            self.db.wait_blocked(1)
            self.assertEqual(server.ask("/rows/t/b?timeout=10").status, 504)  # stays in line
            shed = server.ask("/rows/t/c")
            self.assertEqual((shed.status, shed.headers["Retry-After"]), (503, "1"))
            self.assertEqual(server.ask("/rows/t/h").pair, (200, "H"))
        self.assertEqual(running.last_reply().pair, (200, "A"))
        server.wait_metric("entries", 3)

    def test_a_failed_query_is_logged_and_not_shown(self):
        server = self.serve()
        self.db.sql("REVOKE SELECT ON items FROM server")
        try:
            self.assertEqual(server.ask("/rows/t/a").pair, (502, "the database failed\n"))
        finally:
            self.db.sql("GRANT SELECT ON items TO server")
        self.assertIn("permission denied for table items", server.log())
        wait_until("it recovers", lambda: server.ask("/rows/t/a").pair == (200, "A"))

    def test_the_database_stops_and_comes_back(self):
        server, expiring, idle = self.serve(), self.serve("--ttl=1"), self.serve()
        for each in server, expiring, idle:
            each.ask("/rows/t/a")
        self.db.sql("INSERT INTO items VALUES ('held', 'a', 'A')")
        try:
            with self.db.holding_reads():
                cut_off = server.send("/rows/held/a")
                self.db.wait_blocked(1)
                self.db.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted")
                self.assertEqual(cut_off.last_reply().status, 502)
            self.db.stop()
            self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))
            self.assertEqual(server.ask("/rows/t/b").status, 502)
            stale = expiring.ask("/rows/t/a")
            self.assertEqual((stale.pair, stale.headers["Cache-Control"]), ((200, "A"), "no-store"))
            self.assertRegex(stale.headers["Cache-Status"],
                             r"^oneflight; fwd=stale; detail=stale-if-error; ttl=-\d+$")
        finally:
            self.db.stop()
            self.db.start()
        self.assertEqual(server.ask("/rows/t/c").pair, (200, "C"))
        self.assertEqual(idle.ask("/rows/t/c").pair, (200, "C"))  # its connection died unused

    def test_a_database_that_is_slowed_stopped_and_started_again(self):
        names = [str(number) for number in range(30)]
        self.db.reset((tenant, name, name) for tenant in ("t", "u") for name in names)
        connections = self.db.connections()
        server = self.serve("--connections=2", "--ttl=1")

        with self.db.holding():
            clients = []
            for name in names:
                clients.append(server.send(row("t", name)))
                if len(clients) <= 2:
                    self.db.wait_blocked(len(clients))
            server.wait_metric("origin_queued", len(names) - 2)
        self.assertEqual([client.last_reply().text for client in clients], names)
        self.assertEqual(self.db.connections() - connections, 2)
        self.assertEqual(self.db.selects(), server.metric("origin_calls_total"))
        # The two queries that were held are followed by one for each connection at most.
        self.assertIn(self.db.selects(), (3, 4) if self.merges else (len(names),))

        with self.db.stopped() as attempts:
            statuses = []
            while 503 not in statuses:
                self.assertLess(len(statuses), 1000, "the origin never went down")
                reply = server.ask(row("new", str(len(statuses))))
                statuses.append(reply.status)
            self.assertEqual(set(statuses), {502, 503})
            self.assertEqual((reply.text, reply.headers["Retry-After"]),
                             ("the database is down\n", "1"))
            self.assertEqual(server.metric("origin_down"), 1)

            start, before = time.monotonic(), len(attempts)
            self.assertGreater(before, 0)
            for name in names:
                self.assertIn(server.ask(row("u", name)).status, (502, 503))
                old = server.ask(row("t", name))
                self.assertEqual(old.pair, (200, name))
                self.assertIn("detail=stale-if-error", old.headers["Cache-Status"])
            probes = len(attempts) - before
            self.assertLessEqual(probes, 2 + 20 * (time.monotonic() - start))

        wait_until("a probe succeeds", lambda: server.ask(row("new", "probe")).status == 404)
        self.assertEqual(server.metric("origin_down"), 0)
        time.sleep(0.1)  # failures are remembered for this long
        selects = self.db.selects()
        self.assertEqual([server.ask(row("u", name)).text for name in names], names)
        self.assertEqual(self.db.selects() - selects, len(names))

    def test_a_signal_starts_and_stops_a_recording(self):
        server = self.serve("--recordings=kept")

        def toggle(message, count):
            server.process.send_signal(signal.SIGUSR1)
            wait_until(message, lambda: server.log().count(message) == count)

        toggle("No such file", 1)
        (server.folder / "kept").mkdir()
        toggle("recording to", 1)
        for name in "aab":
            server.ask(f"/rows/t/{name}")
        toggle("the recording is complete", 1)
        server.ask("/rows/t/a")
        toggle("recording to", 2)
        for name in "abcda":
            server.ask(f"/rows/t/{name}")
        server.stop()  # which completes the second one

        if not REPLAY.exists():
            self.skipTest("oneflight-replay is not built")
        paths = re.findall(r"recording to (.*)", server.log())
        for path, gets in zip(paths, (3, 5), strict=True):
            report = subprocess.check_output([REPLAY, server.folder / path], text=True)
            self.assertIn(f"Gets: {gets}.", report)

    def ask_when_expired(self, server, path):
        time.sleep(0.002)  # twice the TTL
        return server.ask(path)

    def test_an_unchanged_row_is_reloaded_without_its_body(self):
        value = "żółć" * 50000
        self.db.reset([("t", "a", value), ("t", "empty", "")])
        relay = self.servers.enter_context(Relay(self.db))
        self.options = [f"--postgres={relay.url}"]
        server = self.serve("--ttl=1")
        self.assertIn("fwd=uri-miss", server.ask("/rows/t/a").headers["Cache-Status"])
        self.assertGreater(relay.received, len(value))

        relay.received = 0
        for _ in range(3):
            reply = self.ask_when_expired(server, "/rows/t/a")
            self.assertTrue(reply.pair == (200, value))
            self.assertRegex(reply.headers["Cache-Status"], r"^oneflight; fwd=stale(; stored.*)?$")
        self.assertEqual(self.db.selects(), 4)
        self.assertLess(relay.received, 1000)

        for _ in range(2):
            self.assertEqual(self.ask_when_expired(server, "/rows/t/empty").pair, (200, ""))
        self.db.sql("UPDATE items SET value = 'changed'")
        self.assertEqual(self.ask_when_expired(server, "/rows/t/a").pair, (200, "changed"))
        self.db.sql("DELETE FROM items")
        for why in "stale", "uri-miss":
            reply = self.ask_when_expired(server, "/rows/t/a")
            self.assertEqual((reply.status, reply.headers["Cache-Status"]),
                             (404, f"oneflight; fwd={why}"))

    def test_an_old_row_says_fwd_only_if_its_request_made_a_query(self):
        server = self.serve("--ttl=1")
        server.ask("/rows/t/a")
        statuses = []

        def served_without_a_query():
            statuses.append(self.ask_when_expired(server, "/rows/t/a").headers["Cache-Status"])
            return statuses[-1].startswith("oneflight; hit; detail=stale-if-error; ttl=-")

        self.db.sql("REVOKE SELECT ON items FROM server")
        try:
            wait_until("a request meets the remembered failure", served_without_a_query)
        finally:
            self.db.sql("GRANT SELECT ON items TO server")
        self.assertEqual(sum("fwd=stale" in status for status in statuses),
                         server.metric("load_errors_total"))

    def test_a_restart_is_warm_but_not_after_a_crash(self):
        server = self.serve("--snapshot=rows.cache")
        for name in "abc":
            server.ask(f"/rows/t/{name}")
        server.stop()
        self.assertIn("rows saved to rows.cache: 3", server.log())
        server.start()
        for name in "abc":
            self.assertEqual(server.ask(f"/rows/t/{name}").pair, (200, name.upper()))
        self.assertEqual(self.db.selects(), 3)

        end(server.process, signal.SIGKILL)
        server.start()
        self.assertEqual(server.metric("entries"), 0)

    def test_a_snapshot_is_not_lost_to_a_port_that_is_taken(self):
        first = self.serve("--snapshot=rows.cache")
        first.ask("/rows/t/a")
        first.stop()
        taken = "--port=" + self.serve().url.split(":")[-1]
        self.assert_refused([*self.options, f"--snapshot={first.folder}/rows.cache", taken], 1,
                            "Address already in use")
        first.start()
        self.assertEqual(first.metric("entries"), 1)

    def test_a_file_that_is_no_snapshot_is_left_alone(self):
        notes = self.db.folder / "notes"
        notes.write_text("precious")
        server = self.serve(f"--snapshot={notes}")
        self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))
        server.stop()
        self.assertIn("starting cold, and leaving the file alone", server.log())
        self.assertEqual(notes.read_text(), "precious")

    def test_a_failed_save_is_reported(self):
        server = self.serve("--snapshot=missing/rows.cache")
        process, server.process = server.process, None
        self.assertEqual(end(process, signal.SIGTERM), 1)
        self.assertIn("cannot save to missing/rows.cache: No such file", server.log())

    def test_the_database_hangs(self):
        server = self.serve("--load-timeout=300", "--ttl=1", "--connections=1")
        wait_until("it has the row", lambda: server.ask("/rows/t/a").status == 200)
        with self.db.frozen():
            self.assertEqual(server.ask("/rows/t/b").status, 504)  # in a query
            self.assertEqual(server.ask("/rows/t/a").pair, (200, "A"))  # while connecting
            server.wait_metric("unfinished_loads", 0)
        wait_until("it recovers", lambda: server.ask("/rows/t/b").pair == (200, "B"))

    def test_shutdown_answers_the_requests_under_way(self):
        server = self.serve(self.one_load_at_a_time)
        with self.db.holding(), contextlib.closing(server.connect()) as idle:
            idle.connect()
            clients = [server.send(f"/rows/t/{name}") for name in "aab"]
            server.wait_metric("joins_total", 1)
            server.wait_metric("leads_total", 2)
            server.process.send_signal(signal.SIGTERM)
            wait_until("it refuses connections", lambda: refuses_connections(server))
        replies = [client.last_reply() for client in clients]
        self.assertEqual([(r.text, r.headers["Connection"].lower()) for r in replies],
                         [("A", "close"), ("A", "close"), ("B", "close")])
        server.finish()

    def test_shutdown_with_loads_that_never_end(self):
        server = self.serve(self.one_load_at_a_time, "--load-timeout=500")
        with self.db.holding():
            for name in "abc":
                self.assertEqual(server.ask(f"/rows/t/{name}?timeout=1").status, 504)
            server.finish(signal.SIGINT)
