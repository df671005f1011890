/* What programs built against a release have compiled in, on a 64-bit target. Compiling this file
 * is the test. Add lines for what a release adds; changing a line breaks those programs. */
#include <oneflight/oneflight.h>
#include <oneflight/redis.h>

#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed")
#define FIXED(type, size) _Static_assert(sizeof(type) == (size), #type " has changed size")
#define GROWS(type, size) _Static_assert(sizeof(type) >= (size), #type " has shrunk")
#define FIELD(type, field, offset, size)                                                           \
    _Static_assert(offsetof(type, field) == (offset) && sizeof(((type *)0)->field) == (size),      \
                   #type "." #field " has changed")

VALUE(ONEFLIGHT_MILLISECOND, 1000000);
VALUE(ONEFLIGHT_FOREVER, 0x7fffffffffffffff);
VALUE(ONEFLIGHT_NO_CACHE, -0x7fffffffffffffff - 1);

FIXED(oneflight_status, 4);
VALUE(ONEFLIGHT_OK, 0);
VALUE(ONEFLIGHT_NOT_FOUND, 1);
VALUE(ONEFLIGHT_PENDING, 2);
VALUE(ONEFLIGHT_ELOAD, -1);
VALUE(ONEFLIGHT_ETIMEDOUT, -2);
VALUE(ONEFLIGHT_ECANCELED, -3);
VALUE(ONEFLIGHT_ELOADTIMEOUT, -4);
VALUE(ONEFLIGHT_EDEADLK, -5);
VALUE(ONEFLIGHT_EBUSY, -6);
VALUE(ONEFLIGHT_ECLOSED, -7);
VALUE(ONEFLIGHT_EINVAL, -8);
VALUE(ONEFLIGHT_ENOMEM, -9);
VALUE(ONEFLIGHT_ECONFLICT, -11);
VALUE(ONEFLIGHT_EIO, -12);
VALUE(ONEFLIGHT_EFORMAT, -13);

FIXED(oneflight_source, 4);
VALUE(ONEFLIGHT_SOURCE_NONE, 0);
VALUE(ONEFLIGHT_SOURCE_HIT, 1);
VALUE(ONEFLIGHT_SOURCE_JOINED, 2);
VALUE(ONEFLIGHT_SOURCE_LED, 3);
VALUE(ONEFLIGHT_SOURCE_STALE, 4);

FIXED(oneflight_result, 80);
FIELD(oneflight_result, status, 0, 4);
FIELD(oneflight_result, source, 4, 4);
FIELD(oneflight_result, data, 8, 8);
FIELD(oneflight_result, size, 16, 8);
FIELD(oneflight_result, expires_at, 24, 8);
FIELD(oneflight_result, error_code, 32, 4);
FIELD(oneflight_result, error_message, 40, 8);
FIELD(oneflight_result, private_, 48, 32);

FIXED(oneflight_allocator, 24);
FIELD(oneflight_allocator, allocate, 0, 8);
FIELD(oneflight_allocator, deallocate, 8, 8);
FIELD(oneflight_allocator, context, 16, 8);

FIXED(oneflight_removal, 4);
VALUE(ONEFLIGHT_REMOVAL_EXPIRED, 0);
VALUE(ONEFLIGHT_REMOVAL_EVICTED, 1);
VALUE(ONEFLIGHT_REMOVAL_REPLACED, 2);
VALUE(ONEFLIGHT_REMOVAL_INVALIDATED, 3);

GROWS(oneflight_options, 224);
FIELD(oneflight_options, struct_size, 0, 8);
FIELD(oneflight_options, loader, 8, 8);
FIELD(oneflight_options, loader_context, 16, 8);
FIELD(oneflight_options, default_ttl, 24, 8);
FIELD(oneflight_options, load_timeout, 32, 8);
FIELD(oneflight_options, cleanup_interval, 40, 8);
FIELD(oneflight_options, cache_nothing, 48, 1);
FIELD(oneflight_options, nonblocking_loader, 49, 1);
FIELD(oneflight_options, manual_maintenance, 50, 1);
FIELD(oneflight_options, max_loader_threads, 56, 8);
FIELD(oneflight_options, clock, 64, 8);
FIELD(oneflight_options, clock_context, 72, 8);
FIELD(oneflight_options, allocator, 80, 8);
FIELD(oneflight_options, max_entries, 88, 8);
FIELD(oneflight_options, max_bytes, 96, 8);
FIELD(oneflight_options, on_remove, 104, 8);
FIELD(oneflight_options, listener_context, 112, 8);
FIELD(oneflight_options, refresh_ahead, 120, 8);
FIELD(oneflight_options, ttl_jitter, 128, 8);
FIELD(oneflight_options, stale_while_revalidate, 136, 8);
FIELD(oneflight_options, stale_if_error, 144, 8);
FIELD(oneflight_options, not_found_ttl, 152, 8);
FIELD(oneflight_options, error_ttl, 160, 8);
FIELD(oneflight_options, max_loads, 168, 8);
FIELD(oneflight_options, max_queued_loads, 176, 8);
FIELD(oneflight_options, max_waiters, 184, 8);
FIELD(oneflight_options, batch_loader, 192, 8);
FIELD(oneflight_options, interceptor, 200, 8);
FIELD(oneflight_options, interceptor_context, 208, 8);
FIELD(oneflight_options, exception_guard, 216, 8);
FIELD(oneflight_options, idle_ttl, 224, 8);
FIELD(oneflight_options, stale_if_slow, 232, 8);
FIELD(oneflight_options, thread_stack_size, 240, 8);
FIELD(oneflight_options, on_thread_start, 248, 8);
FIELD(oneflight_options, on_thread_stop, 256, 8);
FIELD(oneflight_options, thread_context, 264, 8);
FIELD(oneflight_options, eviction, 272, 8);
FIELD(oneflight_options, flags, 280, 8);
FIELD(oneflight_options, origin, 288, 8);
FIELD(oneflight_options, max_batch_size, 296, 8);
FIELD(oneflight_options, batch_delay, 304, 8);

VALUE(ONEFLIGHT_EVENT_GET, 0);
VALUE(ONEFLIGHT_EVENT_LOAD, 1);
VALUE(ONEFLIGHT_EVENT_SET, 2);
VALUE(ONEFLIGHT_EVENT_REMOVAL, 3);
GROWS(oneflight_event, 56);
FIELD(oneflight_event, kind, 0, 4);
FIELD(oneflight_event, status, 4, 4);
FIELD(oneflight_event, source, 8, 4);
FIELD(oneflight_event, why, 12, 4);
FIELD(oneflight_event, key, 16, 8);
FIELD(oneflight_event, key_size, 24, 8);
FIELD(oneflight_event, size, 32, 8);
FIELD(oneflight_event, time, 40, 8);
FIELD(oneflight_event, duration, 48, 8);

GROWS(oneflight_origin_options, 48);
FIELD(oneflight_origin_options, struct_size, 0, 8);
FIELD(oneflight_origin_options, min_calls, 8, 8);
FIELD(oneflight_origin_options, max_calls, 16, 8);
FIELD(oneflight_origin_options, clock, 24, 8);
FIELD(oneflight_origin_options, clock_context, 32, 8);
FIELD(oneflight_origin_options, flags, 40, 8);
VALUE(ONEFLIGHT_ORIGIN_NO_BREAKER, 1);

GROWS(oneflight_origin_stats, 72);
FIELD(oneflight_origin_stats, struct_size, 0, 8);
FIELD(oneflight_origin_stats, limit, 8, 8);
FIELD(oneflight_origin_stats, running, 16, 8);
FIELD(oneflight_origin_stats, queued, 24, 8);
FIELD(oneflight_origin_stats, down, 32, 8);
FIELD(oneflight_origin_stats, calls, 40, 8);
FIELD(oneflight_origin_stats, keys, 48, 8);
FIELD(oneflight_origin_stats, failed_calls, 56, 8);
FIELD(oneflight_origin_stats, shed, 64, 8);
VALUE(ONEFLIGHT_EVICTION_DEFAULT, 0);
VALUE(ONEFLIGHT_EVICTION_COST, 1);
VALUE(ONEFLIGHT_EVICTION_RECENCY, 2);
VALUE(ONEFLIGHT_BATCH_DONE_ON_RETURN, 1);
VALUE(ONEFLIGHT_NO_RESTORE, 2);
VALUE(ONEFLIGHT_CLEAR_AFTER_FORK, 4);

GROWS(oneflight_request, 128);
FIELD(oneflight_request, struct_size, 0, 8);
FIELD(oneflight_request, key, 8, 8);
FIELD(oneflight_request, key_size, 16, 8);
FIELD(oneflight_request, input, 24, 8);
FIELD(oneflight_request, input_size, 32, 8);
FIELD(oneflight_request, input_retain, 40, 8);
FIELD(oneflight_request, input_release, 48, 8);
FIELD(oneflight_request, loader, 56, 8);
FIELD(oneflight_request, loader_context, 64, 8);
FIELD(oneflight_request, ttl, 72, 8);
FIELD(oneflight_request, timeout, 80, 8);
FIELD(oneflight_request, cancel, 88, 8);
FIELD(oneflight_request, tags, 96, 8);
FIELD(oneflight_request, tag_count, 104, 8);
FIELD(oneflight_request, queue, 112, 8);
FIELD(oneflight_request, exception_guard, 120, 8);
FIELD(oneflight_request, flags, 128, 8);
FIELD(oneflight_request, if_same, 136, 8);
FIELD(oneflight_request, reserved, 144, 8);
VALUE(ONEFLIGHT_IF_ABSENT, 1);
VALUE(ONEFLIGHT_LOAD_WITHIN_CALL, 4);

FIXED(oneflight_key_part, 16);
FIELD(oneflight_key_part, data, 0, 8);
FIELD(oneflight_key_part, size, 8, 8);

GROWS(oneflight_stats, 136);
FIELD(oneflight_stats, struct_size, 0, 8);
FIELD(oneflight_stats, hits, 8, 8);
FIELD(oneflight_stats, joins, 16, 8);
FIELD(oneflight_stats, leads, 24, 8);
FIELD(oneflight_stats, not_found, 32, 8);
FIELD(oneflight_stats, load_errors, 40, 8);
FIELD(oneflight_stats, load_timeouts, 48, 8);
FIELD(oneflight_stats, caller_timeouts, 56, 8);
FIELD(oneflight_stats, caller_cancels, 64, 8);
FIELD(oneflight_stats, expirations, 72, 8);
FIELD(oneflight_stats, entries, 80, 8);
FIELD(oneflight_stats, bytes, 88, 8);
FIELD(oneflight_stats, unfinished, 96, 8);
FIELD(oneflight_stats, evictions, 104, 8);
FIELD(oneflight_stats, stale_hits, 112, 8);
FIELD(oneflight_stats, refreshes, 120, 8);
FIELD(oneflight_stats, rejected, 128, 8);
FIELD(oneflight_stats, not_present, 136, 8);
FIELD(oneflight_stats, failed_gets, 144, 8);

FIXED(oneflight_named_cache, 16);
FIELD(oneflight_named_cache, cache, 0, 8);
FIELD(oneflight_named_cache, name, 8, 8);

GROWS(oneflight_load_info, 40);
FIELD(oneflight_load_info, key, 0, 8);
FIELD(oneflight_load_info, key_size, 8, 8);
FIELD(oneflight_load_info, age, 16, 8);
FIELD(oneflight_load_info, waiters, 24, 8);
FIELD(oneflight_load_info, queued, 32, 1);
FIELD(oneflight_load_info, refresh, 33, 1);
FIELD(oneflight_load_info, beaten, 34, 1);

GROWS(oneflight_entry_info, 64);
FIELD(oneflight_entry_info, key, 0, 8);
FIELD(oneflight_entry_info, key_size, 8, 8);
FIELD(oneflight_entry_info, data, 16, 8);
FIELD(oneflight_entry_info, size, 24, 8);
FIELD(oneflight_entry_info, is_object, 32, 1);
FIELD(oneflight_entry_info, expires_at, 40, 8);
FIELD(oneflight_entry_info, tags, 48, 8);
FIELD(oneflight_entry_info, tag_count, 56, 8);

GROWS(oneflight_redis_options, 56);
FIELD(oneflight_redis_options, struct_size, 0, 8);
FIELD(oneflight_redis_options, url, 8, 8);
FIELD(oneflight_redis_options, prefix, 16, 8);
FIELD(oneflight_redis_options, timeout, 24, 8);
FIELD(oneflight_redis_options, lease, 32, 8);
FIELD(oneflight_redis_options, offline_ttl, 40, 8);
FIELD(oneflight_redis_options, max_value_size, 48, 8);

GROWS(oneflight_redis_stats, 360);
FIELD(oneflight_redis_stats, struct_size, 0, 8);
FIELD(oneflight_redis_stats, connected, 8, 8);
FIELD(oneflight_redis_stats, disconnects, 16, 8);
FIELD(oneflight_redis_stats, shared_hits, 24, 8);
FIELD(oneflight_redis_stats, waits, 32, 8);
FIELD(oneflight_redis_stats, leases, 40, 8);
FIELD(oneflight_redis_stats, lost_leases, 48, 8);
FIELD(oneflight_redis_stats, fallbacks, 56, 8);
FIELD(oneflight_redis_stats, oversized, 64, 8);
FIELD(oneflight_redis_stats, bad_records, 72, 8);
FIELD(oneflight_redis_stats, invalidations_sent, 80, 8);
FIELD(oneflight_redis_stats, invalidations_failed, 88, 8);
FIELD(oneflight_redis_stats, invalidations_received, 96, 8);
FIELD(oneflight_redis_stats, last_error, 104, 256);
