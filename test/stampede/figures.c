/* The figures of oneflight-stampede, from logs whose answers are known. */
#include "figures.h"

#include <criterion/criterion.h>

TestSuite(figures, .timeout = 60);

static const struct yardsticks yardsticks = {
    .fresh_for = 100, .error_ttl = 50, .span = 10 * SLICES};

static struct figures *figures_of(struct event *events, size_t count)
{
    struct request request = {0};
    struct record record = {
        .events = events, .event_count = count, .requests = &request, .request_count = 1};
    return figures_new(&record, yardsticks);
}

#define FIGURES_OF(events) figures_of(events, sizeof(events) / sizeof *(events))

Test(figures, overlapping_queries_and_stragglers_belong_to_one_expiry)
{
    struct event events[] = {
        {0, HOT_KEY, QUERY_BEGUN, 0},
        {1, HOT_KEY, QUERY_BEGUN, 0},
        {2, 7, QUERY_BEGUN, 0},
        {3, 7, QUERY_ANSWERED, 0},
        {300, HOT_KEY, QUERY_ANSWERED, 0},
        {301, HOT_KEY, QUERY_ANSWERED, 0},
        {310, HOT_KEY, QUERY_BEGUN, 0},
        {320, HOT_KEY, QUERY_ANSWERED, 0},
        {420, HOT_KEY, QUERY_BEGUN, 0},
        {430, HOT_KEY, QUERY_ANSWERED, 0},
    };
    struct figures *figures = FIGURES_OF(events);
    cr_assert_eq(figures->expiries, 2);
    cr_expect_eq(figures->hot_queries_by_expiry[0], 3);
    cr_expect_eq(figures->hot_queries_by_expiry[1], 1);
    cr_expect_eq(figures->value[HOT_QUERIES], 4);
    cr_expect_eq(figures->value[QUERIES], 5);
    cr_expect_eq(figures->value[PEAK_QUERIES], 3);
    figures_free(figures);
}

Test(figures, queries_in_a_row_do_not_pass_for_one_per_expiry)
{
    struct event events[] = {
        {0, HOT_KEY, QUERY_BEGUN, 0},
        {10, HOT_KEY, QUERY_ANSWERED, 0},
        {11, HOT_KEY, QUERY_BEGUN, 0},
        {20, HOT_KEY, QUERY_ANSWERED, 0},
    };
    struct figures *figures = FIGURES_OF(events);
    cr_assert_eq(figures->expiries, 1);
    cr_expect_eq(figures->hot_queries_by_expiry[0], 2);
    figures_free(figures);
}

Test(figures, a_query_is_a_duplicate_beside_another_or_soon_after_an_answer)
{
    struct event events[] = {
        {0, 5, QUERY_BEGUN, 0},     {1, 6, QUERY_BEGUN, 0},
        {2, 6, QUERY_FAILED, 0},    {3, 6, QUERY_BEGUN, 0},
        {4, 6, QUERY_ANSWERED, 0},  {53, 6, QUERY_BEGUN, 0}, /* too soon */
        {54, 6, QUERY_ANSWERED, 0}, {104, 6, QUERY_BEGUN, 0},
        {500, 5, QUERY_BEGUN, 0}, /* beside the first */
    };
    struct figures *figures = FIGURES_OF(events);
    cr_expect_eq(figures->value[DUPLICATE_QUERIES], 2);
    figures_free(figures);
}

Test(figures, queries_count_in_the_second_of_their_start_and_add_up_their_busy_time)
{
    const int64_t second = ONEFLIGHT_SECOND, expected[] = {1, 1, 0, 1};
    struct event events[] = {
        {second - 1, 1, QUERY_BEGUN, 0},     {second, 2, QUERY_REFUSED, 0},
        {2 * second, 1, QUERY_ANSWERED, 30}, {3 * second, 1, QUERY_BEGUN, 0},
        {9 * second, 1, QUERY_FAILED, 12},
    };
    struct figures *figures = FIGURES_OF(events);
    cr_assert_eq(figures->seconds, 4);
    cr_expect_arr_eq(figures->queries_by_second, expected, sizeof expected);
    cr_expect_eq(figures->value[BUSY_TIME], 42);
    figures_free(figures);
}

