"""Tests of the threaded server that hold on either database."""

import json
import time
from urllib.parse import quote, urlencode

from base import AWKWARD, row

MIB = 1 << 20


def batch(tenant, names):
    return f"/batch/{quote(tenant, safe='')}?" + urlencode({"name": names}, doseq=True)


class Writes:
    def test_a_read_sees_the_write_before_it(self):
        server = self.serve()
        self.assertEqual(server.ask("/rows/w/a").status, 404)
        for value in "one", "", "two":
            self.assertEqual(server.ask("/rows/w/a", "PUT", value).pair, (204, ""))
            self.assertEqual(server.ask("/rows/w/a").pair, (200, value))
        self.assertEqual(server.ask("/rows/w/a", "DELETE").status, 204)
        self.assertEqual(server.ask("/rows/w/a").status, 404)

    def test_conditional_writes(self):
        server = self.serve()
        for method in "PUT", "DELETE":
            for before in "old", None:
                for headers, holds in [
                    ({"If-Match": "*"}, before is not None),
                    ({"If-None-Match": "*"}, before is None),
                    ({"If-Match": '"v1"'}, False),
                    ({"If-None-Match": '"v1"'}, True),
                    ({"If-Match": "*", "If-None-Match": "*"}, False),
                ]:
                    server.ask("/rows/w/a", "PUT" if before else "DELETE", before)
                    body = "new" if method == "PUT" else None
                    status = server.ask("/rows/w/a", method, body, headers).status
                    after = server.ask("/rows/w/a")
                    self.assertEqual((status, after.text if after.status == 200 else None),
                                     (204, body) if holds else (412, before), (method, headers))

    def test_text_stays_text(self):
        server = self.serve()
        for text in AWKWARD:
            self.assertEqual(server.ask(row(text, text), "PUT", text).status, 204)
            self.assertEqual(server.ask(row(text, text)).pair, (200, text))
            server.ask(row("it's", text), "PUT", text)
        rows = json.loads(server.ask(batch("it's", AWKWARD)).text)
        self.assertEqual([(r["name"], r["value"]) for r in rows], list(zip(AWKWARD, AWKWARD)))

    def test_the_misses_of_different_requests_share_a_query(self):
        for options, queries in ([], 2), (["--no-merge"], 2 + len(AWKWARD)):
            server = self.serve("--connections=1", *options)
            for text in AWKWARD:
                server.ask(row(text, text), "PUT", text)
            with self.locked(server):
                first = server.send("/rows/w/first")
                server.wait_metric("origin_calls_total", 1)
                clients = [server.send(row(text, text)) for text in [*AWKWARD, "missing"]]
                server.wait_metric("origin_queued", len(clients))
            self.assertEqual(first.last_reply().status, 404)
            self.assertEqual([client.last_reply().pair for client in clients],
                             [(200, text) for text in AWKWARD] + [(404, "no such row\n")])
            self.assertEqual(server.metric("origin_calls_total"), queries)

    def test_a_batch_answers_each_row_in_order(self):
        server = self.serve()
        for name in "a", "b", "7":
            server.ask(row("w", name), "PUT", name.upper())
        server.ask("/rows/other/gone", "PUT", "not yours")
        server.ask("/rows/w/b")

        reply = server.ask(batch("w", ["a", "gone", "b", "a", "7"]))
        self.assertEqual(reply.headers["Content-Type"], "application/json")
        self.assertEqual(reply.headers["Cache-Control"], "no-store")
        self.assertEqual(
            [(r["name"], r["status"], r.get("value"), r["cache_status"].split("; ttl=")[0])
             for r in json.loads(reply.text)],
            [("a", 200, "A", "oneflight; fwd=uri-miss; stored"),
             ("gone", 404, None, "oneflight; fwd=uri-miss"),
             ("b", 200, "B", "oneflight; hit"),
             ("a", 200, "A", "oneflight; fwd=uri-miss; collapsed"),
             ("7", 200, "7", "oneflight; fwd=uri-miss; stored")])
        self.assertRegex(server.ask(batch("w", ["a", "b"])).headers["Cache-Control"],
                         r"^private, max-age=35\d\d$")

    def test_expired_rows_are_kept_replaced_or_dropped_as_the_database_has_them(self):
        server = self.serve("--ttl=1")
        for name in "same", "changed", "gone":
            server.ask(row("w", name), "PUT", "old")
            server.ask(row("w", name))
        self.execute(server, "UPDATE items SET value = 'new' WHERE name = 'changed';"
                             "DELETE FROM items WHERE name = 'gone'")
        time.sleep(0.002)
        rows = json.loads(server.ask(batch("w", ["same", "changed", "gone", "never"])).text)
        self.assertEqual([(r.get("value"), r["cache_status"].split("; ")[1]) for r in rows],
                         [("old", "fwd=stale"), ("new", "fwd=stale"), (None, "fwd=stale"),
                          (None, "fwd=uri-miss")])
        time.sleep(0.002)
        self.assertEqual(server.ask("/rows/w/changed").pair, (200, "new"))

    def test_a_restart_does_not_undo_a_write(self):
        server = self.serve("--snapshot=rows.cache")
        for value in "one", "two":
            server.ask("/rows/w/a")
            server.ask("/rows/w/a", "PUT", value)
            server.stop()
            server.start()
            self.assertEqual(server.ask("/rows/w/a").pair, (200, value))

    def test_a_body_at_the_limit(self):
        server = self.serve()
        self.assertEqual(server.ask("/rows/w/a", "PUT", "x" * MIB).status, 204)
        self.assertTrue(server.ask("/rows/w/a").pair == (200, "x" * MIB))

    def test_a_write_that_timed_out_is_not_committed_later(self):
        server = self.serve()
        server.ask("/rows/w/a", "PUT", "old")
        with self.locked(server):
            self.assertEqual(server.ask("/rows/w/a?timeout=200", "PUT", "new").status, 504)
        with self.locked(server):  # in line behind the abandoned write
            pass
        self.assertEqual(server.ask("/rows/w/a").pair, (200, "old"))

    def test_a_batch_gives_what_it_has_at_the_deadline(self):
        server = self.serve()
        server.ask("/rows/w/a", "PUT", "A")
        server.ask("/rows/w/a")
        with self.locked(server):
            rows = json.loads(server.ask(batch("w", ["a", "b"]) + "&timeout=20").text)
        self.assertEqual([r["status"] for r in rows], [200, 504])
