/* Every way to get, and every way to be done with a result. */
#include "stress.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

enum { MAX_BATCH = 6, MAX_KEPT = 24, BURST = 2000 };

/* ---- Results ---- */

typedef struct held_result {
    task task;
    const key *key;
    const record *value;
    oneflight_result result;
} held_result;

static _Thread_local held_result *kept[MAX_KEPT];
static _Thread_local bool keeping;

static void release_held(task *job)
{
    held_result *held = (held_result *)job;
    CHECK(value_check(held->key, held->result.data, held->result.size) == held->value,
          "a value changed while a result held it");
    oneflight_release(&held->result);
    free(held);
    work_end();
}

static void dispose(const key *of, oneflight_result *result)
{
    if (one_in(8)) {
        oneflight_result original = *result;
        oneflight_result_clone(&original, result);
        CHECK(result->status == original.status && result->data == original.data &&
                  result->error_message == original.error_message,
              "a clone is unlike its original");
        oneflight_release(&original);
    }
    if (result->status != ONEFLIGHT_OK || !one_in(3)) {
        oneflight_release(result);
        return;
    }
    work_begin();
    held_result *held = need(malloc(sizeof *held));
    *held = (held_result){.task.run = release_held,
                          .key = of,
                          .value = value_check(of, result->data, result->size),
                          .result = *result};
    if (!keeping || one_in(2)) {
        task_post(&held->task);
        return;
    }
    held_result **slot = &kept[below(MAX_KEPT)];
    held_result *older = *slot;
    *slot = held;
    if (older)
        release_held(&older->task);
}

void results_keep(void)
{
    keeping = true;
}

void results_pass_on(void)
{
    keeping = false;
    for (unsigned i = 0; i < MAX_KEPT; i++) {
        if (kept[i])
            task_post(&kept[i]->task);
    }
}

static void conclude(const expectation *expected, oneflight_status status, oneflight_result *result)
{
    CHECK(status == result->status, "a get returned a status that is not its result's");
    outcome_check(expected, result);
    dispose(expected->key, result);
}

/* ---- Tokens ---- */

/* A token is shared by its gets and by the task that fires it. */
typedef struct token {
    task task;
    oneflight_cancel *cancel;
    bool cancel_freed;
    counter fired;
    atomic_uint references;
} token;

static void token_release(token *shared)
{
    if (atomic_fetch_sub_explicit(&shared->references, 1, memory_order_acq_rel) != 1)
        return;
    if (!shared->cancel_freed)
        oneflight_cancel_free(shared->cancel);
    free(shared);
}

static void token_fire(token *shared)
{
    counter_add(&shared->fired, 1);
    oneflight_cancel_trigger(shared->cancel);
}

static void token_fire_later(task *job)
{
    token_fire((token *)job);
    token_release((token *)job);
}

static token *token_new(void)
{
    bool early = one_in(10);
    token *shared = need(malloc(sizeof *shared));
    *shared = (token){.task.run = token_fire_later,
                      .cancel = need(oneflight_cancel_new()),
                      .references = early ? 1 : 2};
    if (early)
        token_fire(shared);
    else
        task_post(&shared->task);
    return shared;
}

/* A cancelled get proves that the trigger has begun, and the token may be freed under it. */
static void token_finish(token *shared, bool cancelled)
{
    if (!shared)
        return;
    if (cancelled) {
        oneflight_cancel_free(shared->cancel);
        shared->cancel_freed = true;
    }
    token_release(shared);
}

static token *perhaps_token(void)
{
    return one_in(5) ? token_new() : NULL;
}

/* ---- Requests ---- */

/* What a request points to. It is on the stack, and gone as soon as the call returns. */
typedef struct request_parts {
    input input;
    counter in_use; /* the copies of the input that are retained, for a load within the call */
    const char *tags[TAGS];
} request_parts;

oneflight_duration any_ttl(void)
{
    if (stress.plan.calm || one_in(2))
        return 0;
    if (one_in(4))
        return one_in(2) ? ONEFLIGHT_NO_CACHE : ONEFLIGHT_FOREVER;
    return milliseconds_up_to(100);
}

unsigned choose_tags(oneflight_request *request, const char **names)
{
    unsigned tags = one_in(2) ? below(1U << TAGS) : 0;
    request->tags = names;
    for (unsigned tag = 0; tag < TAGS; tag++) {
        if (tags >> tag & 1)
            names[request->tag_count++] = tag_names[tag];
    }
    return tags;
}

