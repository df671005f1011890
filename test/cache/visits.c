/* oneflight_for_each and oneflight_invalidate_matching go through all the keys of a cache. */
#include "support/rig.h"

enum { KEYS = 3000 };

static int visits[KEYS];
static size_t all_visits;
static void (*during_visit)(size_t number);

static bool note_key(const char *key, size_t key_size)
{
    size_t number = number_of(key);
    CHECK_EQ(strlen(key), key_size);
    if (number < KEYS)
        visits[number]++;
    CHECK_RANGE(++all_visits, 1, 100 * KEYS);
    if (during_visit)
        during_visit(number);
    return true;
}

static bool note_entry(const oneflight_entry_info *entry, void *limit)
{
    note_key(entry->key, entry->key_size);
    CHECK_EQ(*(const char *)entry->data, 'v'); /* even if it has just been removed */
    return !limit || all_visits < *(size_t *)limit;
}

static oneflight_status visit_up_to(size_t *limit)
{
    memset(visits, 0, sizeof visits);
    all_visits = 0;
    return oneflight_for_each(cache, note_entry, limit);
}

static void check_each_visited_once(size_t count)
{
    CHECK_OK(visit_up_to(NULL));
    for (size_t i = 0; i < KEYS; i++)
        CHECK_RANGE(visits[i], i < count, 1);
}

TEST(for_each, visits_each_value_once_and_stops_when_told)
{
    open_cache();
    CHECK_OK(visit_up_to(NULL));
    CHECK_EQ(all_visits, 0);
    set_range(0, KEYS, 0);
    oneflight_stats before = stats();
    check_each_visited_once(KEYS);
    for (size_t limit = 1; limit < KEYS; limit *= 10) {
        CHECK_OK(visit_up_to(&limit));
        CHECK_EQ(all_visits, limit);
    }
    oneflight_stats after = stats();
    CHECK(memcmp(&before, &after, sizeof after) == 0);
}

static struct object an_object;

static bool check_fields(const oneflight_entry_info *entry, void *count)
{
    ++*(int *)count;
    CHECK_EQ(entry->key[entry->key_size], '\0');
    if (entry->key_size == 0) {
        CHECK(entry->is_object && entry->data == &an_object && entry->size == 0);
        CHECK(entry->expires_at == FOREVER && entry->tag_count == 0);
        return true;
    }
    CHECK(entry->key_size == 3 && memcmp(entry->key, "a\0b", 3) == 0);
    CHECK(!entry->is_object && entry->size == 5 && entry->expires_at == now() + HOUR);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    CHECK_TEXT(entry->data, "bytes");
    CHECK_EQ(entry->tag_count, 2);
    size_t red = strcmp(entry->tags[0], "red") == 0 ? 0 : 1;
    CHECK_TEXT(entry->tags[red], "red");
    CHECK_TEXT(entry->tags[1 - red], "green");
    return true;
}

