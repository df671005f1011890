"""oneflight from Python through ctypes. Run it to see eight threads share one load."""

import ctypes
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

OK, NOT_FOUND, PENDING, ETIMEDOUT = 0, 1, 2, -2
SECOND = 10**9
FOREVER = 2**63 - 1

Loader = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)


# Options and requests begin with their size, so a binding may stop after the last field it uses.
class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("loader", Loader),
        ("loader_context", c_void_p),
        ("default_ttl", c_int64),
        ("load_timeout", c_int64),
        ("cleanup_interval", c_int64),
        ("cache_nothing", c_bool),
        ("nonblocking_loader", c_bool),
        ("manual_maintenance", c_bool),
        ("max_loader_threads", c_size_t),
        ("clock", c_void_p),
        ("clock_context", c_void_p),
        ("allocator", c_void_p),
        ("max_entries", c_size_t),
        ("max_bytes", c_size_t),
    ]


class Request(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("key", c_char_p),
        ("key_size", c_size_t),
        ("input", c_void_p),
        ("input_size", c_size_t),
        ("input_retain", c_void_p),
        ("input_release", c_void_p),
        ("loader", c_void_p),
        ("loader_context", c_void_p),
        ("ttl", c_int64),
        ("timeout", c_int64),
        ("cancel", c_void_p),
    ]


# A result has to be whole. Its size will never change.
class Result(ctypes.Structure):
    _fields_ = [
        ("status", c_int),
        ("source", c_int),
        ("data", c_void_p),
        ("size", c_size_t),
        ("expires_at", c_int64),
        ("error_code", c_int),
        ("error_message", c_char_p),
        ("private_", c_uint64 * 4),
    ]


Callback = ctypes.CFUNCTYPE(None, POINTER(Result), c_size_t)

# CDLL gives up the GIL during each call. With PyDLL a waiting get would keep the loader from it.
library = ctypes.CDLL(os.environ.get("ONEFLIGHT_LIBRARY", "liboneflight.so.0"))


def declare(name: str, returns: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[f"oneflight_{name}"]
    function.restype, function.argtypes = returns, arguments
    return function


options_init = declare("options_init", c_int, POINTER(Options), c_size_t)
request_init = declare("request_init", c_int, POINTER(Request), c_size_t)
strerror = declare("strerror", c_char_p, c_int)
new = declare("new", c_int, POINTER(Options), POINTER(c_void_p))
free = declare("free", None, c_void_p)
get_with = declare("get_with", c_int, c_void_p, POINTER(Request), POINTER(Result))
get_async = declare(
    "get_async", c_int, c_void_p, POINTER(Request), POINTER(Result), Callback, c_size_t
)
release = declare("release", None, POINTER(Result))
invalidate = declare("invalidate", c_int, c_void_p, c_char_p, c_size_t)
load_key = declare("load_key", c_void_p, c_void_p, POINTER(c_size_t))
load_set = declare("load_set", c_int, c_void_p, c_char_p, c_size_t)
load_fail = declare("load_fail", c_int, c_void_p, c_int, c_char_p)


class CacheError(Exception):
    pass


def check(status: int, message: bytes = b"") -> None:
    if status < 0:
        kind = TimeoutError if status == ETIMEDOUT else CacheError
        raise kind((message or strerror(status)).decode(errors="replace"))


def nanoseconds(seconds: float) -> int:
    """ctypes would wrap a number that is too large."""
    return int(max(-FOREVER, min(seconds * SECOND, FOREVER)))


def take(result: Result) -> bytes | None:
    """Releases a result, and returns its value or raises its failure."""
    try:
        check(result.status, result.error_message)
        return ctypes.string_at(result.data, result.size) if result.status == OK else None
    finally:
        release(result)


# The async gets that await their callback, by the number that is their context.
waiting: dict[int, Future[bytes | None]] = {}
numbers = itertools.count()


def deliver(result: Any, number: int) -> None:
    future = waiting.pop(number)
    try:
        future.set_result(take(result.contents))
    except Exception as error:
        future.set_exception(error)


callback = Callback(deliver)


def get_interruptibly(cache: c_void_p, request: Request) -> bytes | None:
    """Waits in Python, where Ctrl-C ends the wait. The load goes on, on a thread of the cache."""
    number, result = next(numbers), Result()
    future = waiting[number] = Future()
    if get_async(cache, request, result, callback, number) == PENDING:
        return future.result()
    del waiting[number]
    return take(result)


class Cache:
    """Close it before the interpreter exits, once the other threads are done with it."""

    def __init__(self, load: Callable[[bytes], bytes | None], ttl: float, max_bytes: int) -> None:
        def run(handle: int, _context: int) -> int:
            # ctypes only prints an exception that leaves a callback, and returns garbage.
            try:
                size = c_size_t()
                key = load_key(handle, size)
                value = load(ctypes.string_at(key, size.value))
                return NOT_FOUND if value is None else int(load_set(handle, value, len(value)))
            except BaseException as error:
                return int(load_fail(handle, 0, repr(error).encode(errors="replace")))

        # The library holds only the address, so this reference has to last until free returns.
        self._loader = Loader(run)
        options = Options()
        check(options_init(options, ctypes.sizeof(options)))
        options.loader = self._loader
        options.default_ttl = nanoseconds(ttl)
        options.max_bytes = max_bytes
        self._handle = c_void_p()
        check(new(options, self._handle))

    def get(self, key: bytes, timeout: float = float("inf")) -> bytes | None:
        """None for a missing row."""
        request, result = Request(), Result()
        check(request_init(request, ctypes.sizeof(request)))
        request.key, request.key_size, request.timeout = key, len(key), nanoseconds(timeout)
        # Python handles signals on the main thread, and only while that runs Python code. A wait in
        # C would hold up Ctrl-C, and a loader on this thread would fail all its callers with it.
        if threading.current_thread() is threading.main_thread():
            return get_interruptibly(self._handle, request)
        get_with(self._handle, request, result)
        return take(result)

    def invalidate(self, key: bytes) -> None:
        check(invalidate(self._handle, key, len(key)))

    def close(self) -> None:
        """Waits for the loads that are still running. Ctrl-C ends the wait, but not the closing."""
        handle, self._handle = self._handle, c_void_p()
        # The thread refers to self, which keeps the loader alive until free has returned.
        closer = threading.Thread(target=lambda _: free(handle), args=[self], daemon=True)
        closer.start()
        closer.join()


def main() -> None:
    queries = []

    def query(key: bytes) -> bytes:
        queries.append(key)
        time.sleep(0.1)
        return key.upper()

    with closing(Cache(query, ttl=60, max_bytes=2**26)) as cache, ThreadPoolExecutor(8) as pool:
        names = list(pool.map(cache.get, [b"ada"] * 8))
    print(f"{names.count(b'ADA')} answers from {len(queries)} query")


if __name__ == "__main__":
    main()
