"""Misses on 64 cores would share no more than docs/performance.md says. $SHARING is the gauge."""

import json
import os
import subprocess
import unittest

# For each scenario, the most transfers of the hottest cache line that a miss may cause.
HOTTEST = {"async": 0.15, "growing": 0.05, "small": 0.15, "tag": 0.15, "max-bytes": 0.05}


def gauge(scenario: str) -> dict[str, float]:
    return json.loads(subprocess.check_output([os.environ["SHARING"], scenario]))


class Sharing(unittest.TestCase):
    def test_no_cache_line_is_hot(self) -> None:
        for scenario, most in HOTTEST.items():
            with self.subTest(scenario):
                counts = gauge(scenario)
                self.assertGreater(counts["hottest"], 0, "the gauge sees nothing")
                self.assertLessEqual(counts["hottest"], most)

    def test_large_values_share_a_membarrier(self) -> None:
        counts = gauge("large-values")
        self.assertGreater(counts["membarriers"], 0.01, "too much waits to be freed")
        self.assertLessEqual(counts["membarriers"], 0.06)


if __name__ == "__main__":
    unittest.main()
