#include "store/lifetime.h"

/* The first pause is an eighth of the time in which a refresh is of use, within these bounds. */
#define FIRST_PAUSE_SHARE 8
#define LONGEST_FIRST_PAUSE ONEFLIGHT_SECOND
#define LONGEST_PAUSE ONEFLIGHT_MINUTE

static bool refreshes(const oneflight_options *options)
{
    return options->refresh_ahead > 0 || options->stale_while_revalidate > 0;
}

oneflight_duration of_effective_ttl(const oneflight_options *options, oneflight_duration ttl)
{
    if (ttl < 0 || options->cache_nothing)
        return ONEFLIGHT_NO_CACHE;
    if (ttl > 0)
        return ttl;
    return options->default_ttl > 0 ? options->default_ttl : ONEFLIGHT_FOREVER;
}

struct of_entry *of_value_entry_new(struct of_store *store, const struct of_key *key,
                                    const struct of_value *value, bool tagged)
{
    bool shielded = tagged || store->stale_for > 0 || refreshes(store->options);
    return of_entry_new(&store->allocator, key->data, key->size, value,
                        shielded ? OF_ENTRY_SHIELDED : 0);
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
    return (double)(XXH3_64bits_withSeed(&now, sizeof now, hash) >> 11) * 0x1p-53;
}

void of_lifetime_begin(const struct of_store *store, struct of_entry *entry, uint64_t hash,
                       oneflight_duration ttl, int64_t latest, int64_t now)
{
    const oneflight_options *options = store->options;
    if (ttl < 0) {
        entry->expires_at = now;
        return;
    }
    if (options->ttl_jitter > 0 && ttl != ONEFLIGHT_FOREVER)
        ttl = of_later(1, ttl - share_of(ttl, options->ttl_jitter * random_share(hash, now)));
    entry->expires_at = of_earlier(of_time_add(now, ttl), latest);
    if (!refreshes(options) || entry->expires_at == ONEFLIGHT_FOREVER)
        return;

    oneflight_duration ahead = ttl == ONEFLIGHT_FOREVER ? 0 : share_of(ttl, options->refresh_ahead);
    oneflight_duration useful = of_time_add(ahead, options->stale_while_revalidate);
    struct of_shield *shield = of_entry_shield(entry);
    atomic_init(&shield->refresh_at, of_time_add(entry->expires_at, -ahead));
    shield->backoff = of_later(1, of_earlier(useful / FIRST_PAUSE_SHARE, LONGEST_FIRST_PAUSE));
}

void of_lifetime_back_off_locked(const struct of_store *store, struct of_shard *shard,
                                 struct of_entry *entry, int64_t now)
{
    (void)shard;
    struct of_shield *shield = of_entry_shield(entry);
    if (!shield || !shield->backoff)
        return;
    oneflight_duration pause = of_later(shield->backoff, store->options->error_ttl);
    of_store(&shield->refresh_at, of_time_add(now, pause), relaxed);
    shield->backoff = of_earlier(2 * shield->backoff, LONGEST_PAUSE);
}
