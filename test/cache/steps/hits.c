/* A hit takes no lock, whichever call makes it and whichever options are on. */
#include "support/steps.h"

static void refuse_callback(oneflight_result *result, void *context)
{
    (void)context;
    CHECK(!result);
}

static void check_hits_take_no_lock(void)
{
    open_cache();
    set_with(REQUEST("a", TAGS("t")), "v");
    CHECK_VALUE(get("a"), HIT, "v");
    CHECK(longest_lock() > 0); /* The set took one, so the rig does see locks. */
    jump(MINUTE);

    oneflight_result held[20]; /* These are more than a thread can pin. */
    for (size_t i = 0; i < COUNT(held); i++)
        held[i] = get("a");
    for (size_t i = 0; i < COUNT(held); i++)
        CHECK_VALUE(held[i], HIT, "v");
    CHECK_VALUE(get_by(TIMED, REQUEST("a")), HIT, "v");
    CHECK_VALUE(get_by(BATCHED, REQUEST("a")), HIT, "v");
    CHECK_VALUE(get_if_present("a"), HIT, "v");
    oneflight_request request = REQUEST("a");
    CHECK_OK(oneflight_get_async(cache, &request, held, refuse_callback, NULL));
    CHECK_VALUE(held[0], HIT, "v");
    CHECK_EQ(longest_lock(), 0);
}

TEST(hits, take_no_lock_with_the_default_options)
{
    check_hits_take_no_lock();
}

TEST(hits, take_no_lock_with_limits_and_windows_under_any_policy)
{
    options.max_entries = options.max_loads = 100;
    options.refresh_ahead = 0.1;
    options.idle_ttl = 2 * MINUTE;
    options.stale_while_revalidate = options.stale_if_error = options.error_ttl = MINUTE;
    for (options.eviction = 0; options.eviction <= ONEFLIGHT_EVICTION_RECENCY; options.eviction++)
        check_hits_take_no_lock();
}
