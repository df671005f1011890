"""Runs oneflight-replay on recordings that the library has made."""

import csv
import html.parser
import os
import struct
import subprocess
from pathlib import Path

from test_replay import SKEWED, Case, run

SAMPLE = (Path(__file__).parent / "version-1.recording").read_bytes()
HEADER_SIZE = 16
SCRIPT = '<script>alert("&")</script>'
CONTROLS = r"\x1b[2J\xc2\x9b\xe2\x80\xae café\xff,\\\x0a"

def block_ends(recording):
    at = HEADER_SIZE
    while at < len(recording):
        at += 16 + struct.unpack_from(">I", recording, at + 4)[0]
        yield at

class Recordings(Case):
    def record(self, program, settings=""):
        """Returns the recording, and what the program printed."""
        path = self.folder / "cache.recording"
        command = [os.environ[program], path, *settings.split()]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        recording = path.read_bytes()
        path.unlink()
        return recording, printed

    def rows(self, recording, *arguments):
        return list(csv.DictReader(self.output("--csv", *arguments, log=recording).splitlines()))

def pick(rows, section, column):
    return {row["name"]: float(row[column]) for row in rows if row["section"] == section}

class Story(Recordings):
    def test_the_sample_and_a_new_recording_tell_the_same_story(self):
        for recording in SAMPLE, self.record("RECORD_STORY")[0]:
            rows = self.rows(recording)
            self.assertEqual(
                pick(rows, "cause", "loads"),
                {
                    "never seen": 9,
                    "expired": 1,
                    "evicted": 3,
                    "invalidated": 5,
                    "not cacheable": 4,
                    "failed before": 2,
                    "refreshed": 1,
                },
            )
            for section, name in ("live", "live"), ("size", "16 entries"):
                figures = [pick(rows, section, field)[name] for field in ("gets", "hits", "loads")]
                self.assertEqual(figures, [45, 20, 25])
            self.assertEqual(pick(rows, "size", "loads")["no limit"], 22)
            for section, column, first in [
                ("keys_by_gets", "gets", ("held", 9)),
                ("keys_by_loads", "loads", ("tagged", 6)),
                ("keys_by_load_time", "load_seconds", ("slow", 2)),
            ]:
                self.assertEqual(next(iter(pick(rows, section, column).items())), first)

    def test_loads_that_never_started_are_not_counted_and_hide_no_cause(self):
        rows = self.rows(self.record("RECORD_OUTAGE")[0])
        causes = {name: loads for name, loads in pick(rows, "cause", "loads").items() if loads}
        self.assertEqual(causes, {"never seen": 1, "expired": 1})
        for section, name in ("live", "live"), ("size", "16 entries"):
            figures = [pick(rows, section, field)[name] for field in ("gets", "hits", "loads")]
            self.assertEqual(figures, [12, 1, 2])

    def test_keys_are_text_in_the_csv_and_in_the_terminal(self):
        names = pick(self.rows(SAMPLE), "keys_by_gets", "gets")
        self.assertLessEqual({r"\x3d1+1", SCRIPT, CONTROLS}, set(names))
        text = self.output(log=SAMPLE)
        self.assertIn(r"\x1b[2J\xc2\x9b\xe2\x80\xae caf", text)
        self.assertTrue(text.replace("\n", "").isprintable())

    def test_options_choose_what_to_try(self):
        rows = self.rows(SAMPLE, *"-c 3 -b 1K -t 1h -e cost".split())
        self.assertEqual(list(pick(rows, "size", "hits")), ["16 entries", "3 entries", "1 KiB"])
        self.assertEqual(list(pick(rows, "ttl", "hits").values()), [21, 20])
        self.assertEqual(list(pick(rows, "eviction", "hits")), ["cost"])
        self.assert_refused(run("-k", "url", log=SAMPLE), 2, "this is a recording")
        self.assert_refused(run("--csv", "--html", log=SAMPLE), 2, "either --csv or --html")

class BadFiles(Recordings):
    def gets_and_warning(self, recording):
        result = run("--csv", "-c1", "-t1s", "-edefault", log=recording)
        rows = csv.DictReader(result.stdout.decode().splitlines())
        self.assertIn(result.returncode, (0, 1))
        return pick(rows, "live", "gets").get("live", 0), result.stderr.decode()

    def test_a_cut_file_is_read_up_to_the_cut(self):
        counts = []
        for size in [*range(HEADER_SIZE, len(SAMPLE), 211), len(SAMPLE) - 1]:
            gets, warning = self.gets_and_warning(SAMPLE[:size])
            self.assertIn("cut short", warning)
            counts.append(gets)
        self.assertEqual(counts, sorted(counts))
        self.assertGreater(len(set(counts)), 5)
        self.assertEqual(counts[-1], 45)

    def test_damage_ends_the_reading(self):
        *_, events_end, end = block_ends(SAMPLE)
        for position, expected in {events_end - 1: 0, end - 1: 45}.items():
            damaged = bytearray(SAMPLE)
            damaged[position] ^= 1
            gets, warning = self.gets_and_warning(bytes(damaged))
            self.assertIn("damaged", warning)
            self.assertEqual(gets, expected)

    def test_later_kinds_and_fields_are_passed_over_and_later_versions_refused(self):
        # The checksum of a block that is cut cannot be checked, so this one needs none.
        records = b"\x63\x01\x02\x01k" + b"\x01\x82\x80\x01\x01\x07\x01k" + b"\x0c\x10\x05\x00"
        block = struct.pack(">IIQ", 0, len(records) + 1, 0) + records
        gets, warning = self.gets_and_warning(SAMPLE[:HEADER_SIZE] + block)
        self.assertEqual(gets, 1)
        self.assertIn("did not keep up: 5 ", warning)
        later = SAMPLE[: HEADER_SIZE - 1] + b"\2" + SAMPLE[HEADER_SIZE:]
        self.assert_refused(run(log=later), 1, "needs a later release")

    def test_a_full_file_says_so(self):
        recording, _ = self.record("RECORD_TRAFFIC", "warm=2000 gets=2000 max_size=9000")
        self.assertLessEqual(len(recording), 9000)
        self.assertRegex(self.output("-c9", log=recording), "file was full(.|\n)*with at least")

class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)

    def curves(self):
        return [
            [tuple(map(float, point.split(","))) for point in value.split()]
            for name, value in self.attributes
            if name == "points"
        ]

class Pages(Recordings):
    def test_the_page_of_a_recording_is_self_contained_and_keys_are_text(self):
        path = self.folder / "<img src=x>"
        path.write_bytes(SAMPLE)
        page = Page(self.output("--html", path))
        self.assertEqual(page.tags.count("table"), 7)
        self.assertEqual(len(page.curves()), 1)
        self.assertFalse({"script", "img", "link"} & set(page.tags))
        self.assertFalse({"src", "href"} & {name for name, _ in page.attributes})
        self.assertLessEqual({SCRIPT, CONTROLS}, set(page.texts))

    def test_the_page_of_a_log_has_a_rising_curve_for_each_policy(self):
        page = Page(self.output("--html", "-c", "500,5,50", log=SKEWED))
        self.assertEqual(len(page.curves()), 3)
        for (x1, y1), (x2, y2), (x3, y3) in page.curves():
            self.assertAlmostEqual(x2 - x1, x3 - x2, delta=0.2)
            self.assertTrue(x1 < x2 and y1 > y2 > y3)
        hits = self.column("hits", "-c", "50", log=SKEWED)[0]
        self.assertIn(f"{100 * hits / 4000:.2f}%", page.texts)
