"""Compares the hit ratios of replays with those that live caches had."""

from test_recordings import Recordings, pick


class Fidelity(Recordings):
    WORKLOADS = [
        "max_entries=300",
        "max_entries=1500 scan=300",
        "max_entries=300 eviction=2 drift=50 sets=50",
        "max_bytes=200000 eviction=1 latency=40",
        "ttl=1000 jitter=300 latency=300 keys=300",
        "max_entries=500 ttl=2000 refresh_ahead=300 stale=1000 latency=20",
        "max_entries=800 own_ttls=1 ttl=3000 not_found_ttl=2000 idle_ttl=2500",
        "max_entries=800 invalidations=30 tag_invalidations=20 clear_every=2500 latency=10",
        "max_entries=1000 drift=500 keys=3000",
        "max_entries=1000 eviction=1 latency=30 keys=1000000",
        "max_entries=300 looks_aside=1",
        "max_entries=300 threads=3",
    ]

    def test_a_replay_at_the_recorded_settings_is_within_two_points(self):
        for workload in self.WORKLOADS:
            for warm in 0, 12000:
                with self.subTest(workload, warm=warm):
                    recording, live = self.record("RECORD_TRAFFIC", f"{workload} warm={warm}")
                    rows = self.rows(recording, "-c1", "-t1ms", "-edefault")
                    recorded, replayed = (
                        next(iter(pick(rows, name, "hit_ratio").values()))
                        for name in ("live", "size")
                    )
                    self.assertAlmostEqual(recorded, float(live), delta=0.002)
                    self.assertAlmostEqual(replayed, float(live), delta=0.02)

    def test_other_settings_give_what_a_cache_with_them_has(self):
        usual = "invalidations=20 tag_invalidations=10 latency=10"
        recording, _ = self.record("RECORD_TRAFFIC", f"max_entries=200 ttl=2000 {usual}")
        rows = self.rows(recording)
        for section, name, settings in [
            ("size", "50 entries", "max_entries=50 ttl=2000"),
            ("size", "no limit", "ttl=2000"),
            ("ttl", "0.25x, typically 500ms", "max_entries=200 ttl=500"),
            ("eviction", "recency", "max_entries=200 ttl=2000 eviction=2"),
        ]:
            with self.subTest(name):
                _, live = self.record("RECORD_TRAFFIC", f"{settings} {usual}")
                self.assertAlmostEqual(pick(rows, section, "hit_ratio")[name], float(live), delta=0.01)
