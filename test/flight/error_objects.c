/* The object of oneflight_load_fail_object goes wherever the failure's message goes. */
#include "support/rig.h"

static struct held_load held;
static struct object error;

static oneflight_status fail(void)
{
    error.destroyed = 0;
    return oneflight_load_fail_object(held.load, 7, "thrown", &error, destroy_object);
}

static void check_carries_the_error(oneflight_result result)
{
    oneflight_result clone;
    oneflight_result_clone(&result, &clone);
    oneflight_release(&result);
    CHECK(!oneflight_result_error_object(&result));
    oneflight_maintain(cache);
    CHECK(oneflight_result_error_object(&clone) == &error && !error.destroyed);
    CHECK_TEXT(clone.error_message, "thrown");
    oneflight_release(&clone);
}

TEST(error_objects, reach_every_caller_also_when_remembered_or_covered_and_are_destroyed_once)
{
    for (int variant = 0; variant < 4 * WAYS; variant++) {
        struct call joiner;
        options.error_ttl = variant & 1 ? MINUTE : 0;
        options.stale_if_error = variant & 2 ? HOUR : 0;
        open_cache();
        set("a", "old", 1);
        jump(1);
        lead(&held, REQUEST("a"));
        start(&joiner, (enum way)(variant / 4), REQUEST("a"));
        check_carries_the_error(finish(&held, fail()));
        check_carries_the_error(outcome(&joiner));
        if (options.error_ttl) {
            oneflight_result remembered = get("a");
            invalidate("a");
            check_carries_the_error(remembered);
        }
        await_destruction(&error);
    }
}

TEST(error_objects, one_that_no_caller_receives_is_destroyed_too)
{
    enum { FAILS_AGAIN, SUCCEEDS, NO_MEMORY, TOO_LATE, CASES };
    for (int how = FAILS_AGAIN; how < CASES; how++) {
        open_cache();
        lead(&held, REQUEST("a"));
        heap.refuse = how == NO_MEMORY;
        CHECK_EQ(fail(), ONEFLIGHT_ELOAD);
        heap.refuse = false;
        if (how == FAILS_AGAIN)
            oneflight_load_fail(held.load, 8, "another");
        if (how == TOO_LATE)
            advance(options.load_timeout);
        oneflight_result result =
            how == SUCCEEDS ? finish_with(&held, "v") : finish(&held, ONEFLIGHT_ELOAD);
        CHECK(!oneflight_result_error_object(&result));
        oneflight_release(&result);
        await_destruction(&error);
    }
    held.load = NULL;
    fail();
    CHECK_EQ(error.destroyed, 1);
    CHECK(!oneflight_result_error_object(NULL));
}
