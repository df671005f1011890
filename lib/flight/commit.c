/* Stores the outcome of a flight, or falls back on the key's old value. */
#include "flight/commit.h"

/* One end of a flight, with the tags that its outcome is to carry. */
struct commit {
    oneflight_load *flight;
    struct of_store *store;
    struct of_shard *shard;
    struct of_ending *ending;
    struct of_change *change;
    struct of_tagset *tags;
    int64_t now;
    bool plain; /* see cache/get.c */
};

/* Any write to this key would have beaten the flight. So a key that had no entry at the lead still
 * has none, and the lookup can be skipped. A beaten flight has no use for a newer entry. */
static struct of_entry *stored_entry(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    const oneflight_load *flight = commit->flight;
    return flight->terms.had_entry ? of_shard_find(commit->shard, &flight->listing.key) : NULL;
}

/* The store takes the caller's reference, and the caller gets the pin or a new reference. */
OF_INLINE bool commit_entry(const struct commit *commit, struct of_entry *entry, of_pin *pin)
    OF_REQUIRES(of_shard_lock)
{
    const struct of_key *key = &commit->flight->listing.key;
    /* A plain value has a positive TTL and no other limit, so it cannot be dead yet. */
    if (!commit->plain && of_dead_at(commit->store, entry) <= commit->now)
        return false;
    enum of_put put =
        commit->plain ? of_store_put_new(commit->store, commit->shard, key, entry, commit->now,
                                         commit->change)
                      : of_store_put(commit->store, commit->shard, key, entry, stored_entry(commit),
                                     commit->tags, commit->now, commit->change);
    if (put != OF_PUT_STORED)
        return false;
    if (pin)
        of_pin_set(pin, entry);
    else
        of_entry_retain(entry);
    return true;
}

/* The load has shown that the old entry is out of date, so it goes even if nothing takes its place.
 */
OF_NOINLINE static void drop_old(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    struct of_entry *old = stored_entry(commit);
    if (old)
        of_store_remove(commit->store, commit->shard, old,
                        of_removal_at(old, ONEFLIGHT_REMOVAL_INVALIDATED, commit->now),
                        commit->change);
}

static bool is_awaited(const oneflight_load *flight)
{
    return !of_is_refresh(flight) || of_flight_is(flight, OF_JOINED);
}

/* ---- Values ---- */

/* A refresh that nobody waited for is no use of the value, so the idle time runs on. */
OF_NOINLINE static void date_last_use(const oneflight_load *flight, struct of_entry *value,
                                      int64_t now)
{
    struct of_entry *previous = flight->terms.previous.value;
    of_idle_begin(of_flight_store(flight), value, now);
    if (previous && !is_awaited(flight))
        of_entry_set_time(value, OF_IDLE_AT, of_entry_time(previous, OF_IDLE_AT));
}

OF_INLINE bool commit_value(const struct commit *commit, struct of_entry *value, of_pin *pin)
    OF_REQUIRES(of_shard_lock)
{
    const oneflight_load *flight = commit->flight;
    const struct of_terms *terms = &flight->terms;
    struct of_ending *ending = commit->ending;
    if (ending->ttl < 0)
        return false;
    struct of_life life = {commit->now, ending->ttl,
                           !commit->plain && terms->cause == OF_REFRESH_BY_HIT
                               ? terms->previous.expires_at
                               : INT64_MIN};
    of_life_begin(commit->store, value, flight->listing.key.hash, &life);
    if (value->flags & OF_IDLE_AT)
        date_last_use(flight, value, commit->now);
    /* If the value comes already expired, an immediate reload would only bring it again. */
    if (!commit->plain && of_unlikely(of_expiry(value) <= commit->now))
        of_back_off(commit->store, value, commit->now);
    if (!commit_entry(commit, value, pin))
        return false;
    ending->pin = pin;
    ending->outcome.expires_at = of_expiry(value);
    return true;
}

/* A listener may have closed a value that has left the cache. If the load has kept such a value, it
 * is not stored again, and goes only to the gets that came while it was still there. */
OF_NOINLINE static void withhold_if_reported(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    struct of_entry *kept = of_entry_original(commit->ending->outcome.value);
    struct of_entry *stored = stored_entry(commit);
    if (!commit->store->options.on_remove ||
        kept != of_entry_original(commit->flight->terms.previous.value) ||
        (of_is_value(stored) && of_entry_original(stored) == kept))
        return;
    commit->ending->ttl = ONEFLIGHT_NO_CACHE;
    commit->ending->excluded |= OF_AFTER_REMOVAL;
}

/* ---- Failures and missing rows ---- */

/* Whether this is a refresh that began while the value was fresh. Without refresh_ahead there would
 * have been no load at that time, so its failure must not be any get's. */
