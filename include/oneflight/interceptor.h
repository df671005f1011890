/*
 * The calls for writing a layer in front of a cache, such as the Redis tier. Programs that only use
 * a cache need none of them. oneflight.h includes this header, and its rules hold here too.
 */
#ifndef ONEFLIGHT_INTERCEPTOR_H
#define ONEFLIGHT_INTERCEPTOR_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Wrapping loaders ----
 *
 * options.interceptor is called wherever the cache would have called a loader or its batch loader.
 * For each load it either supplies the outcome with oneflight_load_finish, or passes the load on
 * with oneflight_load_proceed. It may do so at once or later, and from any thread.
 */

/* Runs in place of a finish. `status` is OK (there is a value), NOT_FOUND, ELOAD or ENOMEM. The
 * hook may inspect and alter the load, and then finishes the load itself, at once or later. */
typedef void oneflight_finish_hook(oneflight_load *load, oneflight_status status, void *context);

/* Diverts the next finish of this load to `hook`, whether that comes as a loader's return value or
 * as oneflight_load_finish. The hook also runs, with ELOAD, if the loader never starts because the
 * load is refused, times out or is closed. Of several hooks the latest runs first. A load has room
 * for four, and a fifth gives EBUSY. Without an interceptor the first hook can give ENOMEM. */
ONEFLIGHT_API oneflight_status oneflight_load_on_finish(oneflight_load *load,
                                                        oneflight_finish_hook *hook, void *context);

/* Passes intercepted loads of one cache on to their real loaders. Those that are meant for
 * batch_loader go to it together. Inside the interceptor call that received the loads, the loaders
 * run right there, unless they have to wait for the origin or for others to share their call.
 * Anywhere else this call never blocks, and the loads start as queued loads do. */
ONEFLIGHT_API void oneflight_load_proceed(oneflight_load *const *loads, size_t count);

/* The value that has been set so far, or NULL, and whether it is an object. `size` may be NULL. */
ONEFLIGHT_API const void *oneflight_load_value(const oneflight_load *load, size_t *size);
ONEFLIGHT_API bool oneflight_load_is_object(const oneflight_load *load);

/* The error message that has been recorded so far, or "". `code` may be NULL. */
ONEFLIGHT_API const char *oneflight_load_error(const oneflight_load *load, int *code);

/* The TTL that a value would get, before jitter: positive, FOREVER or NO_CACHE. */
ONEFLIGHT_API oneflight_duration oneflight_load_ttl(const oneflight_load *load);

/* Makes the outcome expire no later than `time` on the cache's clock, whatever its TTL. If that
 * time has passed, a value is stored only for its stale windows. Refresh-ahead still takes its
 * share of the whole TTL, unless this load is a refresh and that share is over three quarters of
 * the life that is left. */
ONEFLIGHT_API void oneflight_load_expire_by(oneflight_load *load, int64_t time);

/* The least limit that oneflight_load_limit_stale has been given, or FOREVER. */
ONEFLIGHT_API oneflight_duration oneflight_load_stale_limit(const oneflight_load *load);

/* The load's tags by index, added ones last, and then NULL. They last as long as the handle. */
ONEFLIGHT_API const char *oneflight_load_tag(const oneflight_load *load, size_t index);

/* Whether the load is a refresh. If so, *expires_at receives the expiry of the value that it is to
 * replace, or INT64_MIN if there is none. `expires_at` may be NULL. */
ONEFLIGHT_API bool oneflight_load_is_refresh(const oneflight_load *load, int64_t *expires_at);

/* Whether a write has overtaken the load, so that its outcome will not be stored. */
ONEFLIGHT_API bool oneflight_load_beaten(const oneflight_load *load);

/* Whether the outcome is for one caller alone: the loader has called oneflight_load_set_private, or
 * the load runs beside others of its key because an earlier one was private. A layer must neither
 * share such an outcome, nor make the load wait for another. */
ONEFLIGHT_API bool oneflight_load_is_private(const oneflight_load *load);

/* Marks the load's value as an expired one from elsewhere. Its callers receive it as STALE, with
 * any error that has been recorded. Set its expiry with oneflight_load_expire_by. */
ONEFLIGHT_API void oneflight_load_set_stale(oneflight_load *load);

/* ---- Hearing of writes ----
 *
 * A layer that keeps values elsewhere has to learn of the program's writes, or the next load would
 * bring the old value back from there.
 */

typedef enum oneflight_write_kind {
    ONEFLIGHT_WRITE_INVALIDATE, /* oneflight_invalidate and its kin, and oneflight_clear */
    ONEFLIGHT_WRITE_EXPIRE,     /* oneflight_expire and its kin */
    ONEFLIGHT_WRITE_SET,
    ONEFLIGHT_WRITE_AMEND, /* it depends on the stored value: a touch, or a set with any flag or
                              if_same */
    ONEFLIGHT_WRITE_OFFER  /* oneflight_load_also_set, which gives OK even if the hook refuses */
} oneflight_write_kind;

/* A write applies to `key`, `tag` or `matches`, whichever is not NULL, and otherwise to everything.
 * The struct will never change size. */
typedef struct oneflight_write {
    oneflight_write_kind kind;
    const void *key;
    size_t key_size;
    const char *tag;
    oneflight_key_filter *matches;
    void *matches_context;
    /* The hook of a set may lower this from FOREVER to limit the value's TTL. At 0 the set stores
     * nothing. */
    oneflight_duration max_ttl;
} oneflight_write;

/* Runs on the writer's thread, with no lock held, after the arguments have been checked and before
 * the write takes effect. Any status but OK refuses the write, and is what its call returns.
 * oneflight_invalidate_if_same is heard as a plain invalidation, once its condition has held. */
typedef oneflight_status oneflight_write_hook(oneflight_write *write, void *context);

/* Gives the cache its one write hook, or gives EBUSY if it has one. Call it before other threads
 * use the cache. Hits and misses cost the same with a hook as without. */
ONEFLIGHT_API oneflight_status oneflight_on_write(oneflight_cache *cache,
                                                  oneflight_write_hook *hook, void *context);

/* Carries out an INVALIDATE or an EXPIRE without telling the hook. This is how a layer applies the
 * writes that it has heard of from elsewhere. */
ONEFLIGHT_API oneflight_status oneflight_apply_write(oneflight_cache *cache,
                                                     const oneflight_write *write);

#ifdef __cplusplus
}
#endif

#endif
