/* Computes when a value is refreshed, expires and dies. */
#include "store/lifetime.h"

/* Refreshing ahead by more would cost over ten times the loads of plain expiry. */
#define MOST_REFRESH_AHEAD 0.9

/* The first pause is about an eighth of the time in which a refresh is of use, up to about a
 * second. */
#define FIRST_PAUSE_SHARE 8
#define LONGEST_FIRST_PAUSE ONEFLIGHT_SECOND
#define LONGEST_PAUSE ONEFLIGHT_MINUTE

enum { IDLE_SLACK_SHARE = 16 };

unsigned of_value_fields(const oneflight_options *options)
{
    bool refreshes = options->refresh_ahead > 0 || options->stale_while_revalidate > 0;
    return (refreshes ? OF_REFRESH_AT : 0U) | (options->error_ttl ? OF_FAILURE : 0U) |
           (options->idle_ttl ? OF_IDLE_AT : 0U);
}

/* Never more than the whole, whatever the rounding. */
static oneflight_duration share_of(oneflight_duration whole, double share)
{
    double part = (double)whole * share;
    return part < (double)whole ? (oneflight_duration)part : whole;
}

/* In [0, 1). Hashing the key with the time needs no generator state that threads would share. */
static double random_share(uint64_t hash, int64_t now)
{
    return (double)(of_hash(hash, &now, sizeof now) >> 11) * 0x1p-53;
}

/* The share of a TTL by which refreshing is ahead, for a value that must be served for a while. */
static double bounded_share(const struct of_store *store)
{
    double share = store->options.refresh_ahead;
    return share < MOST_REFRESH_AHEAD ? share : MOST_REFRESH_AHEAD;
}

static oneflight_duration share_of_ttl(oneflight_duration ttl, double share)
{
    return ttl == ONEFLIGHT_FOREVER ? 0 : share_of(ttl, share);
}

/* How long before its expiry a value is refreshed, if it has to be served for a quarter of the life
 * that it has `left` first, or for what refresh_ahead leaves of that if this is less. */
static oneflight_duration bounded_lead(const struct of_store *store, oneflight_duration ttl,
                                       oneflight_duration left)
{
    oneflight_duration lead = share_of_ttl(ttl, bounded_share(store));
    return lead > left - left / 4 ? share_of(left, bounded_share(store)) : lead;
}

/* For a value from a miss or a set. The lead is a share of the whole TTL, so the copies of one
 * value in a fleet are refreshed together however much life each has, and at once if that is
 * little. */
static oneflight_duration first_lead(struct of_store *store, oneflight_duration ttl,
                                     oneflight_duration left)
{
    if (atomic_load_explicit(&store->refreshes_shorten, memory_order_relaxed))
        return bounded_lead(store, ttl, left);
    return of_earlier(share_of_ttl(ttl, store->options.refresh_ahead), left);
}

/* For a value from a refresh. Where each refresh ends at nearly the same time as the one before, as
 * with a credential, the lead shrinks with what was gained, and so the last value is left to
 * expire. */
static oneflight_duration next_lead(struct of_store *store, struct of_entry *entry,
                                    oneflight_duration ttl, const struct of_life *life)
{
    /* Jitter is no sign that the origin has stopped prolonging the value. */
    int64_t unjittered =
        of_earlier(of_time_add(life->now, life->ttl), of_entry_time(entry, OF_EXPIRE_BY));
    /* An origin whose TTLs alternate can answer an early refresh with a much shorter life. Such a
     * refresh throws a long life away, so from now on no value is refreshed at once. */
    if (of_time_until(unjittered, life->now) < of_time_until(life->prolongs, life->now) / 2 &&
        !atomic_load_explicit(&store->refreshes_shorten, memory_order_relaxed))
        atomic_store_explicit(&store->refreshes_shorten, true, memory_order_relaxed);

    oneflight_duration lead = bounded_lead(store, ttl, of_time_until(of_expiry(entry), life->now));
    oneflight_duration gained = of_time_until(unjittered, life->prolongs);
    int most_times_gained = bounded_share(store) > 0.75 ? 10 : 4;
    return gained < lead / most_times_gained ? gained * most_times_gained : lead;
}

static void plan_refresh(struct of_store *store, struct of_entry *entry, oneflight_duration lead)
{
    int64_t expires_at = of_expiry(entry);
    *of_entry_backoff(entry) = 0;
    if (expires_at == ONEFLIGHT_FOREVER) {
        of_entry_set_time(entry, OF_REFRESH_AT, ONEFLIGHT_FOREVER);
        return;
    }
    int64_t longest = atomic_load_explicit(&store->longest_refresh_ahead, memory_order_relaxed);
    while (longest < lead &&
           !atomic_compare_exchange_weak(&store->longest_refresh_ahead, &longest, lead)) {
    }
    of_entry_set_time(entry, OF_REFRESH_AT, of_time_add(expires_at, -lead));
}

