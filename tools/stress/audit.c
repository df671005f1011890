/* The checks that need a cache at rest. A loader thread may still be tidying up after the last
 * load, so the round repeats an audit until it passes or the watchdog loses patience. */
#include "stress.h"

#include <string.h>

static uint64_t gets_with(oneflight_status status)
{
    return counter_read(&stress.tally.statuses[status_index(status)]);
}

static uint64_t gets_from(oneflight_source source)
{
    return counter_read(&stress.tally.sources[source]);
}

static oneflight_stats read_stats(void)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(stress.cache, &stats);
    return stats;
}

static void count_load(const oneflight_load_info *load, void *count)
{
    (void)load;
    ++*(size_t *)count;
}

uint64_t restarts_at_most(const oneflight_stats *stats)
{
    return stress.plan.jobs || stress.plan.options.refresh_ahead > 0 ? stats->joins : 0;
}

static uint64_t most_loads(const oneflight_stats *stats)
{
    return stats->leads + stats->refreshes + restarts_at_most(stats);
}

static const char *audit_loads(const oneflight_stats *stats)
{
    size_t listed = 0;
    oneflight_list_loads(stress.cache, count_load, &listed);
    if (stats->unfinished || listed || oneflight_in_flight_count(stress.cache))
        return "a load never finished";
    if (counter_read(&stress.tally.loads) > most_loads(stats))
        return "more loads ran than the stats have leads and refreshes";
    for (unsigned i = 0; stress.plan.calm && i < stress.plan.keys; i++) {
        uint64_t queries = 0;
        for (unsigned replica = 0; replica < REPLICAS; replica++) {
            queries += oneflight_fake_db_queries_for(stress.replicas[replica], stress.keys[i].bytes,
                                                     stress.keys[i].size);
        }
        CHECK(queries <= 1, "key %u was queried again although its value had not left", i);
    }
    return NULL;
}

/* Nobody saw the outcome of an abandoned get, so each may or may not be in a figure. */
static bool agrees(uint64_t figure, uint64_t seen)
{
    return figure >= seen && figure - seen <= counter_read(&stress.tally.abandoned);
}

static const char *audit_counts(const oneflight_stats *stats)
{
    uint64_t hits = gets_from(ONEFLIGHT_SOURCE_HIT);
    uint64_t joins = gets_from(ONEFLIGHT_SOURCE_JOINED);
    uint64_t leads = gets_from(ONEFLIGHT_SOURCE_LED);
    uint64_t stale = gets_from(ONEFLIGHT_SOURCE_STALE);
    uint64_t counted = stats->hits + stats->joins + stats->leads;
    uint64_t seen = hits + joins + leads + stale;
    uint64_t refused = gets_from(ONEFLIGHT_SOURCE_NONE);
    if (counted > seen && restarts_at_most(stats))
        seen += counted - seen < refused ? counted - seen : refused;
    if (stats->hits + restarts_at_most(stats) < hits || stats->joins < joins ||
        stats->leads + restarts_at_most(stats) < leads || !agrees(counted, seen))
        return "hits, joins and leads in the stats do not add up to the gets";
    if (!agrees(stats->stale_hits, stale))
        return "stale_hits in the stats is not the number of STALE results";
    if (!agrees(stats->rejected, gets_with(ONEFLIGHT_EBUSY)))
        return "rejected in the stats is not the number of EBUSY results";
    uint64_t timeouts = gets_with(ONEFLIGHT_ETIMEDOUT);
    if (stats->caller_timeouts < timeouts ||
        stats->caller_timeouts > timeouts + (stress.plan.options.stale_if_error ? stale : 0))
        return "caller_timeouts in the stats is not the number of gets that ran out of time";
    if (!agrees(stats->caller_cancels, gets_with(ONEFLIGHT_ECANCELED)))
        return "caller_cancels in the stats is not the number of ECANCELED results";
    if (stats->not_present != counter_read(&stress.tally.not_present))
        return "not_present in the stats is not what oneflight_get_if_present gave";
    uint64_t failures = 0;
    for (int status = ONEFLIGHT_EUNAVAILABLE; status < ONEFLIGHT_OK; status++)
        failures += gets_with((oneflight_status)status);
    if (!agrees(stats->failed_gets, failures))
        return "failed_gets in the stats is not the number of negative statuses";
    if (stats->not_found + stats->load_errors + stats->load_timeouts > most_loads(stats))
        return "more loads failed in the stats than were started";
    return NULL;
}

