/*
 * The budget of loads: each load of a key needs a cause of its own.
 *
 * A load that ends live leaves an outcome that is due for reloading at a time that can be worked
 * out. If the next live load comes before that and no write has begun meanwhile, only an eviction
 * can explain it. The listener may hear of that later, so such loads are counted, and compared with
 * the key's evictions when the cache is at rest.
 *
 * Loads that are beaten or out of time when they start are not judged. Other checks see to it that
 * a write or the clock was the reason.
 */
#include "stress.h"

bool is_live(const oneflight_load *load)
{
    return !oneflight_load_beaten(load) && oneflight_load_time_left(load) > 0;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Rounds in the cache's favour, and takes any very long time for one that no round reaches. */
static oneflight_duration shorten(oneflight_duration time, double share)
{
    return (oneflight_duration)((double)least(time, 1000 * ONEFLIGHT_HOUR) * (1 - share)) - 1;
}

/* How long the outcome is cached at least; not positive if it may not be. */
static oneflight_duration least_life(const oneflight_load *load, const load_outcome *outcome)
{
    const plan *chosen = &stress.plan;
    const oneflight_options *options = &chosen->options;
    oneflight_duration ttl = oneflight_load_ttl(load);
    if (options->cache_nothing || ttl < 0 || (outcome->oversize && plan_may_evict(chosen)))
        return 0;
    /* A kept value is not stored again if it has left meanwhile, of which the listener hears late.
     */
    if (outcome->kept && options->on_remove)
        return 0;
    if (outcome->status == ONEFLIGHT_OK)
        return shorten(ttl, options->ttl_jitter);
    /* The listener hears of values only, so the eviction of anything else could not be matched. */
    if (plan_may_evict(chosen) || outcome->status == ONEFLIGHT_ENOMEM)
        return 0;
    bool missing = outcome->status == ONEFLIGHT_NOT_FOUND;
    return shorten(missing ? options->not_found_ttl : options->error_ttl, options->ttl_jitter);
}

void budget_load_ends(key *of, const oneflight_load *load, const load_outcome *outcome)
{
    const oneflight_options *options = &stress.plan.options;
    bool is_value = outcome->status == ONEFLIGHT_OK;
    bool is_refresh = oneflight_load_is_refresh(load, NULL);
    /* A failure may be remembered beside an old value, and go with any tag of that. */
    last_load last = {.tags = is_value ? outcome->tags : ALL_TAGS, .refusals = outcome->refusals};
    last.changes = changes_to(of, last.tags, true);
    int64_t now = oneflight_fake_clock_now(stress.clock);
    if (!is_live(load))
        return;

    oneflight_duration life = least(least_life(load, outcome), outcome->deadline - now);
    oneflight_duration to_miss = life, to_refresh = life;
    if (is_value && options->refresh_ahead > 0) {
        /* Only a value that came from a hit's refresh has to serve a part of its life first. */
        bool from_hit = is_refresh && !stress.plan.refreshing;
        double share = from_hit && options->refresh_ahead > 0.9 ? 0.9 : options->refresh_ahead;
        bool cut_short = outcome->deadline != ONEFLIGHT_FOREVER;
        to_refresh = shorten(life, (cut_short && share < 0.75 ? 0.75 : share) + 0.01);
        if (cut_short && !from_hit)
            to_refresh = 0;
    }
    if (options->idle_ttl) /* a refresh passes on a last use of which nothing is known */
        to_miss = is_refresh || !is_value ? 0 : least(to_miss, options->idle_ttl);
    if (is_refresh && outcome->status == ONEFLIGHT_ELOAD) /* the old value may expire any time */
        to_miss = 0;

    /* The load may still time out on its way to the cache. */
    oneflight_duration time_left = oneflight_load_time_left(load);
    last.cached = life > 0;
    last.miss_due = now + least(to_miss, time_left);
    last.refresh_due = now + least(to_refresh, time_left);
    of->last = last;
}

static cause cause_of(const key *of, const oneflight_load *load)
{
    const last_load *last = &of->last;
    if (!last->cached || counter_read(&stress.refusals) > last->refusals ||
        counter_read(&of->private_loads))
        return UNCACHED;
    int64_t due = oneflight_load_is_refresh(load, NULL) ? last->refresh_due : last->miss_due;
    if (oneflight_fake_clock_now(stress.clock) >= due)
        return EXPIRY;
    return changes_to(of, last->tags, false) > last->changes ? WRITE : EVICTION;
}

void budget_load_begins(key *of, const oneflight_load *load)
{
    if (!is_live(load))
        return;
    cause why = cause_of(of, load);
    of->last.cached = false;
    counter_add(&stress.tally.causes[why], 1);
    if (why != EVICTION)
        return;
    CHECK(plan_may_evict(&stress.plan), "key %u was %s before its last outcome was due",
          key_index(of), oneflight_load_is_refresh(load, NULL) ? "refreshed" : "loaded again");
    counter_add(&of->early_loads, 1);
}

const char *budget_audit(const oneflight_stats *stats)
{
    if (counter_read(&stress.tally.causes[EVICTION]) > stats->evictions)
        return "more loads came early than values were evicted";
    for (unsigned i = 0; stress.plan.options.on_remove && i < stress.plan.keys; i++) {
        if (counter_read(&stress.keys[i].early_loads) > counter_read(&stress.keys[i].evictions))
            return "a key was loaded early more often than it was evicted";
    }
    return NULL;
}
