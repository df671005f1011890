/* What an observer is told. */
#include "support/rig.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct seen {
    oneflight_event event;
    char key[8];
    pthread_t thread;
} seen[64];
static size_t seen_count;

static void note(const oneflight_event *event, void *context)
{
    CHECK(context == seen);
    CHECK_EQ(event->key[event->key_size], '\0');
    pthread_mutex_lock(&lock);
    CHECK(seen_count < COUNT(seen));
    seen[seen_count] = (struct seen){.event = *event, .thread = pthread_self()};
    snprintf(seen[seen_count++].key, sizeof seen->key, "%s", event->key);
    pthread_mutex_unlock(&lock);
}

static void observe(void)
{
    CHECK_OK(oneflight_observe(cache, note, seen));
}

/* Takes the oldest event of this kind out of those that were seen. It must be for this key. */
#define TAKE(kind, key) take(HERE, ONEFLIGHT_EVENT_##kind, key)

static struct seen take(const char *file, int line, oneflight_event_kind kind, const char *key)
{
    size_t i = 0;
    while (i < seen_count && seen[i].event.kind != kind)
        i++;
    if (i == seen_count)
        fail_at(file, line, "there is no such event");
    struct seen found = seen[i];
    memmove(&seen[i], &seen[i + 1], (--seen_count - i) * sizeof *seen);
    check_text(file, line, "the key", found.key, key);
    return found;
}

TEST(events, every_way_to_get_reports_its_miss_its_load_and_its_hit)
{
    FOR_EACH_WAY (way) {
        observe();
        origin.takes = 5 * MILLISECOND;
        struct call call;
        start(&call, way, REQUEST("a"));
        CHECK_VALUE(outcome(&call), LED, "v1");
        settle();
        jump(SECOND);
        start(&call, way, REQUEST("a"));
        CHECK_VALUE(outcome(&call), HIT, "v1");
        CHECK_OK(oneflight_observe(cache, NULL, NULL));

        oneflight_event load = TAKE(LOAD, "a").event, led = TAKE(GET, "a").event;
        CHECK(load.status == ONEFLIGHT_OK && load.size == 2 && load.duration == origin.takes);
        CHECK(led.source == LED && led.size == 2 && led.duration == origin.takes);
        CHECK(load.time == now() - SECOND && led.time == load.time);
        struct seen hit = TAKE(GET, "a");
        CHECK(hit.event.source == HIT && hit.event.size == 2 && hit.event.duration == 0);
        CHECK_EQ(hit.event.time, now());
        CHECK(pthread_equal(hit.thread, way == ASYNC ? pthread_self() : call.thread));
        CHECK_EQ(seen_count, 0);
    }
}

TEST(events, a_joiner_reports_its_own_wait_and_the_failure)
{
    FOR_EACH_WAY (way) {
        struct held_load held;
        struct call joiner;
        observe();
        lead(&held, REQUEST("a"));
        jump(3 * SECOND);
        start(&joiner, way, REQUEST("a"));
        jump(4 * SECOND);
        CHECK_STATUS(finish(&held, ONEFLIGHT_ELOAD), ONEFLIGHT_ELOAD, LED);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_ELOAD, JOINED);

        CHECK_EQ(TAKE(LOAD, "a").event.status, ONEFLIGHT_ELOAD);
        for (int i = 0; i < 2; i++) {
            oneflight_event event = TAKE(GET, "a").event;
            CHECK_EQ(event.status, ONEFLIGHT_ELOAD);
            CHECK_EQ(event.duration, event.source == LED ? 7 * SECOND : 4 * SECOND);
        }
        CHECK_EQ(seen_count, 0);
    }
}

