/* Decides under the shard's lock whether a get hits, joins a load or leads one. */
#include "cache/decide.h"

#include "cache/enter.h"
#include "cache/hit.h"
#include "cache/key_flights.h"
#include "cache/refresh.h"
#include "flight/crowd.h"
#include "flight/nesting.h"

/* What a get has found under the lock, and what it leaves for after the unlock. */
struct decision {
    const struct of_key *key;
    struct of_shard *shard;
    struct of_entry *entry;
    struct of_key_flights flights;
    int64_t now;
    bool nested;
    oneflight_load *led;
    bool let_go;               /* the flight that it has joined was held back, and is to start */
    struct of_entry *outdated; /* a value that the flight which it has revived no longer needs */
};

static bool may_sleep(const struct of_get *get)
{
    return get->kind != OF_ASYNC && get->request->timeout > 0;
}

static bool is_first_try(const struct of_get *get)
{
    return !get->waiter->restarts;
}

oneflight_status of_refuse(oneflight_cache *cache, oneflight_status status,
                           oneflight_result *result)
{
    of_count_outcome(&cache->loads, &(struct of_outcome){.status = status});
    return of_result_bare(result, status, ONEFLIGHT_SOURCE_NONE);
}

/* ---- Hitting ---- */

static bool serve_old_value(struct of_store *store, struct of_entry *entry, int64_t now,
                            struct of_outcome *outcome) OF_REQUIRES(of_shard_lock)
{
    if (!of_servable(entry, store->options.stale_if_error, now) || !of_use(store, entry, now))
        return false;
    of_outcome_serve_stale(outcome, entry);
    return true;
}

/* Whether the entry answers the get, if need be from the failure that it remembers. If so, the
 * outcome has its references. */
OF_NOINLINE static bool entry_answers(struct of_store *store, struct of_entry *entry, int64_t now,
                                      struct of_outcome *outcome) OF_REQUIRES(of_shard_lock)
{
    if (of_is_hit(store, entry, (struct of_judgement){of_expiry(entry), now}, outcome)) {
        of_outcome_retain(outcome);
        return true;
    }
    struct of_entry *failure = of_standing_failure(entry, now);
    if (!failure)
        return false;
    *outcome = of_remembered(failure);
    of_outcome_retain(outcome);
    serve_old_value(store, entry, now, outcome);
    return true;
}

/* ---- Leading ---- */

/* Whether a leader has no reason to leave before the load is over, and so may as well run it. */
OF_INLINE bool can_load_itself(const struct of_get *get, const struct decision *decision)
{
    const oneflight_options *options = &get->cache->store.options;
    return get->kind == OF_BLOCKING && get->request->timeout == ONEFLIGHT_FOREVER &&
           !get->request->cancel &&
           (!decision->entry || !options->stale_if_slow || of_get_is_within_call(get) ||
            !of_servable(decision->entry, options->stale_if_error, decision->now));
}

OF_INLINE oneflight_status lead_load(const struct of_get *get, struct decision *decision, bool solo,
                                     bool plain) OF_REQUIRES(of_shard_lock)
{
    if (of_unlikely(!of_get_has_loader(get)))
        return ONEFLIGHT_EINVAL;
    if (of_unlikely(of_cancelled(get->request->cancel)))
        return ONEFLIGHT_ECANCELED;
    struct of_lead lead = of_get_lead(get, OF_MISS, decision->entry, decision->now);
    lead.can_load = can_load_itself(get, decision);
    lead.grouped = lead.grouped && !solo;
    lead.nested = decision->nested;
    lead.solo = solo;
    lead.others = decision->flights.any;
    struct of_loads *loads = &get->cache->loads;
    oneflight_status status =
        plain ? of_flight_lead_plain(loads, decision->shard, decision->key, &lead, &decision->led)
              : of_flight_lead(loads, decision->shard, decision->key, &lead, &decision->led);
    if (of_unlikely(status != ONEFLIGHT_OK))
        return status;
    decision->shard->counts[OF_LEADS] += plain || is_first_try(get);
    if (plain || decision->led->terms.leader_loads)
        return ONEFLIGHT_OK;
    return of_waiter_attach(get->waiter, decision->led, decision->shard, decision->entry,
                            get->request, ONEFLIGHT_SOURCE_LED, get->kind == OF_BLOCKING);
}

/* ---- Joining ---- */

/* Whether the get must not share the key's load, because that is likely to be private. */
static bool goes_solo(const struct of_get *get, const struct decision *decision)
{
    return of_get_has_loader(get) &&
           (get->waiter->restarts & OF_NOT_LEADER ||
            (of_is_private_mark(decision->entry) && decision->now < of_expiry(decision->entry)));
}

