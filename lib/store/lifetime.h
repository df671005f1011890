/*
 * The times in an entry's life:
 *
 *   stored ─── refresh due ─── expires ─── may be served stale ─── dead
 *
 * With idle_ttl it is also dead once it has gone unused.
 */
#ifndef OF_STORE_LIFETIME_H
#define OF_STORE_LIFETIME_H

#include "store/shard.h"

/* The optional fields that every value of a cache with these options needs. */
unsigned of_value_fields(const oneflight_options *options);

/* Resolves 0 to the default. The result is positive, FOREVER or NO_CACHE. */
static inline oneflight_duration of_effective_ttl(const oneflight_options *options,
                                                  oneflight_duration ttl)
{
    if (ttl < 0 || options->cache_nothing)
        return ONEFLIGHT_NO_CACHE;
    if (ttl > 0)
        return ttl;
    return options->default_ttl > 0 ? options->default_ttl : ONEFLIGHT_FOREVER;
}

struct of_life {
    int64_t now;
    oneflight_duration ttl; /* positive */
    /* For a refresh that a hit set off, the expiry that it was to put off; otherwise INT64_MIN. */
    int64_t prolongs;
};

/* Sets when a value that is not yet stored expires and is refreshed. Its OF_EXPIRE_BY must be set.
 */
void of_life_begin(struct of_store *store, struct of_entry *entry, uint64_t hash,
                   const struct of_life *life);

/* Gives a stored value a new TTL from now, for a touch. That never makes its refresh due at once,
 * and never shortens a back-off. of_store_reschedule has to follow. */
void of_life_restart(struct of_store *store, struct of_entry *entry, uint64_t hash,
                     oneflight_duration ttl, int64_t now) OF_REQUIRES(of_shard_lock);

/* Has a value that is about to replace `old` expire and be refreshed when that would have been. */
void of_life_inherit(struct of_entry *entry, struct of_entry *old) OF_REQUIRES(of_shard_lock);

/* Has a stored value expire now, unless it has, and its reload due. of_store_reschedule has to
 * follow. */
void of_life_cut_short(struct of_entry *entry, int64_t now) OF_REQUIRES(of_shard_lock);

/* After a refresh that failed or could not start: allows the next, after a pause that doubles. */
void of_back_off(const struct of_store *store, struct of_entry *entry, int64_t now)
    OF_REQUIRES(of_shard_lock);
bool of_backing_off(struct of_entry *entry, int64_t now) OF_REQUIRES(of_shard_lock);

/* From when a hit is to refresh the entry. The back-off from a oneflight_refresh can end long
 * before the value needs one. */
static inline int64_t of_refresh_due(struct of_store *store, struct of_entry *entry)
{
    if (!(entry->flags & OF_REFRESH_AT))
        return ONEFLIGHT_FOREVER;
    int64_t ahead = atomic_load_explicit(&store->longest_refresh_ahead, memory_order_relaxed);
    return of_later(of_entry_time(entry, OF_REFRESH_AT), of_time_add(of_expiry(entry), -ahead));
}

/* ---- Idle expiry ---- */

/* Whether the entry has gone unused. Hits take no lock, so this and of_use settle a race between
 * them by compare-and-swap: no hit revives a value that was seen to be gone. */
bool of_idle_check(struct of_entry *entry, int64_t now);
bool of_idle_postpone(const struct of_store *store, struct of_entry *entry, int64_t now);

static inline bool of_is_idle(struct of_entry *entry, int64_t now)
{
    return entry->flags & OF_IDLE_AT && of_idle_check(entry, now);
}

OF_INLINE void of_mark_used(const struct of_store *store, struct of_entry *entry)
{
    of_entry_mark_used(entry, atomic_load_explicit(&store->use_mark, memory_order_relaxed));
}

/* Records a use, for idle expiry and the policy. False if the entry has gone unused before. */
static inline bool of_use(const struct of_store *store, struct of_entry *entry, int64_t now)
{
    if (entry->flags & OF_IDLE_AT && !of_idle_postpone(store, entry, now))
        return false;
    of_mark_used(store, entry);
    return true;
}

/* For a value that is not yet stored: counts its idle time from now. */
void of_idle_begin(const struct of_store *store, struct of_entry *entry, int64_t now);

/* For a value that is about to replace `old`: takes over its last use, if that is later. From here
 * on `old` seems gone, so a hit that comes too late looks again under the lock. */
void of_idle_inherit(struct of_entry *entry, struct of_entry *old);

/* ---- Carrying a life over to another cache ---- */

/* The times of an entry that hits and writes can change. */
struct of_life_so_far {
    int64_t expires_at;
    int64_t used_at;    /* its last use as idle_ttl records it; FOREVER if that is unknown */
    int64_t refresh_at; /* FOREVER if no refresh is planned */
    uint8_t backoff;    /* as in of_entry_backoff */
};

struct of_life_so_far of_life_so_far(struct of_store *store, struct of_entry *entry, int64_t now)
    OF_REQUIRES(of_shard_lock);

/* Gives those times to a value that is not yet stored, but has it expire within `max_ttl`. Its
 * OF_EXPIRE_BY must be set. It may be dead at once. */
void of_life_continue(struct of_store *store, struct of_entry *entry, uint64_t hash,
                      const struct of_life_so_far *life, oneflight_duration max_ttl, int64_t now);

/* ---- The end ---- */

/* When a value leaves a stale window of the cache's. */
static inline int64_t of_window_end(struct of_entry *entry, oneflight_duration window)
{
    return of_time_add(of_expiry(entry), of_earlier(window, of_entry_time(entry, OF_STALE_LIMIT)));
}

/* Whether this is a value that may be served at `now`, given a window past its expiry. */
static inline bool of_servable(struct of_entry *entry, oneflight_duration window, int64_t now)
{
    return of_is_value(entry) && now < of_window_end(entry, window) && !of_is_idle(entry, now);
}

/* From when an entry is of no more use, even for the failure that it remembers. The shard's lock is
 * held, or the entry is not yet stored. */
static inline int64_t of_dead_at(const struct of_store *store, struct of_entry *entry)
{
    if (!of_is_value(entry) || !(store->stale_for | (entry->flags & (OF_FAILURE | OF_IDLE_AT))))
        return of_expiry(entry);
    int64_t time = of_window_end(entry, store->stale_for);
    struct of_entry *failure = of_entry_failure(entry);
    if (failure)
        time = of_later(time, of_expiry(failure));
    return of_earlier(time, of_entry_time(entry, OF_IDLE_AT));
}

/* An entry that has to make way counts as expired if it has. */
static inline oneflight_removal of_removal_at(struct of_entry *entry, oneflight_removal why,
                                              int64_t now)
{
    return now < of_expiry(entry) && !of_is_idle(entry, now) ? why : ONEFLIGHT_REMOVAL_EXPIRED;
}

#endif
