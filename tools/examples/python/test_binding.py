"""The Python example works on the real library, which is $ONEFLIGHT_LIBRARY."""

import ctypes
import gc
import signal
import subprocess
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import binding

get_stats = binding.declare("get_stats", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def joins(cache):
    stats = (ctypes.c_uint64 * 32)()
    ctypes.c_size_t.from_buffer(stats).value = ctypes.sizeof(stats)
    binding.check(get_stats(cache._handle, stats))
    return stats[2]


class Binding(unittest.TestCase):
    def cache(self, load):
        cache = binding.Cache(load, ttl=float("inf"), max_bytes=2**20)
        self.addCleanup(cache.close)
        gc.collect()
        return cache

    def crowd(self, outcome, timeout):
        """The futures of eight gets that all wait for one load."""
        loads = []

        def load(key):
            loads.append(key)
            while joins(cache) < 7:
                time.sleep(0.001)
            return outcome()

        cache = self.cache(load)
        with ThreadPoolExecutor(8) as pool:
            gets = [pool.submit(cache.get, b"key", timeout) for _ in range(8)]
        self.assertEqual(loads, [b"key"])
        return gets

    def test_threads_share_one_load_on_whichever_thread_it_runs(self):
        for timeout in (float("inf"), 60):
            gets = self.crowd(lambda: b"value", timeout)
            self.assertEqual([get.result() for get in gets], [b"value"] * 8)

    def test_threads_share_one_failure(self):
        for get in self.crowd(lambda: 1 / 0, 60):
            self.assertRaisesRegex(binding.CacheError, "ZeroDivisionError", get.result)

    def test_any_bytes_are_keys_and_values(self):
        rows = {b"": b"", b"a\0b": b"\0\xff", b"text": "not bytes"}
        cache = self.cache(rows.get)
        self.assertEqual([cache.get(key) for key in (b"", b"a\0b", b"a")], [b"", b"\0\xff", None])
        self.assertRaises(binding.CacheError, cache.get, b"text")
        self.assertRaises(binding.CacheError, cache.get, bytes(65536))
        rows[b""] = b"new"
        self.assertEqual(cache.get(b""), b"")
        cache.invalidate(b"")
        self.assertEqual(cache.get(b""), b"new")

    def test_a_load_outlasts_its_get_and_close_waits_for_it(self):
        started, may_return, returned = threading.Event(), threading.Event(), []
        cache = self.cache(lambda key: (started.set(), may_return.wait(), returned.append(key))[2])
        self.assertRaises(TimeoutError, cache.get, b"key", timeout=0)
        started.wait()
        may_return.set()
        cache.close()
        self.assertEqual(returned, [b"key"])
        self.assertRaises(binding.CacheError, cache.get, b"key")

    def test_ctrl_c_ends_a_wait_and_neither_fails_nor_repeats_the_load(self):
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        may_return, interrupted, loads = threading.Event(), threading.Event(), []

        def interrupt_once(*_):
            if not interrupted.is_set():
                interrupted.set()
                raise KeyboardInterrupt

        def load(key):
            loads.append(key)
            # Python misses a signal that comes just before it blocks, so this one is repeated.
            while not interrupted.wait(0.01):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            may_return.wait()
            return b"value"

        signal.signal(signal.SIGINT, interrupt_once)
        cache = self.cache(load)
        self.addCleanup(may_return.set)
        self.assertRaises(KeyboardInterrupt, cache.get, b"key")
        may_return.set()
        self.assertEqual((cache.get(b"key"), loads), (b"value", [b"key"]))

    def test_the_program_prints_what_its_page_says(self):
        printed = subprocess.check_output([sys.executable, "-B", binding.__file__], text=True)
        self.assertEqual(printed, "8 answers from 1 query\n")


if __name__ == "__main__":
    unittest.main()
