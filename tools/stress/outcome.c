/*
 * Judges the outcome of one read.
 *
 * Racing writes may land in either order, so a value counts as too old only if a write began after
 * the value was born, and returned before the get began. A loaded value is born when its loader
 * starts, and a set one when its set returns.
 */
#include "stress.h"

#include <stdlib.h>

static floors read_floors(const key *of, bool soft)
{
    const calls *whole[] = {&of->writes, &stress.clears,
                            &stress.group_writes[key_index(of) % GROUPS]};
    floors read = {.key = 0};
    for (size_t i = 0; i < sizeof whole / sizeof *whole; i++) {
        uint64_t floor = counter_read(soft ? &whole[i]->soft_floor : &whole[i]->floor);
        read.key = floor > read.key ? floor : read.key;
    }
    for (unsigned tag = 0; tag < TAGS; tag++) {
        const calls *writes = &stress.tag_writes[tag];
        read.tags[tag] = counter_read(soft ? &writes->soft_floor : &writes->floor);
    }
    return read;
}

expectation expect(key *of, read_kind kind)
{
    expectation expected = {
        .key = of, .kind = kind, .timeout = ONEFLIGHT_FOREVER, .nested = self.depth > 0};
    if (kind != PEEK)
        use_begin(of);
    expected.hard = read_floors(of, false);
    expected.soft = read_floors(of, true);
    expected.uses_ended = counter_read(&of->uses.ended);
    expected.used_until = (int64_t)counter_read(&of->used_until);
    expected.closed = counter_read(&stress.close_ended);
    expected.clock = oneflight_fake_clock_now(stress.clock);
    expected.began = stamp();
    return expected;
}

void age_check(const floors *since, const record *outcome, const char *what)
{
    uint64_t born = counter_read(&outcome->born);
    if (born == 0)
        return;
    CHECK(born > since->key, "key %u gave %s older than a completed write", key_index(outcome->key),
          what);
    for (unsigned tag = 0; tag < TAGS; tag++) {
        CHECK(!(record_tags(outcome) >> tag & 1) || born > since->tags[tag],
              "key %u gave %s older than a completed write to its tag", key_index(outcome->key),
              what);
    }
}

/* A value that was set, and that nothing has used between some known time and this peek. */
static void check_not_idle(const expectation *expected, const record *value)
{
    oneflight_duration idle = stress.plan.options.idle_ttl;
    if (idle && value->was_set && counter_read(&expected->key->uses.begun) == expected->uses_ended)
        CHECK(expected->clock - expected->used_until < idle + idle / 16, "an idle value was found");
}

static void check_cached(const expectation *expected, const oneflight_result *result, record *value)
{
    const oneflight_options *options = &stress.plan.options;
    int64_t now = oneflight_fake_clock_now(stress.clock);
    int64_t ttl = (int64_t)counter_read(&value->ttl);
    bool kept = counter_read(&value->keeps);
    CHECK(!options->cache_nothing && ttl > 0, "a value was cached against its TTL");
    CHECK(result->expires_at - now <= ttl ||
              result->expires_at - now <= (int64_t)counter_read(&expected->key->longest_touch),
          "a value expires later than its TTL allows");
    CHECK(kept || result->expires_at <= value->deadline, "a value expires after its deadline");
    counter_raise(&value->stored, 1);

    if (result->source == ONEFLIGHT_SOURCE_STALE) {
        uint64_t born = counter_read(&value->born);
        oneflight_duration overdue = expected->clock - result->expires_at;
        /* While this get waited, a load may have kept the value. Or a set stored it, and a refresh
         * then revived this get's load, whose failure it now covers. */
        bool set_meanwhile = options->stale_if_error && plan_may_refresh(&stress.plan) &&
                             (!born || born > expected->began);
        CHECK(kept || set_meanwhile || result->expires_at <= now,
              "a value was called stale before its expiry");
        CHECK(overdue < options->stale_while_revalidate || overdue < options->stale_if_error,
              "a stale value was served outside its window");
        CHECK(kept || (overdue < value->stale_limit && value->stale_limit > 0),
              "a stale value was served past its own limit");
        return;
    }
    CHECK(expected->clock < result->expires_at, "an expired value was a hit");
    if (!kept)
        check_not_idle(expected, value);
}

static void check_owner(const expectation *expected, const record *outcome)
{
    CHECK(!outcome->owner || outcome->owner == expected->began,
          "a private outcome of key %u reached another get", key_index(outcome->key));
}

static void check_value(const expectation *expected, const oneflight_result *result)
{
    record *value = value_check(expected->key, result->data, result->size);
    bool stale = result->source == ONEFLIGHT_SOURCE_STALE;
    uint64_t removed_at = counter_read(&value->removed_at);
    CHECK(!removed_at || removed_at > expected->began,
          "a get received a value that the listener had heard of before it began");
    check_owner(expected, value);
    age_check(&expected->hard, value, "a value");
    if (!stale)
        age_check(&expected->soft, value, "as fresh a value");
    CHECK(expected->kind == GET || result->source == ONEFLIGHT_SOURCE_HIT,
          "a read that does not load gave a value that is no hit");
    if (stale || result->source == ONEFLIGHT_SOURCE_HIT)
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
    check_owner(expected, failure);
    age_check(&expected->soft, failure, "an error");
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
        return expected->kind != GET ||
               ((!hit || options->not_found_ttl) &&
                counter_read(&expected->key->missing_at) > expected->soft.key);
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
        if (result->source == ONEFLIGHT_SOURCE_NONE)
            return options->max_queued_loads || options->max_waiters;
        /* Its load was shed, or found the queue full behind the interceptor. */
        return !hit && (options->load_timeout != ONEFLIGHT_FOREVER ||
                        (options->origin && options->interceptor && options->max_queued_loads));
    case ONEFLIGHT_EUNAVAILABLE:
        return options->origin && !chosen->calm && !hit && !result->error_code;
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
    if (expected->kind == PEEK)
        return;
    use_end(expected->key);
    if (expected->kind == GET || result->status == ONEFLIGHT_OK) {
        counter_add(&stress.tally.statuses[status_index(result->status)], 1);
        counter_add(&stress.tally.sources[result->source], 1);
    } else if (result->status == ONEFLIGHT_NOT_FOUND) {
        counter_add(&stress.tally.not_present, 1);
    }
}

record *look(key *of, oneflight_result *result)
{
    expectation expected = expect(of, PEEK);
    oneflight_peek(stress.cache, of->bytes, of->size, result);
    outcome_check(&expected, result);
    return result->status == ONEFLIGHT_OK ? value_check(of, result->data, result->size) : NULL;
}
