"""The event-loop server."""

from pathlib import Path

from base import EVENT_LOOP, Case, run_tests
from harness import Postgres
from reads import Reads


class EventLoop(Reads, Case):
    program = EVENT_LOOP
    one_load_at_a_time = "--connections=1"
    merges = False

    def test_it_has_one_thread(self):
        server = self.serve("--connections=1")
        with self.db.holding():
            clients = [server.send(f"/rows/t/{name}") for name in "aab"]
            self.assertEqual(server.ask("/rows/t/c?timeout=10").status, 504)
        self.assertEqual([client.last_reply().text for client in clients], list("AAB"))
        self.assertEqual(len(list(Path(f"/proc/{server.process.pid}/task").iterdir())), 1)

    def test_shutdown_does_not_wait_for_loads_that_nobody_wants(self):
        server = self.serve("--connections=1", "--load-timeout=3600000")
        with self.db.holding():
            for name in "ab":
                self.assertEqual(server.ask(f"/rows/t/{name}?timeout=1").status, 504)
            self.db.wait_blocked(1)
            server.stop()

    def test_bad_options(self):
        self.assert_refused([], 2, "--postgres URL is required")
        self.assert_refused(["--postgres=rows.db"], 2, "--postgres: missing")
        taken = "--port=" + self.serve().url.split(":")[-1]
        self.assert_refused([*self.options, taken], 1, "Address already in use")


if __name__ == "__main__":
    EventLoop.db = Postgres()
    run_tests(EventLoop.db)
