/* A loader may add tags that only its result reveals, and writes to them still beat its load. */
#include "support/rig.h"

static struct held_load held;

static void add_tag(const char *tag)
{
    CHECK_OK(oneflight_load_add_tag(held.load, tag));
}

static void write_to_tag(const char *tag, bool soft)
{
    heap.refuse = true;
    soft ? expire_tag(tag) : invalidate_tag(tag);
    heap.refuse = false;
}

TEST(added_tags, are_copied_and_counted_once_whether_they_come_before_or_after_the_value)
{
    const char *const tags[] = {"given", "early", "later"};
    for (size_t i = 0; i < COUNT(tags); i++) {
        char name[] = "early";
        open_cache();
        lead(&held, REQUEST("a", TAGS("given")));
        add_tag(name);
        name[0] = 'x';
        CHECK_OK(oneflight_load_set(held.load, "v", 1));
        add_tag("later");
        add_tag(tags[i]);
        CHECK_VALUE(finish(&held, ONEFLIGHT_OK), LED, "v");
        CHECK_EQ(stats().bytes, 2 + ONEFLIGHT_ENTRY_OVERHEAD + 3 * (5 + ONEFLIGHT_TAG_OVERHEAD));
        invalidate_tag(tags[i]);
        CHECK_ABSENT("a");
    }
}

TEST(added_tags, a_wrapping_loader_sees_them)
{
    open_cache();
    const char *given = oneflight_load_tag(lead(&held, REQUEST("a", TAGS("given"))), 0);
    for (size_t i = 0; i < 100; i++)
        add_tag(numbered(i));
    CHECK_TEXT(given, "given");
    for (size_t i = 0; i < 100; i++)
        CHECK_TEXT(oneflight_load_tag(held.load, 1 + i), numbered(i));
    CHECK(!oneflight_load_tag(held.load, 101));
    source_of(finish_with(&held, "v"));
}

TEST(added_tags, a_write_to_one_at_any_time_since_the_lead_beats_the_load)
{
    for (int variant = 0; variant < 4; variant++) {
        bool soft = variant & 1, before_it_is_added = variant & 2;
        open_cache();
        lead(&held, REQUEST("a"));
        if (!before_it_is_added)
            add_tag("row");
        write_to_tag("row", soft);
        add_tag("row");
        CHECK(oneflight_load_beaten(held.load));
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_VALUE(finish_with(&held, "outdated"), LED, "outdated");
        CHECK_CACHED("a", "v1");
    }
}

TEST(added_tags, a_write_while_the_load_was_queued_counts_too)
{
    struct call call;
    options.max_loads = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    lead(&held, REQUEST("other"));
    start(&call, ASYNC, REQUEST("a"));
    invalidate_tag("row");
    source_of(finish_with(&held, "v"));
    CHECK_OK(oneflight_load_add_tag(origin.loads[0], "row"));
    finish_load(&origin, 0);
    source_of(outcome(&call));
    CHECK_ABSENT("a");
}

TEST(added_tags, however_many_other_tags_are_written_afterwards)
{
    open_cache();
    lead(&held, REQUEST("a"));
    size_t live = heap.live;
    invalidate_tag("row");
    for (size_t i = 0; i < 20000; i++)
        invalidate_tag(numbered(i));
    CHECK_RANGE(heap.live, 0, live + 100 * KIB);
    add_tag("row");
    source_of(finish_with(&held, "outdated"));
    CHECK_ABSENT("a");
}

TEST(added_tags, earlier_writes_beat_no_load_and_writes_to_other_tags_rarely_do)
{
    enum { LOADS = 500 };
    options.nonblocking_loader = true;
    open_cache();
    for (size_t others = 0; others <= 3; others += 3) {
        CHECK_OK(oneflight_clear(cache));
        for (size_t i = 0; i < LOADS; i++) {
            invalidate_tag(numbered(i));
            lead(&held, REQUEST(numbered(i)));
            for (size_t j = 1; j <= others; j++)
                invalidate_tag(numbered(j * LOADS + i));
            add_tag(numbered(i));
            source_of(finish_with(&held, "v"));
        }
        CHECK_RANGE(stats().entries, LOADS * 99 / 100, LOADS);
    }
}

TEST(added_tags, gets_that_joined_after_the_write_share_one_new_load)
{
    for (int soft = 0; soft < 2; soft++) {
        FOR_EACH_WAY (way) {
            struct call early, late[3];
            lead(&held, REQUEST("a"));
            start(&early, way, REQUEST("a"));
            write_to_tag("row", soft);
            for (size_t i = 0; i < COUNT(late); i++)
                start(&late[i], way, REQUEST("a"));
            add_tag("row");
            CHECK_VALUE(finish_with(&held, "outdated"), LED, "outdated");
            CHECK_VALUE(outcome(&early), JOINED, "outdated");
            for (size_t i = 0; i < COUNT(late); i++) {
                oneflight_result result = outcome(&late[i]);
                CHECK_TEXT(result.data, "v1");
                oneflight_release(&result);
            }
            CHECK_EQ(origin.calls, 1);
            CHECK_EQ(stats().hits + stats().joins + stats().leads, 2 + COUNT(late));
            CHECK_CACHED("a", "v1");
        }
    }
}

