"""Runs oneflight-replay on dates and costs as people and spreadsheets save them."""

from datetime import datetime, timedelta

from test_columns import BY_NAME, ROWS, START, TABLE, TRIALS, Columns, table
from test_replay import run

# The rows cross midnight. From this day they reach the 13th, which settles the order.
SETTLED = datetime(2026, 3, 12, 23, 50)
IN_DOUBT = datetime(2026, 3, 4, 23, 50)
SERIAL_ZERO = datetime(1899, 12, 30)


def saved(form, start=SETTLED, **dialect):
    return table([[form(start + (time - START)), *rest] for time, *rest in ROWS], **dialect)


def serial(decimals):
    return lambda time: f"{(time - SERIAL_ZERO) / timedelta(days=1):.{decimals}f}"


def pattern(text):
    return lambda time: time.strftime(text)


class Times(Columns):
    def assert_clean(self, log, *options):
        self.assertEqual(
            self.output(*BY_NAME, *TRIALS, *options, log=log),
            self.output(*BY_NAME, *TRIALS, log=TABLE),
        )

    def test_dates_give_the_result_of_the_clean_file(self):
        for text in [
            "%d.%m.%Y %T",
            "%-d.%-m.%y, %T",
            "%d %b %Y %T",
            "%d-%b-%y %T",
            "%a, %d %b %Y %T GMT",
            "%B %-d, %Y %-I:%M:%S %p",
            "%d/%m/%Y %T",
            "%m/%d/%Y %T",
            "%-m/%-d/%y %-I:%M:%S %p",
            "%d-%m-%Y %T",
        ]:
            with self.subTest(text):
                self.assert_clean(saved(pattern(text)))

    def test_noon_and_midnight(self):
        self.assert_clean(saved(pattern("%F %I:%M:%S %p"), datetime(2026, 3, 4, 11, 50)))

    def test_an_order_that_makes_no_difference_needs_no_option(self):
        self.assert_clean(saved(pattern("%m/%d/%Y %T"), datetime(2026, 3, 4, 10)))

    def test_an_order_in_doubt_takes_an_option(self):
        for order, text in {"dmy": "%d/%m/%Y %T", "mdy": "%m/%d/%Y %T"}.items():
            log = saved(pattern(text), IN_DOUBT)
            self.assert_refused(run(*BY_NAME, log=log), 1, "add --date-order dmy or")
            self.assert_clean(log, "--date-order", order)

    def test_orders_that_contradict_each_other(self):
        log = b"t,k\n13/03/2026 10:00:00,a\n03/14/2026 10:00:00,a\n"
        arguments = "-k k --time t".split()
        self.assert_refused(run(*arguments, log=log), 1, "in another order than line 2")
        result = run(*arguments, "--date-order", "mdy", log=log)
        self.assert_refused(result, 1, "line 2: '13/03/2026 10:00:00' is not a time in the order")

    def test_an_hour_is_not_taken_for_a_missing_year(self):
        for text in "%b %d %T", "%d %b %T", "%d.%m. %T":
            with self.subTest(text):
                log = saved(pattern(text), datetime(2026, 3, 4, 10))
                self.assert_refused(run(*BY_NAME, log=log), 1, "is not a time")
        self.assert_clean(saved(pattern("%d/%b/%y:%T")))

    def test_a_short_year_in_front_is_not_taken_for_a_day(self):
        for text in "%y-%m-%d %T", "%y/%m/%d %T", "%y.%m.%d %T":
            for start in SETTLED, datetime(2026, 3, 31, 23, 50):
                with self.subTest(text=text, start=start):
                    log = saved(pattern(text), start)
                    self.assert_refused(run(*BY_NAME, log=log), 1, "begin with its year")
        self.assert_clean(saved(pattern("%d-%m-%y %T"), datetime(2025, 12, 31, 23, 50)))

    def test_precise_serial_dates_are_recognised(self):
        for decimals in 7, 10:
            self.assert_clean(saved(serial(decimals)))
        german = saved(serial(10), delimiter=";").replace(b".", b",")
        self.assert_clean(german, "--decimal-comma")

    def test_numbers_that_may_be_days_or_seconds_take_an_option(self):
        log = saved(serial(5))
        self.assert_refused(run(*BY_NAME, log=log), 1, "add --time-unit days or")
        self.assert_clean(log, "--time-unit", "days")
        short = b"t,k\n46000.25,a\n46010.5,a\n"
        self.assert_refused(run(*"-k k --time t".split(), log=short), 1, "add --time-unit")
        arguments = "-k k --time t -c 1 -t 10s,11s --time-unit seconds"
        self.assertEqual(self.figures("hits", arguments, short), [0, 1])

    def test_seconds_that_cannot_be_days_need_no_option(self):
        self.assert_clean(saved(lambda time: 46000 + (time - SETTLED).seconds))

    def test_a_column_of_both_dates_and_serial_dates_is_refused(self):
        for rows in "46095.5,a\n14.03.2026 12:00:01,a", "14.03.2026 12:00:01,a\n46095.6,a":
            result = run(*"-k k --time t".split(), log=f"t,k\n{rows}\n".encode())
            self.assert_refused(result, 1, "is not like the first time")

    def test_times_without_seconds_get_a_warning(self):
        result = run(*BY_NAME, *TRIALS, log=saved(pattern("%m/%d/%Y %H:%M")))
        self.assertIn(b"line 2: the time has no seconds", result.stderr)
        self.assertIn(b"The log spans 16m.", result.stdout)


class EmptyCosts(Columns):
    LOG = b"k,c\na,\nb,10\na,2\nc,NULL\na,4\nb,24\n"
    ARGUMENTS = "-k k --cost c -c 9"

    def test_they_get_the_mean_of_their_key_or_of_the_log(self):
        result = run("--csv", "-e", "default", *self.ARGUMENTS.split(), log=self.LOG)
        self.assertEqual(result.stdout.decode().strip().split(",")[-1], str(3 + 10 + 10))
        self.assertIn(b"line 2: the cost is empty", result.stderr)
        self.assertIn(b"--empty-cost", result.stderr)

    def test_an_option_says_what_they_stand_for(self):
        for cost, total in {"0": 10, "0.5": 11}.items():
            arguments = f"{self.ARGUMENTS} --empty-cost {cost}"
            self.assertEqual(self.figures("cost", arguments, self.LOG), [total])

    def test_a_column_without_any_cost_is_refused(self):
        result = run(*self.ARGUMENTS.split(), log=b"k,c,d\na,,1\nb,,1\n")
        self.assert_refused(result, 1, "Is --cost the right column?")
