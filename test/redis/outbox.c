/* Invalidations that Redis has not confirmed. */
#include "fleet.h"

FLEET_SUITE(outbox);

enum { ROWS = 6 };

static oneflight_redis *a, *b;

static void warm_up(void)
{
    put_rows(ROWS, "v1");
    expect_rows(a = join(), ROWS, "v1");
    expect_rows(b = join(), ROWS, "v1");
}

static void await_confirmations(oneflight_redis *tier)
{
    cr_assert_eq(oneflight_redis_flush(tier, PATIENCE), ONEFLIGHT_OK);
    cr_assert_eq(stats_of(tier).invalidations_pending, 0);
}

/* Keys that are not rows, of 60 kB each. */
static void invalidate_large_keys(oneflight_redis *tier, int count, oneflight_status expected)
{
    static char key[60000];
    for (int i = 0; i < count; i++) {
        key[0] = (char)i;
        cr_assert_eq(oneflight_redis_invalidate(tier, key, sizeof key), expected);
    }
}

Test(outbox, a_refused_invalidation_is_sent_until_it_is_confirmed)
{
    warm_up();
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_EUNAVAILABLE);
    cr_assert_not_null(strstr(oneflight_redis_error(), "NOREPLICAS"));
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "odd"), ONEFLIGHT_EUNAVAILABLE);
    expect_get(a, "0", NULL, "v2");
    cr_assert_eq(oneflight_redis_flush(a, 100 * MS), ONEFLIGHT_EUNAVAILABLE);
    cr_assert_eq(stats_of(a).invalidations_pending, 2);

    server_run(&redis, "CONFIG SET min-replicas-to-write 0");
    await_confirmations(a);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:0"), 0);
    EVENTUALLY(stats_of(b).invalidations_received == 2);
    expect_get(b, "0", NULL, "v2");
    cr_assert_eq(stats_of(a).fallback_clears, 0);
}

Test(outbox, too_many_become_one_clear)
{
    warm_up();
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    put_rows(ROWS, "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_EUNAVAILABLE);
    invalidate_large_keys(a, 50, ONEFLIGHT_EUNAVAILABLE);
    cr_assert_geq(stats_of(a).fallback_clears, 1);
    cr_assert_leq(stats_of(a).invalidations_pending, 20);

    server_run(&redis, "CONFIG SET min-replicas-to-write 0");
    await_confirmations(a);
    EVENTUALLY(!holds(a, "0") && rows_held(b, ROWS) == 0);
    expect_rows(b, ROWS, "v2");
}

Test(outbox, freeing_the_tier_gives_them_a_last_chance)
{
    warm_up();
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_EUNAVAILABLE);
    server_run(&redis, "CONFIG SET min-replicas-to-write 0");
    leave(a);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:0"), 0);
}

/* The tag's invalidation is held back after the return, while its writer asks Redis for a row. */
Test(outbox, within_the_grace_period_a_paced_backlog_hides_nothing_from_its_writer)
{
    shared.grace_period = ONEFLIGHT_HOUR;
    warm_up();
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    put_rows(ROWS, "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_EUNAVAILABLE);
    for (int64_t later = real_now() + 400 * MS; real_now() < later;)
        nap();
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "odd"), ONEFLIGHT_EUNAVAILABLE);
    server_run(&redis, "CONFIG SET min-replicas-to-write 0");
    await_return(a, 1);
    expect_get(a, "1", NULL, "v2");
    EVENTUALLY(stats_of(b).invalidations_received == 2);
    cr_assert_eq(rows_held(b, ROWS), 2);
}