Test(figures, a_query_shows_in_every_slice_that_it_spans)
{
    struct event events[] = {
        {15, HOT_KEY, QUERY_BEGUN, 0},    {35, 1, QUERY_BEGUN, 0},     {36, 1, QUERY_FAILED, 0},
        {45, HOT_KEY, QUERY_ANSWERED, 0}, {595, 1, QUERY_BEGUN, 0},    {900, 2, QUERY_BEGUN, 0},
        {950, 1, QUERY_ANSWERED, 0},      {990, 2, QUERY_ANSWERED, 0},
    };
    const int64_t expected[SERIES_COUNT][SLICES] = {
        [HOT_QUERIES_AT_ONCE] = {0, 1, 1, 1, 1},
        [QUERIES_AT_ONCE] = {0, 1, 1, 2, 1, [SLICES - 1] = 1},
        [HOT_QUERIES_BEGUN] = {0, 1},
        [QUERIES_BEGUN] = {0, 1, 0, 1, [SLICES - 1] = 1},
    };
    struct figures *figures = FIGURES_OF(events);
    cr_expect_arr_eq(figures->series, expected, sizeof expected);
    figures_free(figures);
}

Test(figures, attempts_are_counted_by_key_in_a_sliding_window)
{
    struct event events[] = {
        {0, 1, QUERY_REFUSED, 0},  {40, 2, QUERY_REFUSED, 0},  {50, 1, QUERY_REFUSED, 0},
        {60, 2, QUERY_REFUSED, 0}, {100, 1, QUERY_REFUSED, 0},
    };
    struct figures *spaced = figures_of(events, 3);
    cr_expect_eq(spaced->value[MOST_ATTEMPTS], 1);
    figures_free(spaced);

    struct figures *crowded = FIGURES_OF(events);
    cr_expect_eq(crowded->value[MOST_ATTEMPTS], 2);
    cr_expect_eq(crowded->value[OUTAGE_ATTEMPTS], 5);
    cr_expect_eq(crowded->value[PEAK_QUERIES], 0);
    figures_free(crowded);
}

Test(figures, percentiles_cover_every_request_whatever_its_outcome)
{
    enum { COUNT = 2000 };
    static struct request requests[COUNT];
    for (int i = 0; i < COUNT; i++)
        requests[i] = (struct request){.latency = COUNT - i, .key = i % 2, .waited = i < 10};
    requests[3].queued = true;
    requests[0].outcome = REQUEST_ABANDONED;
    requests[1].outcome = requests[2].outcome = REQUEST_FAILED;

    struct record record = {.requests = requests, .request_count = COUNT};
    struct figures *figures = figures_new(&record, yardsticks);
    cr_expect_eq(figures->value[P50], 1000);
    cr_expect_eq(figures->value[P99], 1980);
    cr_expect_eq(figures->value[P999], 1998);
    cr_expect_eq(figures->value[ABANDONED_REQUESTS], 1);
    cr_expect_eq(figures->value[FAILED_REQUESTS], 2);
    cr_expect_eq(figures->value[HOT_REQUESTS_WAITED], 5);
    cr_expect_eq(figures->value[QUEUED_REQUESTS], 1);
    cr_expect_eq(figures->expiries, 0);
    figures_free(figures);
}

Test(figures, recovery_lasts_from_the_clear_to_the_last_failed_request)
{
    static const struct {
        size_t failed;
        int64_t recovery;
    } cases[] = {{19, 0}, {20, 5}, {49, 150}, {107, 440}, {108, NEVER}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct request requests[2 * SLICES] = {0};
        requests[cases[i].failed].outcome = REQUEST_FAILED;
        struct record record = {
            .requests = requests, .request_count = 2 * SLICES, .cleared_at = 20};
        struct figures *figures = figures_new(&record, yardsticks);
        cr_expect_eq(figures->value[RECOVERY], cases[i].recovery, "case %zu", i);
        for (size_t slice = 0; slice < SLICES; slice++)
            cr_expect_eq(figures->series[FAILED_PERCENT][slice],
                         slice == cases[i].failed / 2 ? 50 : 0);
        figures_free(figures);
    }
}