TEST(events, a_load_that_times_out_is_reported_once)
{
    struct held_load held;
    options.load_timeout = SECOND;
    open_cache();
    observe();
    lead(&held, REQUEST("a"));
    advance(SECOND);
    oneflight_event load = TAKE(LOAD, "a").event;
    CHECK(load.status == ONEFLIGHT_ELOADTIMEOUT && load.duration == SECOND);
    CHECK_STATUS(finish_with(&held, "late"), ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK_EQ(TAKE(GET, "a").event.status, ONEFLIGHT_ELOADTIMEOUT);
    CHECK_EQ(seen_count, 0);
}

TEST(events, a_stale_hit_and_its_refresh)
{
    options.default_ttl = options.stale_while_revalidate = SECOND;
    options.nonblocking_loader = true;
    open_cache();
    set("a", "old", 0);
    jump(SECOND);
    observe();
    CHECK_VALUE(get("a"), STALE, "old");
    CHECK_EQ(TAKE(GET, "a").event.source, STALE);
    CHECK_EQ(TAKE(LOAD, "a").event.size, 2);
    CHECK_EQ(TAKE(REMOVAL, "a").event.why, ONEFLIGHT_REMOVAL_EXPIRED);
    CHECK_EQ(seen_count, 0);
}

TEST(events, looking_counts_as_a_get_unless_it_is_a_peek)
{
    open_cache();
    set("a", "one", 0);
    observe();
    CHECK_CACHED("a", "one");
    CHECK_VALUE(get_if_present("a"), HIT, "one");
    CHECK_STATUS(get_if_present("b"), ONEFLIGHT_NOT_FOUND, NONE);
    CHECK_EQ(TAKE(GET, "a").event.size, 3);
    CHECK_EQ(TAKE(GET, "b").event.status, ONEFLIGHT_NOT_FOUND);
    CHECK_EQ(seen_count, 0);
}

static void check_removal(const char *key, oneflight_removal why, size_t size)
{
    oneflight_event event = TAKE(REMOVAL, key).event;
    CHECK_EQ(event.why, why);
    CHECK_EQ(event.size, size);
}

TEST(events, sets_and_removals_with_and_without_a_listener)
{
    const char *const keys[] = {"a", "a", "b", "c", "d"};
    options.max_entries = 1;
    for (int listens = 0; listens < 2; listens++) {
        struct object object = {0};
        if (listens)
            count_removals();
        open_cache();
        observe();
        set("a", "1", 0);
        set("a", "22", 0);
        CHECK_CONFLICT(try_set(REQUEST("a", .flags = ONEFLIGHT_IF_ABSENT), "no"));
        set_with(REQUEST("b", TAGS("t")), "333");
        invalidate_tag("t");
        set("c", "4444", SECOND);
        outlive(SECOND);
        set_object("d", &object, 100);
        CHECK_OK(oneflight_clear(cache));
        free_cache();

        for (size_t i = 0; i < 5; i++)
            CHECK_EQ(TAKE(SET, keys[i]).event.size, (i + 1) % 5);
        check_removal("a", ONEFLIGHT_REMOVAL_REPLACED, 1);
        check_removal("a", ONEFLIGHT_REMOVAL_EVICTED, 2);
        check_removal("b", ONEFLIGHT_REMOVAL_INVALIDATED, 3);
        check_removal("c", ONEFLIGHT_REMOVAL_EXPIRED, 4);
        check_removal("d", ONEFLIGHT_REMOVAL_INVALIDATED, 0);
        CHECK_EQ(seen_count, 0);
        CHECK_EQ(heard_in_all(), 5 * listens);
    }
}

TEST(events, the_longest_key_arrives_whole)
{
    static char key[ONEFLIGHT_MAX_KEY_SIZE + 1];
    memset(key, 'k', sizeof key);
    open_cache();
    observe();
    CHECK_OK(oneflight_set(cache, key, ONEFLIGHT_MAX_KEY_SIZE, "v", 1, 0));
    CHECK_EQ(TAKE(SET, "kkkkkkk").event.key_size, ONEFLIGHT_MAX_KEY_SIZE);
}

TEST(events, close_ends_waits_that_are_still_reported)
{
    struct held_load held;
    open_cache();
    observe();
    lead(&held, REQUEST("a"));
    oneflight_close(cache);
    CHECK_EQ(TAKE(GET, "a").event.status, ONEFLIGHT_ECLOSED);
    CHECK_STATUS(finish_with(&held, "late"), ONEFLIGHT_ECLOSED, LED);
    CHECK_STATUS(get("a"), ONEFLIGHT_ECLOSED, NONE);
    CHECK_OK(oneflight_observe(cache, NULL, NULL));
    CHECK_EQ(oneflight_observe(cache, note, seen), ONEFLIGHT_ECLOSED);
    CHECK_STATUS(get("a"), ONEFLIGHT_ECLOSED, NONE);
}