OF_NOINLINE OF_FLATTEN static void plan_first_refresh(struct of_store *store,
                                                      struct of_entry *entry,
                                                      oneflight_duration ttl, struct of_life life)
{
    plan_refresh(store, entry,
                 life.prolongs == INT64_MIN
                     ? first_lead(store, ttl, of_time_until(of_expiry(entry), life.now))
                     : next_lead(store, entry, ttl, &life));
}

/* Sets the expiry, and returns the TTL that jitter has left. */
OF_INLINE oneflight_duration set_expiry(struct of_store *store, struct of_entry *entry,
                                        uint64_t hash, oneflight_duration ttl, int64_t now)
{
    if (store->options.ttl_jitter > 0 && ttl != ONEFLIGHT_FOREVER)
        ttl = of_later(1, ttl - share_of(ttl, store->options.ttl_jitter * random_share(hash, now)));
    of_atomic_store(&entry->expires_at,
                    of_earlier(of_time_add(now, ttl), of_entry_time(entry, OF_EXPIRE_BY)), relaxed);
    return ttl;
}

OF_HOT void of_life_begin(struct of_store *store, struct of_entry *entry, uint64_t hash,
                          const struct of_life *life)
{
    oneflight_duration ttl = set_expiry(store, entry, hash, life->ttl, life->now);
    if (entry->flags & OF_REFRESH_AT)
        plan_first_refresh(store, entry, ttl, *life);
}

void of_life_restart(struct of_store *store, struct of_entry *entry, uint64_t hash,
                     oneflight_duration ttl, int64_t now)
{
    int64_t was_to_expire = of_expiry(entry);
    ttl = set_expiry(store, entry, hash, ttl, now);
    /* If the expiry is stuck at the value's limit, the plan for its refresh still stands. */
    if (!(entry->flags & OF_REFRESH_AT) || of_expiry(entry) == was_to_expire)
        return;
    oneflight_duration lead = bounded_lead(store, ttl, of_time_until(of_expiry(entry), now));
    int64_t pause_ends = of_entry_time(entry, OF_REFRESH_AT);
    if (!*of_entry_backoff(entry) || pause_ends == ONEFLIGHT_FOREVER ||
        pause_ends <= of_time_add(of_expiry(entry), -lead))
        plan_refresh(store, entry, lead);
}

void of_life_inherit(struct of_entry *entry, struct of_entry *old)
{
    int64_t refresh_at = of_entry_time(old, OF_REFRESH_AT);
    of_atomic_store(&entry->expires_at, of_expiry(old), relaxed);
    /* FOREVER means that a refresh is under way, which the write beats. If the next hit began
     * another, a counter that is written often would cause a load for each write. */
    bool refreshing = refresh_at == ONEFLIGHT_FOREVER;
    of_entry_set_time(entry, OF_REFRESH_AT, refreshing ? of_expiry(old) : refresh_at);
    *of_entry_backoff(entry) = refreshing ? 0 : *of_entry_backoff(old);
}

void of_life_cut_short(struct of_entry *entry, int64_t now)
{
    int64_t expires_at = of_earlier(of_expiry(entry), now);
    of_entry_set_time(entry, OF_REFRESH_AT, expires_at);
    of_atomic_store(&entry->expires_at, expires_at, relaxed);
    *of_entry_backoff(entry) = 0;
}

/* The entry keeps 1 plus the logarithm of its latest pause, or 0 before the first. */
void of_back_off(const struct of_store *store, struct of_entry *entry, int64_t now)
{
    if (!(entry->flags & OF_REFRESH_AT))
        return;
    uint8_t *doublings = of_entry_backoff(entry);
    if (!*doublings) {
        int64_t useless_from = of_window_end(entry, store->options.stale_while_revalidate);
        oneflight_duration useful = of_time_until(useless_from, of_earlier(now, of_expiry(entry)));
        oneflight_duration first = of_earlier(useful / FIRST_PAUSE_SHARE, LONGEST_FIRST_PAUSE);
        *doublings = (uint8_t)(64 - __builtin_clzll((uint64_t)first | 1));
    } else if (INT64_C(1) << (*doublings - 1) < LONGEST_PAUSE) {
        ++*doublings;
    }
    oneflight_duration pause = of_earlier(INT64_C(1) << (*doublings - 1), LONGEST_PAUSE);
    of_entry_set_time(entry, OF_REFRESH_AT,
                      of_time_add(now, of_later(pause, store->options.error_ttl)));
}

bool of_backing_off(struct of_entry *entry, int64_t now)
{
    return *of_entry_backoff(entry) && now < of_entry_time(entry, OF_REFRESH_AT);
}