static oneflight_status load_the_input(oneflight_load *load, void *context)
{
    size_t size;
    const void *input = oneflight_load_input(load, &size);
    CHECK(context == &held);
    return oneflight_load_set(load, input, size);
}

TEST(added_tags, such_a_get_starts_over_with_its_own_request_although_its_call_has_returned)
{
    struct call late;
    char text[] = "mine";
    open_cache();
    lead(&held, REQUEST("a"));
    invalidate_tag("row");
    start(&late, ASYNC,
          REQUEST("a", .loader = load_the_input, .loader_context = &held, .input = text,
                  .input_size = 4, .ttl = SECOND, TAGS(text)));
    text[0] = 'x';
    add_tag("row");
    source_of(finish_with(&held, "outdated"));
    CHECK_EQ(expiry_of(outcome(&late)), now() + SECOND);
    CHECK_CACHED("a", "mine");
    invalidate_tag("mine");
    CHECK_ABSENT("a");
}

TEST(added_tags, such_a_get_keeps_its_own_deadline_and_token)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call hurried, cancelled;
        oneflight_cancel *token = oneflight_cancel_new();
        lead(&held, REQUEST("a"));
        invalidate_tag("row");
        start(&hurried, way, REQUEST("a", .timeout = 10 * SECOND));
        start(&cancelled, way, REQUEST("a", .cancel = token));
        jump(9 * SECOND);
        add_tag("row");
        source_of(finish_with(&held, "outdated"));
        AWAIT(origin.calls == 1);
        advance(SECOND);
        oneflight_cancel_trigger(token);
        CHECK_EQ(outcome(&hurried).status, ONEFLIGHT_ETIMEDOUT);
        CHECK_EQ(outcome(&cancelled).status, ONEFLIGHT_ECANCELED);
        finish_load(&origin, 0);
        oneflight_cancel_free(token);
    }
}

static oneflight_status load_page(oneflight_load *load, void *context)
{
    CHECK_OK(oneflight_load_add_tag(load, numbered((size_t)origin.calls)));
    return run_script(load, context);
}

TEST(added_tags, a_refresh_does_not_inherit_them_and_so_they_do_not_pile_up)
{
    options.loader = load_page;
    options.nonblocking_loader = true;
    options.refresh_ahead = 0.5;
    origin.value = "v";
    open_cache();
    source_of(get_with(REQUEST("a", TAGS("given"))));
    uint64_t bytes = stats().bytes;
    get_repeatedly(REQUEST("a"), 5, options.default_ttl - 1);
    CHECK_OK(refresh(REQUEST("a")));
    CHECK(origin.calls == 7 && stats().bytes == bytes);
    invalidate_tag(numbered(5));
    CHECK(is_cached("a"));
    invalidate_tag("given");
    CHECK_ABSENT("a");
}

TEST(added_tags, a_remembered_outcome_carries_them)
{
    const oneflight_status statuses[] = {ONEFLIGHT_NOT_FOUND, ONEFLIGHT_ELOAD};
    options.not_found_ttl = options.error_ttl = HOUR;
    for (size_t i = 0; i < COUNT(statuses); i++) {
        open_cache();
        lead(&held, REQUEST("a"));
        add_tag("row");
        CHECK_STATUS(finish(&held, statuses[i]), statuses[i], LED);
        CHECK_STATUS(get("a"), statuses[i], HIT);
        invalidate_tag("row");
        CHECK_VALUE(get("a"), LED, "v1");
    }
}

TEST(added_tags, after_enomem_the_callers_get_the_value_and_the_cache_does_not)
{
    open_cache();
    CHECK_OK(oneflight_load_set(lead(&held, REQUEST("a")), "v", 1));
    heap.refuse = true;
    CHECK_EQ(oneflight_load_add_tag(held.load, "row"), ONEFLIGHT_ENOMEM);
    heap.refuse = false;
    CHECK_VALUE(finish(&held, ONEFLIGHT_OK), LED, "v");
    CHECK_ABSENT("a");
}

TEST(added_tags, a_bad_one_is_refused_and_changes_nothing)
{
    static char long_tag[ONEFLIGHT_MAX_KEY_SIZE + 2];
    memset(long_tag, 't', sizeof long_tag - 1);
    open_cache();
    lead(&held, REQUEST("a"));
    CHECK_EINVAL(oneflight_load_add_tag(NULL, "row"));
    CHECK_EINVAL(oneflight_load_add_tag(held.load, NULL));
    CHECK_EINVAL(oneflight_load_add_tag(held.load, long_tag));
    add_tag(long_tag + 1);
    source_of(finish_with(&held, "v"));
    CHECK(is_cached("a"));
    invalidate_tag(long_tag + 1);
    CHECK_ABSENT("a");
}
