"""Runs oneflight-replay on tables and access logs."""

import csv
import io
import random
from datetime import datetime, timedelta, timezone

from test_replay import BOM, Case, run

START = datetime(2025, 1, 31, 23, 50, tzinfo=timezone.utc)
NAMES = ["time", "url", "bytes", "ms"]
BY_NAME = "--time time --key url --size bytes --cost ms".split()
BY_NUMBER = "--time 1 --key 2 --size 3 --cost 4".split()
TRIALS = "-e cost -c 20 --bytes 30K --ttl 1m,none".split()

generator = random.Random(1)
ROWS = [
    [START + timedelta(seconds=second), f"/item/{item}", 100 + 7 * item, 1.5 + item % 7]
    for second, item in enumerate(int(300 ** generator.random()) for _ in range(1000))
]


def table(rows=ROWS, header=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue().encode()


def access_log(before="", after=""):
    return "".join(
        f'{before}10.0.0.{i % 200} - - [{time:%d/%b/%Y:%T %z}] "GET {url} HTTP/1.1" 200 {size}'
        f"{after.format(ms=ms)}\n"
        for i, (time, url, size, ms) in enumerate(ROWS)
    ).encode()


def request(line="GET /a HTTP/1.1", size="5"):
    return f'::1 - - [31/Jan/2025:23:50:00 +0000] "{line}" 200 {size}\n'.encode()


TABLE = table()
COMBINED = r' "-" "a \"quoted\" [agent]"'


class Columns(Case):
    def figures(self, name, arguments, log):
        output = self.output("--csv", "-e", "default", *arguments.split(), log=log)
        return [float(row[name]) for row in csv.DictReader(output.splitlines())]


class Figures(Columns):
    def test_the_key_column_gives_what_a_log_of_keys_does(self):
        keys = "\n".join(row[1] for row in ROWS).encode()
        self.assertEqual(
            self.figures("hits", "-k url -c 5,50", TABLE),
            self.column("hits", "-c", "5,50", log=keys),
        )

    def test_a_key_of_several_columns(self):
        log = b"t,id\na,bc\nab,c\na,bc\na,\na,\n"
        self.assertEqual(self.figures("hits", "-k t -k id -c 9", log), [2])

    def test_the_cost_is_that_of_the_rows_that_miss(self):
        log = b"k,c\na,1.5\nb,20\na,300\na,4000\n"
        self.assertEqual(self.figures("cost", "-k k --cost c -c 1,2", log), [321.5, 21.5])

    def test_costs_with_units_are_in_seconds(self):
        log = b"k,c\na,250ms\nb,2 s\nc,0\n" + b"a,1us\n"
        self.assertEqual(self.figures("cost", "-k k --cost c -c 9", log), [2.25])

    def test_an_entry_counts_its_key_its_value_and_the_overhead(self):
        log = b"k,s\n" + b"first,915\nsecond,914\n" * 2
        self.assertEqual(self.figures("hits", "-k k --size s -b 999,1999,2000", log), [0, 0, 2])

    def test_a_key_has_the_largest_of_its_sizes(self):
        log = request(size="-") + request(size="5000") + request(size="0")
        self.assertEqual(self.figures("hits", "-k url -b 4K,5K", log), [0, 2])

    def test_values_expire_by_the_times_of_the_log(self):
        log = b"t,k\n0,a\n9.5,a\n10,a\n19,a\n70,a\n"
        self.assertEqual(
            self.figures("misses", "-k k --time t -c 9 -t 500ms,10s,1m,2h,none", log),
            [5, 3, 2, 1, 1],
        )

    def test_figures_with_a_ttl_are_the_same_in_every_run(self):
        rows = [[i // 300, int(30000 ** generator.random())] for i in range(20000)]
        arguments, log = "-k k --time t -c 1100,1500 -t 10s".split(), table(rows, "tk")
        self.assertEqual(self.output(*arguments, log=log), self.output(*arguments, log=log))

    def test_sizes_and_times_choose_what_to_try(self):
        log = b"t,k,s\n0,a,1000\n70,a,2000\n"
        self.assertEqual(self.figures("ttl", "-k k --time t -c 1", log), [10, 60, 0])
        self.assertEqual(self.figures("max_bytes", "-k k --size s", log), [1024, 2048, 4096])

    def test_the_policies_stand_side_by_side_whatever_the_unit_of_cost(self):
        def results(unit):
            rows = [[key, unit * (1 if key % 10 else 100)] for key in range(300)] * 9
            output = self.output(*"--csv -k k --cost c -c 100".split(), log=table(rows, "kc"))
            return {row["eviction"]: row for row in csv.DictReader(output.splitlines())}

        plain = results(1)
        self.assertEqual(list(plain), ["default", "cost", "recency"])
        self.assertLess(float(plain["cost"]["cost"]), float(plain["default"]["cost"]) / 2)
        self.assertLess(int(plain["recency"]["hits"]), int(plain["default"]["hits"]) / 2)
        for unit in 2**-40, 2**60:
            self.assertEqual(results(unit)["cost"]["hits"], plain["cost"]["hits"])

    def test_table(self):
        log = b"t,k,s,c\n0,a,100,1.5\n30,b,100,2\n90,a,100,1.5\n"
        arguments = "-k k --time t --size s --cost c -c 1 -b 1.5K -t 1m,none -e default"
        self.assertEqual(
            self.output(*arguments.split(), log=log).splitlines(),
            [
                "Requests: 3. Distinct keys: 2. Best possible hit ratio: 33.33%.",
                "All keys fit in 362 B.",
                "The log spans 1.5m.",
                "Total cost without a cache: 5.00000.",
                "",
                "                                   default",
                "  capacity     TTL   hit ratio  total cost",
                "         1      1m       0.00%     5.00000",
                "   1.5 KiB      1m       0.00%     5.00000",
                "         1    none       0.00%     5.00000",
                "   1.5 KiB    none      33.33%     3.50000",
            ],
        )


class Forms(Columns):
    def assert_same(self, arguments, logs):
        expected = self.output(*BY_NAME, *TRIALS, log=TABLE)
        for name, log in logs.items():
            with self.subTest(name, arguments=arguments):
                self.assertEqual(self.output(*arguments, *TRIALS, log=log), expected)

    def test_the_way_a_table_is_saved_changes_nothing(self):
        notes = [[*row, 'a "b",\n\nc;d'] for row in ROWS]
        logs = {
            "semicolons": table(delimiter=";"),
            "bars": table(delimiter="|"),
            "TSV with bare quotes": table(delimiter="\t").replace(b"\n", b'\ta "b",c\n'),
            "commas in quotes": table(delimiter=";").replace(b"\n", b';"a,b,c,d,e,f,g"\n'),
            "all quoted": table(quoting=csv.QUOTE_ALL),
            "line breaks in a field": table(notes, NAMES + ["note"]),
            "BOM and CRLF": BOM + table(lineterminator="\r\n"),
            "CR": table(lineterminator="\r"),
            "blank rows": b"\n" + TABLE.replace(b"\n", b"\n,,,\n\n"),
            "a title": b'sep=,\n"Requests, January"\nExported 2025-02-01,,,\n\n' + TABLE,
            "spaces": TABLE.replace(b",", b" , "),
            "capitals": table(header=[name.upper() for name in NAMES]),
            "empty last column": TABLE.replace(b"\n", b",\n"),
            "no last newline": TABLE[:-1],
        }
        self.assert_same(BY_NAME, logs)
        self.assert_same(BY_NUMBER, {**logs, "no header": TABLE.partition(b"\n")[2]})

    def test_joined_tables(self):
        self.assert_same(BY_NAME, {"two": table(ROWS[:500]) + BOM + table(ROWS[500:])})

    def test_options_for_what_cannot_be_detected(self):
        self.assert_same([*BY_NAME, "--separator", " "], {"spaces": table(delimiter=" ")})
        self.assert_same([*BY_NUMBER, "--skip", "2"], {"a title": b"2025,1\n" + TABLE})
        german = table(delimiter=";").replace(b".", b",")
        self.assert_same([*BY_NAME, "--decimal-comma"], {"decimal commas": german})
        self.assert_refused(run(*BY_NAME, log=german), 1, "add --decimal-comma")

    def test_the_way_times_are_written_changes_nothing(self):
        def zoned(time):
            return time.astimezone(timezone(timedelta(minutes=30 * (time.second % 9 - 4))))

        forms = {
            "ISO 8601": lambda time: f"{time:%Y-%m-%dT%T}.000Z",
            "changing zones": lambda time: zoned(time).isoformat(),
            "no zone": lambda time: f"{time:%Y/%m/%d %T}",
            "access log": lambda time: f"{zoned(time):%d/%b/%Y:%T %z}",
            "seconds": lambda time: time.timestamp() + 0.1,
            "milliseconds": lambda time: int(time.timestamp()) * 1000 + 7,
            "nanoseconds": lambda time: int(time.timestamp()) * 10**9,
        }
        logs = {name: table([form(t), *rest] for t, *rest in ROWS) for name, form in forms.items()}
        self.assert_same(BY_NAME, logs)

    def test_access_logs(self):
        self.assert_same("-k url --cost 8".split(), {"common": access_log(after=" {ms}")})
        combined = access_log(after=COMBINED + " {ms}")
        self.assert_same("-k url --cost 10".split(), {"combined": combined})
        self.assert_same(
            "-k path --cost rt".split(),
            {
                "a host in front": access_log("example.com:443 ", COMBINED + " rt={ms}"),
                "quoted labels": access_log("", COMBINED + ' a="b rt=9" rt="{ms}"'),
            },
        )

    def test_the_parts_of_a_request(self):
        lines = "GET /a?1 HTTP/1.1", "GET /a?1", "GET /a?2 HTTP/2.0", "HEAD /a?2 HTTP/2.0"
        log = b"".join(map(request, lines * 2))
        for key, misses in {"request": 4, "url": 2, "path": 1, "url -k method": 3}.items():
            self.assertEqual(self.figures("misses", f"-c 9 -k {key}", log), [misses], key)


class BadInput(Columns):
    def test_a_bad_row_is_reported_with_its_number(self):
        for row, message in {
            "1,/a,5": "no column 'ms'",
            "1,/a,b,5,1": "5 columns, where line 1 has 4",
            "1,,5,1": "the key is empty",
            '1,"/a,5,1': "a quote is never closed",
            '1,"/a,5,1' + "\n" * 70000: "a quote is not closed within",
            '1,"/a"b,5,1': "a quote is out of place",
            "1,/a,5,1" + "," * 2000: "more than the 1024 columns",
            "1,/a,-5,1": "'-5' is not a size",
            "1,/a,1.000,1": "'1.000' is not a size",
            '1,/a,"1,000",1': "'1,000' is not a size",
            "1,/a,1e30,1": "'1e30' is not a size",
            "1,/a,5,nan": "'nan' is not a cost",
            "1,/a,5,1e99": "'1e99' is not a cost",
            "1,/a,5,\x1b[2J": "'?[2J' is not a cost",
            "1,/a,5,3ms": "'3ms' is not like the first cost",
            "30.02.2025 10:00:00,/a,5,1": "'30.02.2025 10:00:00' is not a time",
            "20250102100000,/a,5,1": "'20250102100000' is not a time",
            "2025-01-02 10:00:00 CET,/a,5,1": "'2025-01-02 10:00:00 CET' is not a time",
        }.items():
            with self.subTest(message):
                log = f'time,url,bytes,ms\r\n\r\n0,"/\r\n",1,1\r\n{row}\r\n'.encode()
                self.assert_refused(run(*BY_NAME, log=log), 1, f"line 5: {message}")

    def test_columns_that_cannot_be_found(self):
        for key, log, message in [
            ("uri", b"Title\n" + TABLE, "line 2: found no header with 'uri'"),
            ("uri", TABLE, "this line has 'time', 'url', 'bytes', 'ms'"),
            ("9", TABLE, "line 2: no column '9'"),
            ("k", b"k,K\n1,2\n", "columns 1 and 2 are both 'k'"),
            ("1", b"a,b\nc,d\n", "cannot tell a header from a row"),
            ("url", b"url\n", "has no keys"),
            ("url", b"", "has no keys"),
            ("uri", request(), "no field 'uri'; an access log has"),
            ("agent", request(), "line 1: no field 'agent'"),
            ("url", request() + request()[:50], "line 2: not in the common or combined"),
        ]:
            with self.subTest(message):
                self.assert_refused(run("-k", key, log=log), 1, message)

    def test_bad_arguments(self):
        for arguments, message in {
            "--cost ms": "choose its key with --key",
            "-k url -b 1M": "with --size",
            "-k url -t 1m": "with --time",
            "-k 0": "numbered from 1",
            "-k url " * 9: "more than 8",
            "-b 1X": "'1X' is not a size",
            "-t 0": "'0' is not a TTL",
            "-e lru": "'lru' is not",
            "--separator ab": "'ab' is not",
            "--skip -1": "'-1' is not",
        }.items():
            with self.subTest(arguments):
                self.assert_refused(run(*arguments.split(), log=TABLE), 2, message)


class Advice(Columns):
    def assert_advised(self, arguments, log, message):
        result = run("-c", "9", *arguments.split(), log=log)
        self.assertIn(message, result.stderr.decode())
        self.assertEqual(result.returncode, 0)
        return result.stdout.decode()

    def test_when_nearly_every_line_is_distinct(self):
        self.assert_advised("", access_log(), "looks like an access log: try --key url")
        self.assert_advised("", TABLE, "choose the key with --key NAME")
        self.assert_advised("-k time", TABLE, "nearly every key is distinct")

    def test_lines_without_a_request_are_counted(self):
        log = request() + request("-") + request(r"\x16\x03\x01") + request("") + request()
        self.assertIn("Requests: 2.", self.assert_advised("-k url", log, "were left out: 3"))

    def test_a_log_that_is_not_in_order(self):
        self.assert_advised("-k url --time time", table(ROWS[::-1]), "line 603: the time goes back")