static oneflight_duration any_timeout(void)
{
    if (!one_in(4))
        return ONEFLIGHT_FOREVER;
    return stress.plan.impatient && one_in(3) ? 0 : milliseconds_up_to(8);
}

static void describe(oneflight_request *request, request_parts *parts, const expectation *expected)
{
    *request = oneflight_request_for(expected->key->bytes, expected->key->size);
    atomic_init(&parts->in_use, 0);
    request->ttl = any_ttl();
    loaders_equip(request, &parts->input, expected, choose_tags(request, parts->tags));
}

static expectation prepare(oneflight_request *request, request_parts *parts, key *of,
                           oneflight_duration timeout, token *shared)
{
    expectation expected = expect(of, GET);
    describe(request, parts, &expected);
    request->timeout = expected.timeout = timeout;
    request->cancel = shared ? shared->cancel : NULL;
    expected.fired = shared ? &shared->fired : NULL;
    return expected;
}

/* ---- Blocking ---- */

/* After a close no load is helped to finish, so a get that waits for that would never return. */
static void perhaps_load_within_call(oneflight_request *request, request_parts *parts)
{
    if (request->timeout != ONEFLIGHT_FOREVER || request->cancel || stress.plan.closing ||
        !one_in(4))
        return;
    request->flags |= ONEFLIGHT_LOAD_WITHIN_CALL;
    parts->input.in_use = &parts->in_use;
}

static void check_unused(const request_parts *parts)
{
    CHECK(!counter_read(&parts->in_use), "a load within a call has outlasted that call");
}

static void get_blocking(key *of, oneflight_duration timeout, token *shared)
{
    oneflight_request request;
    request_parts parts;
    expectation expected = prepare(&request, &parts, of, timeout, shared);
    perhaps_load_within_call(&request, &parts);
    oneflight_result result;
    oneflight_status status = oneflight_get_with(stress.cache, &request, &result);
    check_unused(&parts);
    conclude(&expected, status, &result);
    token_finish(shared, status == ONEFLIGHT_ECANCELED);
}

void get_plain(void)
{
    expectation expected = expect(any_key(), GET);
    const key *of = expected.key;
    oneflight_result result;
    conclude(&expected, oneflight_get(stress.cache, of->bytes, of->size, &result), &result);
}

void get_with(void)
{
    key *of = any_key();
    oneflight_duration timeout = any_timeout();
    get_blocking(of, timeout, perhaps_token());
}

void get_many(void)
{
    oneflight_request requests[MAX_BATCH];
    request_parts parts[MAX_BATCH];
    expectation expected[MAX_BATCH];
    oneflight_result results[MAX_BATCH];
    token *shared = perhaps_token();
    size_t count = 1 + below(MAX_BATCH);
    for (size_t i = 0; i < count; i++) {
        key *of = any_key();
        oneflight_duration timeout = any_timeout();
        expected[i] = prepare(&requests[i], &parts[i], of, timeout, one_in(3) ? NULL : shared);
        perhaps_load_within_call(&requests[i], &parts[i]);
    }
    oneflight_status status = oneflight_get_many(stress.cache, requests, count, results);
    bool cancelled = false;
    for (size_t i = 0; i < count; i++) {
        check_unused(&parts[i]);
        cancelled |= results[i].status == ONEFLIGHT_ECANCELED;
        conclude(&expected[i], status == ONEFLIGHT_OK ? results[i].status : status, &results[i]);
    }
    token_finish(shared, cancelled);
}

void get_nested(void)
{
    if (one_in(8))
        get_many();
    else if (stress.plan.neighbour && one_in(3))
        get_from_neighbour();
    else if (one_in(2))
        get_with();
    else
        get_plain();
}

/* The key's queries are held for as long as this get lasts, so it has to be able to leave. */
void get_and_give_up(void)
{
    key *of = any_key();
    oneflight_latch *latch =
        need(oneflight_fake_db_hold(any_replica(), of->bytes, of->size, SIZE_MAX));
    if (one_in(2))
        get_blocking(of, milliseconds_up_to(4), NULL);
    else
        get_blocking(of, ONEFLIGHT_FOREVER, token_new());
    oneflight_latch_open(latch);
}

static void *get_until_cancelled(void *returned)
{
    get_plain();
    *(bool *)returned = true;
    return NULL;
}