OF_NOINLINE static oneflight_status join_load(const struct of_get *get, struct decision *decision)
    OF_REQUIRES(of_shard_lock)
{
    oneflight_load *flight = decision->flights.current;
    struct of_lead lead = of_get_lead(get, OF_MISS, decision->entry, decision->now);
    if (!of_is_joinable(&flight->listing) && !of_flight_revive(flight, &lead, &decision->outdated))
        return ONEFLIGHT_ENOMEM;
    of_flight_renew_deadline(flight, decision->now);
    oneflight_status status =
        of_waiter_attach(get->waiter, flight, decision->shard, decision->entry, get->request,
                         ONEFLIGHT_SOURCE_JOINED, get->kind == OF_BLOCKING);
    if (status != ONEFLIGHT_OK)
        return status;
    of_listing_mark(&flight->listing, OF_JOINED);
    atomic_store(&flight->ticket.renews, false);
    if (decision->nested)
        of_atomic_store(&flight->ticket.nested, true, seq_cst);
    flight->joined_at = of_later(flight->joined_at, decision->now);
    decision->shard->counts[OF_JOINS] += is_first_try(get);
    decision->let_go = of_crowd_let_go(flight, decision->shard, decision->now, decision->nested);
    return ONEFLIGHT_OK;
}

OF_NOINLINE static void follow_up_join(const struct of_get *get, const struct decision *decision)
{
    oneflight_load *joined = get->waiter->flight;
    of_entry_release(&get->cache->store.allocator, decision->outdated);
    if (joined && decision->let_go)
        of_dispatch_enter(&joined->ticket, OF_IN_TURN);
    else if (joined)
        of_dispatch_reconsider(joined, decision->nested && may_sleep(get), decision->now);
}

/* ---- The decision ---- */

/* A get that the limits turn away receives the old value where stale_if_error allows. */
OF_NOINLINE static void refuse_and_unlock(const struct of_get *get, const struct decision *decision,
                                          oneflight_status status, bool joins)
    OF_RELEASES(of_shard_lock)
{
    struct of_store *store = &get->cache->store;
    struct of_outcome outcome = {0};
    bool covered = status == ONEFLIGHT_EBUSY &&
                   serve_old_value(store, decision->entry, decision->now, &outcome);
    of_unlock_shard(decision->shard);
    if (covered)
        of_deliver_hit(store, &outcome, NULL, is_first_try(get), get->result);
    else
        of_refuse(get->cache, status, get->result);
    of_entry_release(&store->allocator, decision->outdated);
    if (status == ONEFLIGHT_EBUSY && !joins)
        of_dispatch_serve(&get->cache->loads);
}

/* Returns whether the get is nested, and if so has its loader lend it permits. An async get starts
 * over on whichever thread has ended its load, and is no part of what that thread is loading. */
OF_INLINE bool borrow_if_nested(const struct of_get *get)
{
    if (of_unlikely(get->kind == OF_ASYNC && !is_first_try(get)))
        return get->waiter->nested;
    oneflight_cache *cache = get->cache;
    bool nested = of_is_nested(&cache->loads, may_sleep(get));
    if (nested)
        of_dispatch_lend(&cache->loads);
    return get->waiter->nested = nested || (get->kind == OF_ASYNC && get->waiter->nested);
}

OF_HOT oneflight_load *of_decide_plain(oneflight_cache *cache, const oneflight_request *request,
                                       const struct of_key *key)
{
    struct of_store *store = &cache->store;
    of_expect_slot(store, key->slot);
    const struct of_get get = {.cache = cache, .request = request, .kind = OF_BLOCKING};
    struct decision decision = {.key = key, .now = of_now(&store->clock)};
    struct of_shard *shard = decision.shard = of_lock_slot(store, key->slot);
    if (of_likely(!of_flight_table_next(&shard->flights, key, NULL) && !of_shard_find(shard, key) &&
                  !of_store_closed(store)))
        lead_load(&get, &decision, false, true);
    of_unlock_shard(shard);
    return decision.led;
}

oneflight_load *of_decide(const struct of_get *get)
{
    oneflight_cache *cache = get->cache;
    struct of_store *store = &cache->store;
    struct decision decision;
    of_expect_slot(store, get->key.slot);
    (void)of_cache_enter(cache); /* whether it is closed is decided under the lock */
    decision.nested = borrow_if_nested(get);
    decision.key = &get->key;
    decision.led = NULL;
    decision.outdated = NULL;
    decision.now = of_now(&store->clock);
    decision.shard = of_lock_key(store, &get->key, decision.now, &decision.flights);
    decision.entry = of_shard_find(decision.shard, &get->key);
    if (is_first_try(get)) {
        get->waiter->arrived_at = decision.now;
        get->waiter->tag_writes = of_tags_writes(&store->tags);
    }

    struct of_outcome outcome;
    bool closed = of_store_closed(store);
    if (decision.entry && !closed && entry_answers(store, decision.entry, decision.now, &outcome)) {
        of_unlock_shard(decision.shard);
        of_deliver_hit(store, &outcome, NULL, is_first_try(get), get->result);
        bool is_value = outcome.value && !outcome.negative;
        return is_value ? of_refresh_if_due(get, decision.entry, decision.now) : NULL;
    }
    bool has_flight = decision.flights.current != NULL;
    bool joins = has_flight && !goes_solo(get, &decision);
    oneflight_status status = ONEFLIGHT_ECLOSED;
    if (of_likely(!closed))
        status = joins ? join_load(get, &decision) : lead_load(get, &decision, has_flight, false);
    if (of_unlikely(status != ONEFLIGHT_OK)) {
        refuse_and_unlock(get, &decision, status, joins);
        return NULL;
    }
    of_unlock_shard(decision.shard);
    if (joins)
        follow_up_join(get, &decision);
    return decision.led;
}
