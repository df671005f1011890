"""Checks the metrics, the rules and the dashboard with promtool, and against each other."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
RULES = HERE.parents[1] / "tools/monitoring/rules.yml"
DASHBOARD = HERE.parents[1] / "tools/monitoring/grafana-dashboard.json"
METRICS = subprocess.run([os.environ["PRINT_METRICS"]], stdout=subprocess.PIPE, check=True).stdout
SAMPLES = set(re.findall(r"^oneflight_\w+", METRICS.decode(), re.M))


def names_in(path):
    return set(re.findall(r"oneflight_\w+", re.sub(r"^ *#.*", "", path.read_text(), flags=re.M)))


class Monitoring(unittest.TestCase):
    def promtool(self, *arguments, text=b""):
        command = [os.environ["PROMTOOL"], *arguments]
        result = subprocess.run(command, input=text, capture_output=True, check=False)
        self.assertEqual(result.returncode, 0, (result.stdout + result.stderr).decode())

    def test_the_metrics_are_well_formed(self):
        self.promtool("check", "metrics", text=METRICS)

    def test_only_real_metrics_are_named(self):
        for path in RULES, DASHBOARD, HERE / "alerts.yml":
            with self.subTest(path.name):
                self.assertTrue(names_in(path))
                self.assertEqual(names_in(path) - SAMPLES, set())

    def test_rates_are_taken_of_counters_only(self):
        for path in RULES, DASHBOARD:
            for name in re.findall(r"rate\((oneflight_\w+)", path.read_text()):
                self.assertRegex(name, "_(total|bucket)$")

    def test_every_alert_fires_in_its_own_trouble(self):
        self.promtool("test", "rules", HERE / "alerts.yml")
        self.assertEqual(
            set(re.findall(r"- alert: (\w+)", RULES.read_text())),
            set(re.findall(r'alertname="(\w+)"', (HERE / "alerts.yml").read_text())),
        )

    def test_the_queries_of_the_dashboard_are_valid(self):
        rules = [
            {
                "record": f"panel{panel['id']}:{target['refId']}",
                "expr": target["expr"].replace("$__rate_interval", "1m"),
            }
            for panel in json.loads(DASHBOARD.read_text())["panels"]
            for target in panel["targets"]
        ]
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump({"groups": [{"name": "dashboard", "rules": rules}]}, file)
            file.flush()
            self.promtool("check", "rules", file.name)