static uint64_t cost_of(const record *value)
{
    uint64_t cost = (uint64_t)value->key->size + value->weight + ONEFLIGHT_ENTRY_OVERHEAD;
    for (unsigned tag = 0; tag < TAGS; tag++) {
        if (record_tags(value) >> tag & 1)
            cost += strlen(tag_names[tag]) + ONEFLIGHT_TAG_OVERHEAD;
    }
    return cost;
}

static const char *audit_contents(const oneflight_stats *stats)
{
    uint64_t entries = 0;
    uint64_t bytes = 0;
    for (unsigned i = 0; i < stress.plan.keys; i++) {
        oneflight_result result;
        const record *value = look(&stress.keys[i], &result);
        if (value) {
            entries++;
            bytes += cost_of(value);
        }
        oneflight_release(&result);
    }
    if (entries > stats->entries || bytes > stats->bytes || stats->entries > stress.plan.keys)
        return "entries or bytes in the stats do not match what the cache holds";
    uint64_t max_entries = counter_read(&stress.resized_entries);
    uint64_t max_bytes = counter_read(&stress.resized_bytes);
    if ((max_entries && stats->entries > max_entries) || (max_bytes && stats->bytes > max_bytes))
        return "the cache is over its limit";
    return NULL;
}

const char *audit_at_rest(void)
{
    oneflight_stats stats = read_stats();
    const char *complaint = audit_loads(&stats);
    if (!complaint)
        complaint = origin_audit();
    if (!complaint)
        complaint = audit_counts(&stats);
    return complaint ? complaint : audit_contents(&stats);
}

static const char *audit_removals(const oneflight_stats *stats)
{
    const oneflight_options *options = &stress.plan.options;
    for (uint64_t i = 0; i < counter_read(&stress.record_count); i++) {
        if (counter_read(&stress.records[i].stored) && !counter_read(&stress.records[i].removals))
            return "a stored value left without a word to the listener";
    }
    /* Remembered failures and the marks of private loads are in the stats, but are no values. */
    if (options->not_found_ttl || options->error_ttl || stress.plan.privacy)
        return NULL;
    if (stats->evictions != counter_read(&stress.tally.removals[ONEFLIGHT_REMOVAL_EVICTED]) ||
        stats->expirations != counter_read(&stress.tally.removals[ONEFLIGHT_REMOVAL_EXPIRED]))
        return "evictions or expirations in the stats are not what the listener heard";
    return NULL;
}

const char *audit_cleared(void)
{
    oneflight_stats stats = read_stats();
    if (stats.entries || stats.bytes)
        return "a cleared cache still has entries or bytes";
    if (counter_read(&stress.objects))
        return "maintenance did not destroy an object that was removed and released";
    const char *complaint = stress.plan.options.on_remove ? audit_removals(&stats) : NULL;
    return complaint ? complaint : budget_audit(&stats);
}

void audit_freed(void)
{
    CHECK(!counter_read(&stress.running_loads), "oneflight_free returned while a load was running");
    const char *complaint = origin_audit();
    CHECK(!complaint, "%s after oneflight_free", complaint);
    CHECK(!counter_read(&stress.objects), "an object was never destroyed");
    CHECK(!counter_read(&stress.inputs), "an input was never released");
    CHECK(!counter_read(&stress.loader_threads), "a loader thread never ran on_thread_stop");
    CHECK(!counter_read(&stress.blocks), "memory was left after oneflight_free");
}
