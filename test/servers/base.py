"""What the test modules share. ONEFLIGHT_BIN names the folder of the programs under test."""

import contextlib
import os
import subprocess
import unittest
from pathlib import Path
from urllib.parse import quote

from harness import ENVIRONMENT, PATIENCE, Server, unwind_on_sigterm

THREADED = Path(os.environ["ONEFLIGHT_BIN"]).resolve() / "oneflight-http-server"
EVENT_LOOP = THREADED.with_name("oneflight-event-loop")
COLD_KEYS = THREADED.with_name("oneflight-cold-keys")
REPLAY = THREADED.with_name("oneflight-replay")

# Nothing expires or times out unless a test asks for it, however slow the machine is. The load
# timeout is a day, because the origin makes batches smaller when calls take much of that time.
UNHURRIED = ["--ttl=3600000", "--deadline=50000", "--load-timeout=86400000"]

AWKWARD = ["it's", '"; DROP TABLE items; --', "$1 %s \\", "a/b", "a+b c&d=e?#", "%41",
           "żółć 🦆", "line\r\nSet-Cookie: x", "n" * 255]

unwind_on_sigterm()


def row(tenant, name):
    return f"/rows/{quote(tenant, safe='')}/{quote(name, safe='')}"


def run_tests(*services):
    """Runs the calling module's tests with the services up."""
    with contextlib.ExitStack() as stack:
        for service in services:
            stack.enter_context(service)
        unittest.main(verbosity=2)


class Case(unittest.TestCase):
    program = THREADED
    options = []

    def run(self, result=None):
        # Unlike unittest's own cleanups, this also unwinds on Ctrl-C and SIGTERM.
        with contextlib.ExitStack() as self.servers:
            return super().run(result)

    def tearDown(self):
        self.servers.close()

    def serve(self, *options):
        return self.servers.enter_context(Server(self.program, *UNHURRIED, *self.options, *options))

    def assert_refused(self, options, code, message):
        done = subprocess.run([self.program, "--port=0", *options], capture_output=True, text=True,
                              env=ENVIRONMENT, timeout=PATIENCE)
        self.assertIn(message, done.stderr)
        self.assertEqual(done.returncode, code, done.stderr)
        self.assertNotIn("Sanitizer", done.stderr)
        return done.stderr