TEST(for_each, shows_all_about_a_value_for_the_whole_visit_and_nothing_that_is_no_value)
{
    int count = 0;
    options.stale_if_error = options.not_found_ttl = options.error_ttl = HOUR;
    open_cache();
    set("stale", "v", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    jump(SECOND);
    CHECK_OK(oneflight_set_object(cache, "", 0, &an_object, 10, destroy_object, FOREVER));
    CHECK_OK(oneflight_for_each(cache, check_fields, &count));
    CHECK_EQ(count, 1);
    invalidate("");
    set_with(REQUEST("a\0b", .key_size = 3, .ttl = HOUR, TAGS("red", "green")), "bytes");
    CHECK_OK(oneflight_for_each(cache, check_fields, &count));
    CHECK_EQ(count, 2);
}

static size_t next_new = KEYS;

static void add_more(size_t number)
{
    (void)number;
    set_range(next_new, 3, 0);
    next_new += 3;
}

static void remove_and_store_again(size_t number)
{
    invalidate(numbered(number));
    set(numbered(number), "v again", 0);
}

static void replace_another(size_t number)
{
    set(numbered(number * 7 % KEYS), "v again", 0);
    CHECK_OK(touch(numbered(number * 11 % KEYS), HOUR));
}

static void regroup(size_t number)
{
    if (number % 300 == 0)
        CHECK_OK(oneflight_resize(cache, number % 600 ? KEYS : 1000000, 0));
}

static void remove_the_rest_once(size_t number)
{
    (void)number;
    for (size_t i = KEYS; all_visits == 100 && i < 4 * KEYS; i++)
        invalidate(numbered(i));
    oneflight_maintain(cache);
}

TEST(for_each, misses_and_repeats_no_key_however_the_visitor_changes_the_cache)
{
    void (*const changes[])(size_t) = {remove_and_store_again, replace_another, regroup,
                                       remove_the_rest_once};
    for (size_t i = 0; i < COUNT(changes); i++) {
        open_cache();
        during_visit = changes[i];
        set_range(0, during_visit == remove_the_rest_once ? 4 * KEYS : KEYS, 0);
        check_each_visited_once(KEYS);
    }
}

TEST(for_each, ends_although_each_visit_adds_keys)
{
    open_cache();
    set_range(0, KEYS, 0);
    during_visit = add_more;
    check_each_visited_once(KEYS);
}

static void visit_or_churn(size_t thread)
{
    for (int round = 0; round < 6; round++) {
        meet();
        if (thread == 0) {
            for (int again = 0; again < 3; again++)
                check_each_visited_once(KEYS / 3);
        } else if (round % 2 == 0) {
            set_range(KEYS / 3, 2 * KEYS, 0);
        } else {
            for (size_t i = KEYS / 3; i < KEYS / 3 + 2 * KEYS; i++)
                invalidate(numbered(i));
        }
    }
}

TEST(for_each, misses_and_repeats_no_key_while_another_thread_grows_and_shrinks_the_cache)
{
    open_cache();
    set_range(0, KEYS / 3, 0);
    run_threads(2, visit_or_churn);
}

static uint64_t survivors_of_a_scan(bool visited)
{
    uint64_t survivors = 0;
    options.max_entries = 50;
    open_cache();
    for (size_t i = 0; i < 60; i++) {
        set(numbered(i), "v", 0);
        if (visited && i == 30)
            CHECK_OK(visit_up_to(NULL));
    }
    for (size_t i = 0; i < 60; i++)
        survivors = survivors * 2 + is_cached(numbered(i));
    return survivors;
}

TEST(for_each, has_no_effect_on_eviction)
{
    CHECK_EQ(survivors_of_a_scan(true), survivors_of_a_scan(false));
}

TEST(for_each, without_memory_it_visits_all_or_says_that_it_did_not)
{
    open_cache();
    set_range(0, KEYS, 0);
    heap.refuse = true;
    oneflight_status status = visit_up_to(NULL);
    CHECK_EQ(status, all_visits == KEYS ? ONEFLIGHT_OK : ONEFLIGHT_ENOMEM);
}

/* ---- invalidate_matching ---- */

static bool is_odd(const char *key, size_t key_size, void *context)
{
    CHECK(context == visits);
    return note_key(key, key_size) && number_of(key) % 2;
}

static void invalidate_odd(void)
{
    CHECK_OK(oneflight_invalidate_matching(cache, is_odd, visits));
}

TEST(invalidate_matching, takes_the_keys_that_match_and_no_others)
{
    count_removals();
    open_cache();
    set_range(0, KEYS, 0);
    invalidate_odd();
    for (size_t i = 0; i < KEYS; i++)
        CHECK(visits[i] == 1 && is_cached(numbered(i)) == (i % 2 == 0));
    CHECK(HEARD(INVALIDATED) == KEYS / 2 && heard_in_all() == KEYS / 2);
}

TEST(invalidate_matching, takes_stale_values_and_remembered_outcomes)
{
    options.stale_if_error = options.not_found_ttl = options.error_ttl = HOUR;
    open_cache();
    set_range(0, 2, SECOND);
    for (size_t i = 2; i < 6; i++)
        remember(REQUEST(numbered(i)), i < 4 ? ONEFLIGHT_NOT_FOUND : ONEFLIGHT_ELOAD);
    jump(SECOND);
    invalidate_odd();
    origin.status = ONEFLIGHT_ELOAD;
    CHECK_VALUE(get(numbered(0)), STALE, "v");
    CHECK_STATUS(get(numbered(2)), ONEFLIGHT_NOT_FOUND, HIT);
    CHECK_STATUS(get(numbered(4)), ONEFLIGHT_ELOAD, HIT);
    for (size_t i = 1; i < 6; i += 2)
        CHECK_STATUS(get(numbered(i)), ONEFLIGHT_ELOAD, LED);
}

static struct call calls[40];

static void start_loads(void)
{
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
}

static void finish_loads(size_t number)
{
    (void)number;
    during_visit = NULL;
    for (int i = 0; i < (int)COUNT(calls); i++) {
        finish_load(&origin, i);
        CHECK_EQ(source_of(outcome(&calls[i])), LED);
    }
}

TEST(invalidate_matching, beats_the_running_and_queued_loads_that_match)
{
    options.max_loads = 10;
    start_loads();
    invalidate_odd();
    CHECK_EQ(oneflight_in_flight_count(cache), COUNT(calls) / 2);
    finish_loads(0);
    for (size_t i = 0; i < COUNT(calls); i++)
        CHECK_EQ(is_cached(numbered(i)), i % 2 == 0);
}

TEST(invalidate_matching, a_load_that_finishes_meanwhile_does_not_slip_through)
{
    start_loads();
    during_visit = finish_loads;
    invalidate_odd();
    for (size_t i = 0; i < COUNT(calls); i++)
        CHECK_EQ(is_cached(numbered(i)), i % 2 == 0);
}

TEST(invalidate_matching, the_filter_may_use_the_cache_and_it_still_ends)
{
    open_cache();
    set_range(0, KEYS, 0);
    during_visit = add_more;
    invalidate_odd();
    CHECK_EQ(cached_in_range(0, KEYS), KEYS / 2);
}

TEST(invalidate_matching, without_memory_it_still_takes_every_match)
{
    start_loads();
    set_range(COUNT(calls), KEYS - COUNT(calls), 0);
    heap.refuse = true;
    invalidate_odd();
    heap.refuse = false;
    finish_loads(0);
    for (size_t i = 1; i < KEYS; i += 2)
        CHECK_ABSENT(numbered(i));
}

TEST(visits, refuse_a_bad_argument)
{
    open_cache();
    set_range(0, 2, 0);
    CHECK_EINVAL(oneflight_for_each(NULL, note_entry, NULL));
    CHECK_EINVAL(oneflight_for_each(cache, NULL, NULL));
    CHECK_EINVAL(oneflight_invalidate_matching(NULL, is_odd, visits));
    CHECK_EINVAL(oneflight_invalidate_matching(cache, NULL, NULL));
    CHECK(stats().entries == 2 && all_visits == 0);
}