/* ---- Idle expiry ---- */

#define GONE INT64_MIN

static int64_t idle_deadline(const struct of_store *store, int64_t now)
{
    oneflight_duration idle_ttl = store->options.idle_ttl;
    return of_time_add(of_time_add(now, idle_ttl), idle_ttl / IDLE_SLACK_SHARE);
}

bool of_idle_check(struct of_entry *entry, int64_t now)
{
    _Atomic int64_t *field = &of_field(entry, OF_IDLE_AT)->time;
    int64_t idle_at = of_atomic_load(field, relaxed);
    while (now >= idle_at)
        if (idle_at == GONE || of_atomic_compare_exchange(field, &idle_at, GONE))
            return true;
    return false;
}

bool of_idle_postpone(const struct of_store *store, struct of_entry *entry, int64_t now)
{
    _Atomic int64_t *field = &of_field(entry, OF_IDLE_AT)->time;
    int64_t needed = of_time_add(now, store->options.idle_ttl);
    for (;;) {
        int64_t idle_at = of_atomic_load(field, relaxed);
        if (idle_at >= needed)
            return true;
        if (now >= idle_at ? of_idle_check(entry, now)
                           : of_atomic_compare_exchange(field, &idle_at, idle_deadline(store, now)))
            return now < idle_at;
    }
}

void of_idle_begin(const struct of_store *store, struct of_entry *entry, int64_t now)
{
    if (entry->flags & OF_IDLE_AT)
        of_entry_set_time(entry, OF_IDLE_AT, idle_deadline(store, now));
}

void of_idle_inherit(struct of_entry *entry, struct of_entry *old)
{
    if (!(entry->flags & old->flags & OF_IDLE_AT))
        return;
    int64_t idle_at = of_atomic_exchange(&of_field(old, OF_IDLE_AT)->time, GONE, relaxed);
    of_entry_set_time(entry, OF_IDLE_AT, of_later(idle_at, of_entry_time(entry, OF_IDLE_AT)));
}

/* ---- Carrying a life over to another cache ---- */

struct of_life_so_far of_life_so_far(struct of_store *store, struct of_entry *entry, int64_t now)
{
    struct of_life_so_far life = {.expires_at = of_expiry(entry),
                                  .used_at = ONEFLIGHT_FOREVER,
                                  .refresh_at = of_refresh_due(store, entry)};
    int64_t idle_at = of_entry_time(entry, OF_IDLE_AT);
    if (idle_at != ONEFLIGHT_FOREVER)
        life.used_at = of_time_add(idle_at, -idle_deadline(store, 0));
    if (!(entry->flags & OF_REFRESH_AT) || life.expires_at == ONEFLIGHT_FOREVER)
        return life;
    /* A hit has claimed the refresh. The other cache will not get its outcome, so it is still due.
     */
    if (life.refresh_at == ONEFLIGHT_FOREVER)
        life.refresh_at = now;
    /* A pause that ends before the refresh is due would seem to last until then, so it is dropped.
     */
    if (of_entry_time(entry, OF_REFRESH_AT) >= life.refresh_at)
        life.backoff = *of_entry_backoff(entry);
    return life;
}

void of_life_continue(struct of_store *store, struct of_entry *entry, uint64_t hash,
                      const struct of_life_so_far *life, oneflight_duration max_ttl, int64_t now)
{
    of_idle_begin(store, entry, of_earlier(life->used_at, now));
    int64_t expires_at = of_earlier(life->expires_at, of_entry_time(entry, OF_EXPIRE_BY));
    oneflight_duration left = of_time_until(expires_at, now);
    /* The lives that max_ttl cuts short get jitter, or they would all end together. */
    bool cut_short = left > max_ttl;
    if (cut_short)
        of_life_begin(store, entry, hash, &(struct of_life){now, max_ttl, INT64_MIN});
    else
        of_atomic_store(&entry->expires_at, expires_at, relaxed);
    if (!(entry->flags & OF_REFRESH_AT) || of_expiry(entry) == ONEFLIGHT_FOREVER ||
        (cut_short && life->refresh_at >= of_entry_time(entry, OF_REFRESH_AT)))
        return;
    if (life->refresh_at == ONEFLIGHT_FOREVER) {
        plan_refresh(store, entry, first_lead(store, left, left));
        return;
    }
    /* The other cache may have refreshed ahead although this one does not. */
    int64_t earliest = store->options.refresh_ahead > 0 ? now : of_expiry(entry);
    int64_t refresh_at = of_later(life->refresh_at, earliest);
    plan_refresh(store, entry, of_time_until(of_expiry(entry), refresh_at));
    of_entry_set_time(entry, OF_REFRESH_AT, refresh_at); /* a pause can end after the expiry */
    *of_entry_backoff(entry) = life->backoff;
}
