/* The tiers' stats in Prometheus text format, behind those of their caches. */
#include "redis/failure.h"

#include <inttypes.h>

static const struct family {
    const char *name;
    size_t offset;
    const char *help;
} families[] = {
#define COUNTER(field) #field "_total", offsetof(oneflight_redis_stats, field)
#define GAUGE(field) #field, offsetof(oneflight_redis_stats, field)
    {GAUGE(connected), "Whether the invalidations of every partition are heard."},
    {GAUGE(invalidations_pending), "Invalidations that Redis has yet to confirm."},
    {COUNTER(disconnects), "Connections to Redis that were lost."},
    {COUNTER(shared_hits), "Loads answered by another load's outcome."},
    {COUNTER(waits), "Loads that found the lease taken."},
    {COUNTER(leases), "Loads that got the lease."},
    {COUNTER(lost_leases), "Leases that ended without a published outcome."},
    {COUNTER(fallbacks), "Loads that ran their loader without a lease."},
    {COUNTER(oversized), "Values too large to share."},
    {COUNTER(bad_records), "Foreign or damaged records."},
    {COUNTER(invalidations_sent), "Invalidations confirmed within their call."},
    {COUNTER(invalidations_failed), "Invalidations not confirmed within their call."},
    {COUNTER(invalidations_received), "Invalidations from other tiers."},
    {COUNTER(invalidations_repeated), "Invalidations sent again because a server had lost them."},
    {COUNTER(fallback_clears), "Clears sent in place of too many invalidations."},
    {COUNTER(partition_conflicts), "Connections refused because the fleet has other partitions."},
#undef COUNTER
#undef GAUGE
};

static void print_label(FILE *out, const char *name)
{
    for (; *name; name++) {
        if (strchr("\\\"\n", *name))
            fputc('\\', out);
        fputc(*name == '\n' ? 'n' : *name, out);
    }
}

static void print_families(FILE *out, const oneflight_named_redis *tiers,
                           const oneflight_redis_stats *stats, size_t count)
{
    for (const struct family *family = families; family < families + OFR_COUNT(families);
         family++) {
        const char *name = family->name;
        fprintf(out, "# HELP oneflight_redis_%s %s\n# TYPE oneflight_redis_%s %s\n", name,
                family->help, name, strstr(name, "_total") ? "counter" : "gauge");
        for (size_t i = 0; i < count; i++) {
            uint64_t value;
            memcpy(&value, (const char *)&stats[i] + family->offset, sizeof value);
            fprintf(out, "oneflight_redis_%s{cache=\"", name);
            print_label(out, tiers[i].name);
            fprintf(out, "\"} %" PRIu64 "\n", value);
        }
    }
}

/* Returns text from malloc, or NULL. */
static char *format_tiers(const oneflight_named_redis *tiers, size_t count, size_t *length)
{
    char *text = NULL;
    oneflight_redis_stats *stats = calloc(count, sizeof *stats);
    FILE *out = stats ? open_memstream(&text, length) : NULL;
    if (out) {
        for (size_t i = 0; i < count; i++) {
            stats[i].struct_size = sizeof *stats;
            oneflight_redis_get_stats(tiers[i].tier, &stats[i]);
        }
        print_families(out, tiers, stats, count);
        bool failed = ferror(out);
        if (fclose(out) != 0 || failed) {
            free(text);
            text = NULL;
        }
    }
    free(stats);
    return text;
}

/* The core checks the names. */
static oneflight_status format_caches(const oneflight_named_redis *tiers, size_t count,
                                      const oneflight_named_cache *caches, size_t cache_count,
                                      char *buffer, size_t *size)
{
    oneflight_named_cache *all = calloc(count + cache_count, sizeof *all);
    if (!all) {
        *size = 0;
        return ONEFLIGHT_ENOMEM;
    }
    for (size_t i = 0; i < count; i++)
        all[i] = (oneflight_named_cache){oneflight_redis_cache(tiers[i].tier), tiers[i].name};
    for (size_t i = 0; i < cache_count; i++)
        all[count + i] = caches[i];
    oneflight_status status = oneflight_format_metrics(all, count + cache_count, buffer, size);
    free(all);
    return status;
}

oneflight_status oneflight_redis_format_metrics(const oneflight_named_redis *tiers, size_t count,
                                                const oneflight_named_cache *caches,
                                                size_t cache_count, char *buffer, size_t *size)
{
    static const char misuse[] = "metrics need a size, a buffer unless that is 0, and at least one "
                                 "tier; and each tier and cache a name of its own, in UTF-8";
    if (!size)
        return ofr_fail(ONEFLIGHT_EINVAL, misuse);
    size_t capacity = *size, first = capacity, second;
    *size = 0;
    if (!tiers || !count || (!caches && cache_count))
        return ofr_fail(ONEFLIGHT_EINVAL, misuse);
    oneflight_status status = format_caches(tiers, count, caches, cache_count, buffer, &first);
    if (status != ONEFLIGHT_OK && first == 0)
        return ofr_fail(status, misuse);
    first -= status != ONEFLIGHT_OK; /* from the capacity that it needed to its length */

    char *text = format_tiers(tiers, count, &second);
    if (!text)
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    bool fits = first + second < capacity;
    if (fits)
        memcpy(buffer + first, text, second + 1);
    free(text);
    *size = first + second + !fits;
    return fits ? ONEFLIGHT_OK : ofr_fail(ONEFLIGHT_EINVAL, "the buffer is too small");
}
