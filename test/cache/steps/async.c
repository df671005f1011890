/* A callback may run on another thread before its get has returned, and free what the get was
 * given. */
#include "support/steps.h"

#include <sys/mman.h>

/* It has a page of its own, so that any use after the callback has unmapped it is fatal. */
struct connection {
    oneflight_request request;
    oneflight_result result;
    char key[2];
};

static atomic_int answers;
static struct rival finisher;

static void answer_and_free(oneflight_result *result, void *connection)
{
    CHECK_OK(result->status);
    oneflight_release(result);
    CHECK_EQ(munmap(connection, sizeof(struct connection)), 0);
    answers++;
}

static void finish_the_load(void)
{
    finish_load(&origin, 0);
}

static void let_the_load_finish(void)
{
    start_rival(&finisher, finish_the_load);
    let_rival_run(&finisher);
}

/* The load finishes at each step of the get in turn, and in the last round after it. */
TEST(async, a_callback_that_overtakes_its_get_may_free_the_request_and_the_result)
{
    int overtaken = 0;
    bool overlapped = true;
    options.nonblocking_loader = origin.pending = true;
    for (int step = 0; overlapped; step++) {
        struct call leader;
        struct connection *connection = mmap(NULL, sizeof *connection, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(connection != MAP_FAILED);
        connection->key[0] = 'a';
        connection->request = REQUEST(connection->key);
        answers = 0;
        open_cache();
        start(&leader, ASYNC, REQUEST("a"));

        interrupt_at(STEP, step, let_the_load_finish);
        oneflight_status status = oneflight_get_async(
            cache, &connection->request, &connection->result, answer_and_free, connection);
        overlapped = end_interruption();
        overtaken += answers;
        if (!overlapped)
            let_the_load_finish();
        join_rival(&finisher);
        if (status != ONEFLIGHT_PENDING)
            answer_and_free(&connection->result, connection);
        CHECK(answers == 1 && origin.calls == 1);
        CHECK_VALUE(outcome(&leader), LED, "v1");
    }
    CHECK(overtaken > 0);
}