static bool is_ahead_of_need(const oneflight_load *flight)
{
    const struct of_terms *terms = &flight->terms;
    return terms->cause == OF_REFRESH_BY_HIT && terms->led_at < terms->previous.expires_at;
}

/* How long to remember the outcome. Running out of memory, or of time in a queue, says nothing
 * about the row, and neither does a refusal. */
static oneflight_duration time_to_remember(const struct commit *commit)
{
    const oneflight_options *options = &commit->store->options;
    oneflight_status status = commit->ending->outcome.status;
    if (commit->ending->ttl < 0 || of_flight_is_queued(commit->flight))
        return 0;
    if (status == ONEFLIGHT_NOT_FOUND)
        return options->not_found_ttl;
    bool origins_fault = status == ONEFLIGHT_ELOAD || status == ONEFLIGHT_ELOADTIMEOUT;
    return origins_fault && !is_ahead_of_need(commit->flight) ? options->error_ttl : 0;
}

static uint16_t cost_of_failure(const struct commit *commit)
{
    const oneflight_load *flight = commit->flight;
    if (commit->ending->by_loader)
        return of_draft_cost(&flight->draft);
    return of_cost_encode(of_time_until(commit->now, flight->terms.led_at));
}

/* The outcome as a dated negative entry, if it is one to remember and memory allows. */
static struct of_entry *make_negative(const struct commit *commit)
{
    struct of_outcome *outcome = &commit->ending->outcome;
    oneflight_duration ttl = time_to_remember(commit);
    if (!ttl)
        return NULL;
    const oneflight_allocator *allocator = &commit->store->allocator;
    unsigned fields = commit->tags ? OF_TAGS : 0;
    if (!outcome->negative)
        outcome->negative = of_entry_new_negative(allocator, &commit->flight->listing.key,
                                                  outcome->message, fields);
    if (!outcome->negative || !of_entry_add_fields(allocator, &outcome->negative, fields))
        return NULL;
    struct of_negative *negative = of_entry_negative(outcome->negative);
    negative->status = outcome->status;
    negative->error_code = outcome->error_code;
    *of_entry_cost(outcome->negative) = cost_of_failure(commit);
    atomic_init(&outcome->negative->expires_at,
                of_earlier(of_time_add(commit->now, ttl), commit->ending->expire_by));
    return outcome->negative;
}

static void cover_failure(const struct commit *commit, struct of_entry *old)
    OF_REQUIRES(of_shard_lock)
{
    struct of_outcome *outcome = &commit->ending->outcome;
    oneflight_duration window = commit->store->options.stale_if_error;
    if (outcome->status < 0 && window && is_awaited(commit->flight) &&
        of_servable(old, window, commit->now) && of_use(commit->store, old, commit->now))
        of_outcome_serve_stale(outcome, old);
}

/* After a failure: keeps the old value if it can still be served. */
static bool keep_old(const struct commit *commit, struct of_entry *failure)
    OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = commit->store;
    struct of_entry *old = stored_entry(commit);
    if (!of_servable(old, store->stale_for, commit->now))
        return false;
    of_back_off(store, old, commit->now);
    if (failure) {
        of_store_set_failure(store, commit->shard, old, failure, commit->tags);
        of_store_reschedule(store, commit->shard, old, commit->change);
    }
    cover_failure(commit, old);
    return true;
}

OF_NOINLINE static void commit_without_value(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    struct of_outcome *outcome = &commit->ending->outcome;
    struct of_entry *negative = make_negative(commit);
    if (outcome->status != ONEFLIGHT_NOT_FOUND && keep_old(commit, negative))
        return;
    /* Only a loader can tell that the key's loads are no longer private. */
    if (!commit->ending->by_loader && !negative && of_is_private_mark(stored_entry(commit)))
        return;
    drop_old(commit);
    if (negative && commit_entry(commit, negative, NULL))
        outcome->expires_at = of_expiry(negative);
}

/* For a flight that stores nothing, because it is beaten or solo. An old value that is still there
 * covers for a failure, and needs a refresh in place of this one. */
static void leave_old(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    const struct of_terms *terms = &commit->flight->terms;
    struct of_entry *old = stored_entry(commit);
    if (!old || old != terms->previous.value)
        return;
    if (terms->cause == OF_REFRESH_BY_HIT && of_entry_time(old, OF_REFRESH_AT) == ONEFLIGHT_FOREVER)
        of_back_off(commit->store, old, commit->now);
    cover_failure(commit, old);
}

/* ---- Private loads ---- */

static bool is_private(const struct commit *commit)
{
    return commit->ending->by_loader && commit->flight->draft.notes & OF_PRIVATE;
}

