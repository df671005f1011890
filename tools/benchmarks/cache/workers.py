"""Starts the processes that do the measuring, and reads their figures."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from results import CAFFEINES, RELEASE

Figures = dict[str, float]

# The collector with the best throughput, and a heap that never has to grow.
JAVA = (
    *("java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-Xmn1g", "-XX:+AlwaysPreTouch"),
    *("-cp", "/usr/share/java/caffeine.jar", str(Path(__file__).with_name("CaffeineWorker.java"))),
)
CALLGRIND = (
    *("valgrind", "--quiet", "--tool=callgrind"),
    *("--collect-bus=yes", "--toggle-collect=counted_gets*"),
)
COUNTED_GETS = 32768


class WorkerError(Exception):
    def __init__(self, command: list[str], status: int) -> None:
        super().__init__(f"'{shlex.join(command)}' ended with status {status}")


def output_of(command: list[str], env: dict[str, str] | None = None) -> bytes:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env)
    if done.returncode:
        raise WorkerError(command, done.returncode)
    return done.stdout


@dataclass
class Racer:
    """A process that holds a filled cache, and sleeps between its runs."""

    command: list[str]
    process: subprocess.Popen[str]

    def read(self) -> Figures:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise WorkerError(self.command, self.process.wait())
        figures: Figures = json.loads(line)
        return figures

    def run(self, threads: int, millis: int) -> Figures:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # read() reports it, with the status
            print(threads, millis, file=self.process.stdin, flush=True)
        return self.read()


@dataclass
class Workers:
    """The release is measured by the same program as today's code, on that release's library."""

    program: str
    release_library_folder: str | None
    scratch: Path
    profiles: Path

    def _command(self, cache: str, words: Sequence[object]) -> list[str]:
        if cache in CAFFEINES:
            return [*JAVA, *map(str, words)]
        return [self.program, *("oneflight" if word == RELEASE else str(word) for word in words)]

    def _environment(self, cache: str) -> dict[str, str]:
        if cache != RELEASE:
            return dict(os.environ)
        assert self.release_library_folder
        return {**os.environ, "LD_LIBRARY_PATH": self.release_library_folder}

    def _output(self, cache: str, words: Sequence[object], launcher: Sequence[str] = ()) -> bytes:
        return output_of([*launcher, *self._command(cache, words)], self._environment(cache))

    def measure(self, cache: str, *words: object, launcher: Sequence[str] = ()) -> list[Figures]:
        """Runs one command of oneflight-bench in a fresh process of the kind that `cache` needs."""
        return [json.loads(line) for line in self._output(cache, words, launcher).splitlines()]

    def count(self, cache: str, kind: str, way: str | None = None) -> Figures:
        """The instructions and the locked operations of one of the "hits" or "misses".

        `way` names a variant of oneflight to run on the library of `cache`.
        """
        profile = self.profiles / ".".join(filter(None, ("callgrind", cache, way, kind)))
        launcher = (*CALLGRIND, f"--callgrind-out-file={profile}")
        [figures] = self.measure(cache, kind, way or cache, COUNTED_GETS, launcher=launcher)
        # Callgrind leaves out the zeros at the end of a line.
        [totals] = re.findall(r"^totals: (.*)", profile.read_text(), re.MULTILINE)
        instructions, locked, *_ = (*map(int, totals.split()), 0)
        return {"instructions": instructions / figures["gets"], "locked": locked / figures["gets"]}

    def sharing(self, scenario: str) -> tuple[Figures, str]:
        """The counts of oneflight-sharing, and the code that last took the hottest line."""
        program = str(Path(self.program).with_name("oneflight-sharing"))
        figures: Figures = json.loads(output_of([program, scenario]))
        address = hex(int(figures["code"]))
        function = output_of(["addr2line", "--functions", "-e", program, address]).split()[0]
        return figures, function.decode()

    def _stream_file(self, workload: str) -> Path:
        path = self.scratch / workload
        if not path.exists():
            path.write_bytes(self._output("oneflight", ("stream", workload)))
        return path

    @contextmanager
    def racer(self, cache: str, contender: str, stream: str) -> Iterator[Racer]:
        """Its first read() returns once the cache is filled."""
        source = self._stream_file(stream) if cache in CAFFEINES else stream
        command = self._command(cache, ("throughput", contender, source))
        pipe, env = subprocess.PIPE, self._environment(cache)
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
            yield Racer(command, process)