void get_on_doomed_thread(void)
{
    bool returned = false;
    pthread_t thread = thread_start(get_until_cancelled, &returned);
    if (one_in(2))
        sched_yield();
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    if (!returned)
        counter_add(&stress.tally.abandoned, 1);
}

void get_if_present(void)
{
    expectation expected = expect(any_key(), GET_IF_PRESENT);
    const key *of = expected.key;
    oneflight_result result;
    oneflight_status status = oneflight_get_if_present(stress.cache, of->bytes, of->size, &result);
    conclude(&expected, status, &result);
}

void refresh(void)
{
    if (!stress.plan.refreshing)
        return;
    expectation expected = expect(any_key(), PEEK);
    oneflight_request request;
    request_parts parts;
    describe(&request, &parts, &expected);
    counter_add(&expected.key->renewals.begun, 1);
    oneflight_status status = oneflight_refresh(stress.cache, &request);
    counter_add(&expected.key->renewals.ended, 1);
    if (status == ONEFLIGHT_EBUSY)
        CHECK(stress.plan.options.max_queued_loads, "a refresh was refused with no limit in force");
    else if (status != ONEFLIGHT_OK)
        refusal_check("refresh", status, true);
}

void peek(void)
{
    key *of = any_key();
    oneflight_result result;
    look(of, &result);
    dispose(of, &result);
}

/* A reader is without a lock for nanoseconds at a time. Only a thread that does little else gets
 * preempted there often enough to meet a value that is being freed. */
void peek_in_a_burst(void)
{
    const key *of = any_key();
    self.hurried = true;
    oneflight_result result;
    for (unsigned i = 0; i < BURST; i++) {
        bool found = oneflight_peek(stress.cache, of->bytes, of->size, &result) == ONEFLIGHT_OK;
        if (found && i % 16 == 0)
            value_check(of, result.data, result.size);
        oneflight_release(&result);
        if (!found)
            break;
    }
    self.hurried = false;
}

/* ---- Async ---- */

typedef struct async_get {
    expectation expected;
    token *token;
    oneflight_queue *queue;
    unsigned *unanswered; /* its event loop's, or NULL */
} async_get;

static void async_end(record *ticket, oneflight_status status, oneflight_result *result)
{
    async_get *get = ticket->get;
    conclude(&get->expected, status, result);
    token_finish(get->token, status == ONEFLIGHT_ECANCELED);
    if (get->unanswered)
        --*get->unanswered;
    free(get);
    work_end();
}

static void on_outcome(oneflight_result *result, void *context)
{
    record *ticket = context;
    CHECK(counter_add(&ticket->ends, 1) == 1, "an async get was answered twice");
    CHECK(!ticket->get->queue || ticket->get->queue == self.queue,
          "a callback ran outside its queue");
    CHECK(ticket->get->expected.timeout > 0, "a get with no time to wait went PENDING");
    async_end(ticket, result->status, result);
    if (reentry_begin(8)) {
        operate_without_blocking();
        reentry_end();
    }
}

static void async_begin(oneflight_queue *queue, unsigned *unanswered)
{
    work_begin();
    key *of = any_key();
    async_get *get = need(malloc(sizeof *get));
    *get = (async_get){.token = perhaps_token(), .queue = queue, .unanswered = unanswered};
    oneflight_request request;
    request_parts parts;
    get->expected = prepare(&request, &parts, of, any_timeout(), get->token);
    request.queue = queue;
    record *ticket = record_new(of, 0);
    ticket->get = get;

    oneflight_result result;
    oneflight_status status =
        oneflight_get_async(stress.cache, &request, &result, on_outcome, ticket);
    if (status != ONEFLIGHT_PENDING) {
        CHECK(counter_add(&ticket->ends, 1) == 1, "an async get both returned and called back");
        async_end(ticket, status, &result);
    }
}

void get_async(void)
{
    async_begin(one_in(2) ? stress.queue : NULL, NULL);
}

void get_in_event_loop(void)
{
    oneflight_queue *queue = oneflight_queue_new();
    if (!queue)
        return; /* a thousand threads can use up the descriptors */
    unsigned count = 1 + below(MAX_BATCH);
    unsigned unanswered = count;
    for (unsigned i = 0; i < count; i++)
        async_begin(queue, &unanswered);
    while (unanswered) {
        poll(&(struct pollfd){.fd = oneflight_queue_fd(queue), .events = POLLIN}, 1, -1);
        queue_run(queue);
    }
    oneflight_queue_free(queue);
}