/* Leaves a mark in place of an entry, which sends the next gets to load side by side. */
OF_NOINLINE static void mark_private(struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    const oneflight_load *flight = commit->flight;
    const oneflight_allocator *allocator = &commit->store->allocator;
    if (flight->private_for <= 0 || commit->store->options.cache_nothing || stored_entry(commit))
        return;
    struct of_entry *mark = of_entry_new_negative(allocator, &flight->listing.key, NULL, 0);
    if (!mark)
        return;
    of_entry_negative(mark)->status = OF_PRIVATE_MARK;
    *of_entry_cost(mark) = cost_of_failure(commit);
    atomic_init(&mark->expires_at, of_time_add(commit->now, flight->private_for));
    commit->tags = NULL;
    commit_entry(commit, mark, NULL);
    of_entry_release(allocator, mark); /* it has no destructor, so this may hold the lock */
}

/* Writes do not reach a solo flight, so it stores nothing. It only renews or removes the mark. */
static void commit_solo(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    struct of_entry *mark = of_shard_find(commit->shard, &commit->flight->listing.key);
    if (!of_is_private_mark(mark) || !commit->ending->by_loader)
        return;
    if (is_private(commit) && commit->flight->private_for > 0) {
        of_atomic_store(&mark->expires_at, of_time_add(commit->now, commit->flight->private_for),
                        relaxed);
        of_store_reschedule(commit->store, commit->shard, mark, commit->change);
    } else if (commit->ending->outcome.status >= ONEFLIGHT_OK) {
        of_store_remove(commit->store, commit->shard, mark, ONEFLIGHT_REMOVAL_INVALIDATED,
                        commit->change);
    }
}

/* ---- The whole ---- */

static struct of_tagset *merge_tags(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    oneflight_load *flight = commit->flight;
    const struct of_extras *extras = of_flight_extras(flight);
    struct of_tag_sources sources = {.inherited = flight->terms.tags,
                                     .added = extras->added,
                                     .added_count = extras->added_count};
    struct of_tagset *tags =
        of_tagset_new(&commit->store->tags, &sources, flight->listing.key.slot);
    if (!tags)
        commit->ending->ttl = ONEFLIGHT_NO_CACHE;
    return tags;
}

OF_INLINE void commit_outcome(const struct commit *commit, of_pin *pin) OF_REQUIRES(of_shard_lock)
{
    struct of_entry *value = commit->ending->outcome.value;
    if (!value)
        commit_without_value(commit);
    else if (!commit_value(commit, value, pin))
        drop_old(commit);
}

OF_NOINLINE static void commit_with_added_tags(struct commit *commit, of_pin *pin)
    OF_REQUIRES(of_shard_lock)
{
    struct of_tagset *merged = commit->tags = merge_tags(commit);
    commit_outcome(commit, pin);
    if (merged && !merged->entry)
        of_tagset_unindex(&commit->store->tags, merged);
    of_tagset_release(&commit->store->tags, merged);
}

OF_NOINLINE static void commit_unjoinable(const struct commit *commit) OF_REQUIRES(of_shard_lock)
{
    if (of_flight_is(commit->flight, OF_SOLO))
        commit_solo(commit);
    leave_old(commit);
}

void of_commit(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
               struct of_change *change)
{
    struct commit commit = {flight, of_flight_store(flight), shard,        ending,
                            change, flight->terms.tags,      ending->time, false};
    of_pin *pin = ending->pin;
    ending->pin = NULL;
    if (flight->terms.previous.value && ending->outcome.value)
        withhold_if_reported(&commit);

    bool joinable = of_is_joinable(&flight->listing);
    if (of_unlikely(!joinable))
        commit_unjoinable(&commit);
    else if (of_unlikely(of_flight_count_added_tags(flight)))
        commit_with_added_tags(&commit, pin);
    else
        commit_outcome(&commit, pin);

    if (of_unlikely(is_private(&commit))) {
        ending->excluded |= OF_NOT_LEADER;
        if (joinable)
            mark_private(&commit);
    }
    oneflight_status status = ending->outcome.status;
    if (!is_ahead_of_need(flight) ||
        (status != ONEFLIGHT_ELOAD && status != ONEFLIGHT_ELOADTIMEOUT))
        ending->excluded &= ~(unsigned)OF_AFTER_START;
}

OF_HOT void of_commit_plain(oneflight_load *flight, struct of_shard *shard,
                            struct of_ending *ending, struct of_change *change)
{
    struct commit commit = {
        flight, of_flight_store(flight), shard, ending, change, NULL, ending->time, true};
    of_pin *pin = ending->pin;
    ending->pin = NULL;
    commit_value(&commit, ending->outcome.value, pin);
}
