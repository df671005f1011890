/*
 * Judges the outcome of one get or peek.
 *
 * Racing writes may land in either order, so a value counts as too old only if a write began after
 * the value was born, and returned before the get began. A loaded value is born when its loader
 * starts, and a set one when its set returns.
 */
#include "stress.h"

#include <stdlib.h>

expectation expect(key *of)
{
    expectation expected = {.key = of, .timeout = ONEFLIGHT_FOREVER, .nested = self.depth > 0};
    uint64_t written = counter_read(&of->writes.floor);
    uint64_t cleared = counter_read(&stress.clears.floor);
    expected.floor = written > cleared ? written : cleared;
    for (unsigned tag = 0; tag < TAGS; tag++)
        expected.tag_floors[tag] = counter_read(&stress.tag_writes[tag].floor);
    expected.closed = counter_read(&stress.close_ended);
    expected.clock = oneflight_fake_clock_now(stress.clock);
    expected.began = stamp();
    return expected;
}

static void check_age(const expectation *expected, const record *outcome, const char *what)
{
    uint64_t born = counter_read(&outcome->born);
    if (born == 0)
        return;
    CHECK(born > expected->floor, "key %u gave %s older than a completed write",
          key_index(expected->key), what);
    for (unsigned tag = 0; tag < TAGS; tag++) {
        CHECK(!(outcome->tags >> tag & 1) || born > expected->tag_floors[tag],
              "key %u gave %s older than a completed invalidate_tag", key_index(expected->key),
              what);
    }
}

static void check_cached(const expectation *expected, const oneflight_result *result, record *value)
{
    const oneflight_options *options = &stress.plan.options;
    int64_t now = oneflight_fake_clock_now(stress.clock);
    CHECK(!options->cache_nothing && value->ttl > 0, "a value was cached against its TTL");
    CHECK(result->expires_at - now <= value->ttl, "a value expires later than its TTL allows");
    counter_raise(&value->stored, 1);

    if (result->source == ONEFLIGHT_SOURCE_STALE) {
        CHECK(result->expires_at <= now, "a value was called stale before its expiry");
        CHECK(expected->clock - options->stale_while_revalidate < result->expires_at ||
                  expected->clock - options->stale_if_error < result->expires_at,
              "a stale value was served outside its window");
        return;
    }
    CHECK(expected->clock < result->expires_at, "an expired value was a hit");
    uint64_t removed_at = counter_read(&value->removed_at);
    CHECK(!removed_at || removed_at > expected->began, "a value was a hit after its removal");
}

static void check_value(const expectation *expected, const oneflight_result *result)
{
    record *value = value_check(expected->key, result->data, result->size);
    check_age(expected, value, "a value");
    if (expected->witness)
        tags_attest(expected->witness, value->tags);
    if (expected->is_peek || result->source == ONEFLIGHT_SOURCE_HIT ||
        result->source == ONEFLIGHT_SOURCE_STALE)
        check_cached(expected, result, value);
}

/* The loaders put the number of a record in both the code and the message. */
static void check_failure(const expectation *expected, const oneflight_result *result)
{
    const record *failure = record_numbered(result->error_code);
    CHECK(failure->key == expected->key, "key %u has an error of key %u", key_index(expected->key),
          key_index(failure->key));
    bool no_memory_for_it = stress.plan.faults && !*result->error_message;
    CHECK(no_memory_for_it || strtol(result->error_message, NULL, 10) == result->error_code,
          "an error's message does not belong to its code");
    check_age(expected, failure, "an error");
}

static bool has_cause(const expectation *expected, const oneflight_result *result)
{
    const plan *chosen = &stress.plan;
    const oneflight_options *options = &chosen->options;
    bool hit = result->source == ONEFLIGHT_SOURCE_HIT;
    switch (result->status) {
    case ONEFLIGHT_OK:
        return true;
    case ONEFLIGHT_NOT_FOUND:
        return expected->is_peek || ((!hit || options->not_found_ttl) &&
                                     counter_read(&expected->key->missing_at) > expected->floor);
    case ONEFLIGHT_ELOAD:
        return !chosen->calm && (!hit || options->error_ttl);
    case ONEFLIGHT_ETIMEDOUT:
        return oneflight_fake_clock_now(stress.clock) - expected->clock >= expected->timeout;
    case ONEFLIGHT_ECANCELED:
        return expected->fired && counter_read(expected->fired);
    case ONEFLIGHT_ELOADTIMEOUT:
        return options->load_timeout != ONEFLIGHT_FOREVER && (!hit || options->error_ttl);
    case ONEFLIGHT_EDEADLK:
        return expected->nested;
    case ONEFLIGHT_EBUSY:
        return options->max_queued_loads || options->max_waiters;
    case ONEFLIGHT_ECLOSED:
        return counter_read(&stress.close_begun);
    case ONEFLIGHT_ENOMEM:
        return chosen->faults;
    default:
        return false;
    }
}

void outcome_check(const expectation *expected, const oneflight_result *result)
{
    CHECK((unsigned)result->source < SOURCES && result->error_message, "a result is not filled in");
    CHECK(has_cause(expected, result), "key %u gave \"%s\" (source %d) with no cause for it",
          key_index(expected->key), oneflight_strerror(result->status), (int)result->source);
    CHECK(!expected->closed || result->status == ONEFLIGHT_ECLOSED, "a closed cache gave \"%s\"",
          oneflight_strerror(result->status));
    if (result->status == ONEFLIGHT_OK)
        check_value(expected, result);
    if (result->error_code)
        check_failure(expected, result);
    if (!expected->is_peek) {
        counter_add(&stress.tally.statuses[status_index(result->status)], 1);
        counter_add(&stress.tally.sources[result->source], 1);
    }
}
