/* A callback supplies the login for each connection, and renews it before it expires. */
#include "fleet.h"

static atomic_int generation = 1, calls;
static _Atomic oneflight_duration valid_for = ONEFLIGHT_FOREVER;
static atomic_bool failing, blocking, blocked;

/* Each generation has a user of its own, so that CLIENT LIST shows which one is in use. */
static oneflight_status supply(oneflight_redis_login *login, void *context)
{
    (void)context;
    calls++;
    for (; atomic_load(&blocking); nap())
        blocked = true;
    char user[16];
    snprintf(user, sizeof user, "user%d", generation);
    return failing ? ONEFLIGHT_ELOAD : oneflight_redis_login_set(login, user, "s3cret", valid_for);
}

static void add_user(int number)
{
    server_run(&redis, "ACL SETUSER user%d on >s3cret ~* &* +@all", number);
}

static void set_up(void)
{
    fleet_set_up();
    add_user(1);
    shared.credentials = supply;
}

TestSuite(credentials, .init = set_up, .fini = fleet_tear_down, .timeout = 60);

Test(credentials, are_asked_for_each_connection)
{
    oneflight_redis *a = join();
    cr_assert(stats_of(a).connected && calls == 1);
    add_user(2);
    generation = 2;
    server_run(&redis, "ACL DELUSER user1");
    await_return(a, 1);
    cr_assert(calls == 2 && server_says(&redis, "CLIENT LIST", "user=user2"));
}

Test(credentials, are_renewed_in_time_and_no_copy_or_message_is_lost)
{
    valid_for = 60 * MS;
    oneflight_redis *a = join();
    shared.credentials = NULL;
    oneflight_redis *writer = join();
    expect_get(a, "key", NULL, "v1");
    for (int next = 2; next <= 5; next++) {
        add_user(next);
        generation = next;
        char old[24];
        snprintf(old, sizeof old, "user=user%d", next - 1);
        do {
            oneflight_set(oneflight_redis_cache(a), "written", 7, "v", 1, 0);
            cr_assert_eq(oneflight_redis_invalidate(writer, "written", 7), ONEFLIGHT_OK);
            EVENTUALLY(!holds(a, "written"));
        } while (server_says(&redis, "CLIENT LIST", old));
        server_run(&redis, "ACL DELUSER user%d", next - 1);
    }
    cr_assert(holds(a, "key") && stats_of(a).disconnects == 0);
}

Test(credentials, a_failed_renewal_is_reported_and_tried_again)
{
    valid_for = 60 * MS;
    oneflight_redis *a = join();
    failing = true;
    EVENTUALLY(complains_of(a, "credentials callback failed"));
    generation = 2;
    failing = false;
    EVENTUALLY(complains_of(a, "rejects the user or password"));
    add_user(2);
    EVENTUALLY(!server_says(&redis, "CLIENT LIST", "user=user1"));
    cr_assert_eq(stats_of(a).disconnects, 0);
}

Test(credentials, a_failure_does_not_stop_the_start_and_a_wrong_password_does)
{
    generation = 2;
    expect_refusal("password");
    generation = 1;
    failing = true;
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    cr_assert(!stats_of(a).connected && complains_of(a, "credentials"));
    failing = false;
    await_return(a, 0);

    USE_URL("unix://:s3cret@%s", redis.socket);
    expect_refusal("credentials");
}

Test(credentials, a_callback_that_blocks_holds_up_no_load)
{
    valid_for = 60 * MS;
    oneflight_redis *a = join();
    blocking = true;
    EVENTUALLY(blocked);
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(stats_of(a).leases, 1);
    blocking = false;
}
