/* The breaker, fed with reports by hand. */
#include "origin/breaker.h"
#include "support/rig.h"

static struct of_breaker breaker;

static void report(uint64_t key, bool failed)
{
    of_breaker_observe(&breaker,
                       &(struct of_call_report){.keys = 1, .failed = failed, .key_hash = key});
}

static bool is_down(void)
{
    return of_breaker_is_down(&breaker, 0);
}

/* Returns how many new keys had to fail. */
static int bring_down(void)
{
    static uint64_t key = 1000000;
    int calls = 0;
    for (; !is_down() && calls < 100000; calls++)
        report(key++, true);
    return calls;
}

TEST(breaker, twenty_failed_keys_open_it_and_one_success_closes_it)
{
    of_breaker_init(&breaker);
    CHECK(of_breaker_is_quiet(&breaker));
    CHECK_EQ(bring_down(), 20);
    report(1, false);
    CHECK(!is_down());
    CHECK(of_breaker_is_quiet(&breaker));
}

TEST(breaker, it_asks_for_every_call_from_the_first_failure_on)
{
    of_breaker_init(&breaker);
    report(1, true);
    CHECK(!of_breaker_is_quiet(&breaker));
}

TEST(breaker, a_few_keys_never_open_it)
{
    of_breaker_init(&breaker);
    for (uint64_t i = 0; i < 100000; i++) {
        report(i % 19, true);
        CHECK(!is_down());
    }
}

TEST(breaker, it_learns_that_bad_keys_are_most_of_the_misses)
{
    for (uint64_t one_in = 2; one_in <= 200; one_in *= 10) {
        of_breaker_init(&breaker);
        uint64_t random = one_in;
        for (uint64_t i = 0; i < 200000; i++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            report(i, (random >> 33) % one_in != 0);
            CHECK(i < 20 * one_in || !is_down());
        }
        CHECK_RANGE(bring_down(), 1, 5000);
    }
}

TEST(breaker, a_long_outage_does_not_hide_the_next)
{
    of_breaker_init(&breaker);
    for (uint64_t i = 0; i < 100000; i++)
        report(i, true);
    report(1, false);
    CHECK_RANGE(bring_down(), 20, 50);
    for (uint64_t i = 0; i < 100; i++)
        report(i, false);
    CHECK_EQ(bring_down(), 20);
}

TEST(breaker, no_second_has_more_than_twenty_probes)
{
    /* New keys come never, rarely or all the time, and a key that has failed asks all the time. */
    static const int64_t new_key_gaps[] = {1000000, 260, 130, 126, 101, 1};
    for (size_t i = 0; i < sizeof new_key_gaps / sizeof *new_key_gaps; i++) {
        of_breaker_init(&breaker);
        report(1, true);
        bring_down();
        int64_t probes[400];
        int count = 0;
        for (int64_t ms = 1; ms <= 10000; ms++) {
            if (of_breaker_take_probe(&breaker, ms * ONEFLIGHT_MILLISECOND, 1))
                probes[count++] = ms;
            if (ms % new_key_gaps[i] == 0 &&
                of_breaker_take_probe(&breaker, ms * ONEFLIGHT_MILLISECOND, (uint64_t)ms + 1))
                probes[count++] = ms;
            CHECK(count <= 200);
        }
        CHECK(count >= 80);
        for (int j = 20; j < count; j++)
            CHECK(probes[j] - probes[j - 20] > 1000);
    }
}

TEST(breaker, bad_keys_leave_a_probe_for_a_good_one)
{
    of_breaker_init(&breaker);
    for (uint64_t key = 0; key < 500; key++)
        report(key, true);
    CHECK(is_down());
    int probes = 0;
    for (uint64_t key = 0; key < 500; key++)
        probes += of_breaker_take_probe(&breaker, 0, key);
    CHECK_EQ(probes, 1);
    CHECK(of_breaker_take_probe(&breaker, 0, 500));
}

TEST(breaker, a_key_that_has_succeeded_is_no_longer_suspect)
{
    of_breaker_init(&breaker);
    report(1, true);
    report(2, true);
    report(2, false);
    bring_down();
    CHECK(of_breaker_take_probe(&breaker, 0, 1));
    CHECK(of_breaker_take_probe(&breaker, 0, 2));
}

TEST(breaker, a_pause_allows_no_probe_and_nothing_shortens_it)
{
    of_breaker_init(&breaker);
    of_breaker_pause(&breaker, 1000);
    of_breaker_pause(&breaker, 10);
    report(1, false);
    CHECK(of_breaker_is_down(&breaker, 999));
    CHECK(!of_breaker_take_probe(&breaker, 999, 2));
    CHECK(!of_breaker_is_down(&breaker, 1000));
}
