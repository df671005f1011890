/* What a layer hears of a cache's writes, and how it applies its own. */
#include "support/rig.h"

static oneflight_write latest;
static int hearings;
static oneflight_status reply;
static oneflight_duration max_ttl = ONEFLIGHT_FOREVER;

static oneflight_status hear(oneflight_write *write, void *context)
{
    (void)context;
    write->max_ttl = max_ttl;
    latest = *write;
    hearings++;
    return reply;
}

static bool any_key(const char *key, size_t key_size, void *context)
{
    (void)key, (void)key_size, (void)context;
    return true;
}

static void open_with_hook(void)
{
    open_cache();
    cr_assert_eq(oneflight_set(cache, "a", 1, "v", 1, 0), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_on_write(cache, hear, NULL), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_on_write(cache, hear, NULL), ONEFLIGHT_EBUSY);
}

/* When the key's value expires, or -1 if it has none. */
static int64_t expiry_of_a(void)
{
    oneflight_result result;
    int64_t expiry = oneflight_peek(cache, "a", 1, &result) ? -1 : result.expires_at;
    oneflight_release(&result);
    return expiry;
}

static void expect_refused(oneflight_status status, oneflight_write_kind kind)
{
    cr_assert(status == reply && latest.kind == kind && hearings == 1 && expiry_of_a() >= 0);
    hearings = 0;
}

TEST(write_hook, every_write_is_heard_and_can_be_refused)
{
    open_with_hook();
    reply = ONEFLIGHT_EIO;
    oneflight_request absent = ONEFLIGHT_REQUEST_INIT;
    absent.flags = ONEFLIGHT_IF_ABSENT;
    expect_refused(oneflight_invalidate(cache, NULL, 0), ONEFLIGHT_WRITE_INVALIDATE);
    cr_assert_not_null(latest.key, "the empty key is not everything");
    expect_refused(oneflight_invalidate_tag(cache, "t"), ONEFLIGHT_WRITE_INVALIDATE);
    cr_assert_str_eq(latest.tag, "t");
    expect_refused(oneflight_invalidate_matching(cache, any_key, NULL), ONEFLIGHT_WRITE_INVALIDATE);
    expect_refused(oneflight_clear(cache), ONEFLIGHT_WRITE_INVALIDATE);
    expect_refused(oneflight_expire(cache, "a", 1), ONEFLIGHT_WRITE_EXPIRE);
    expect_refused(oneflight_expire_tag(cache, "t"), ONEFLIGHT_WRITE_EXPIRE);
    expect_refused(oneflight_expire_all(cache), ONEFLIGHT_WRITE_EXPIRE);
    expect_refused(oneflight_set(cache, "a", 1, "w", 1, ONEFLIGHT_NO_CACHE), ONEFLIGHT_WRITE_SET);
    expect_refused(oneflight_set_with(cache, &absent, "w", 1), ONEFLIGHT_WRITE_AMEND);
    expect_refused(oneflight_touch(cache, "a", 1, 0), ONEFLIGHT_WRITE_AMEND);
    cr_assert_eq(oneflight_invalidate(cache, NULL, 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(hearings, 0);
}

TEST(write_hook, a_conditional_invalidation_is_heard_only_if_it_held)
{
    open_with_hook();
    oneflight_result seen;
    cr_assert_eq(oneflight_peek(cache, "a", 1, &seen), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_invalidate_if_same(cache, "a", 1, &seen), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_invalidate_if_same(cache, "a", 1, &seen), ONEFLIGHT_ECONFLICT);
    cr_assert_eq(hearings, 1);
    oneflight_release(&seen);
}

TEST(write_hook, it_can_limit_the_life_of_a_set)
{
    open_with_hook();
    max_ttl = 5;
    cr_assert_eq(oneflight_set(cache, "a", 1, "w", 1, ONEFLIGHT_FOREVER), ONEFLIGHT_OK);
    cr_assert_eq(expiry_of_a(), oneflight_now(cache) + 5);
    max_ttl = 0;
    cr_assert_eq(oneflight_set(cache, "a", 1, "w", 1, 0), ONEFLIGHT_OK);
    cr_assert_eq(expiry_of_a(), -1);
}

TEST(write_hook, the_layers_own_writes_are_not_heard)
{
    open_with_hook();
    oneflight_write write = {.kind = ONEFLIGHT_WRITE_SET, .matches = any_key};
    cr_assert_eq(oneflight_apply_write(cache, &write), ONEFLIGHT_EINVAL);
    write.kind = ONEFLIGHT_WRITE_EXPIRE;
    cr_assert_eq(oneflight_apply_write(cache, &write), ONEFLIGHT_OK);
    cr_assert(expiry_of_a() == -1 && hearings == 0);
}
