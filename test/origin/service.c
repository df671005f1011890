/* The loaders and clients of the service that service.h describes. */
#include "service.h"

enum { MOST_CALLS = 4096, MOST_LOADS = 8192 };

static struct {
    size_t first, count, open;
    char keys[64];
} calls[MOST_CALLS];
static oneflight_load *loads[MOST_LOADS]; /* NULL once answered */
static atomic_size_t call_count;
static size_t load_count;

struct answers answers;

static void take_call(oneflight_load *const *taken, size_t count, void *context)
{
    (void)context;
    size_t call = call_count;
    CHECK(call < MOST_CALLS && load_count + count <= MOST_LOADS);
    calls[call].first = load_count;
    calls[call].count = calls[call].open = count;
    char *text = calls[call].keys;
    text[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(text);
        loads[load_count++] = taken[i];
        (void)snprintf(text + used, sizeof calls[call].keys - used, "%s%s", i ? " " : "",
                       oneflight_load_key(taken[i], NULL));
    }
    call_count++;
}

static oneflight_status take_load(oneflight_load *load, void *context)
{
    take_call(&load, 1, context);
    return ONEFLIGHT_PENDING;
}

void use_service(void)
{
    options.loader = take_load;
    options.batch_loader = take_call;
    options.nonblocking_loader = true;
}

void close_service(void)
{
    if (cache)
        oneflight_close(cache);
    while (calls_open())
        answer_oldest(ONEFLIGHT_ELOAD);
    free_cache();
    if (options.origin)
        CHECK(origin_stats().running == 0 && origin_stats().queued == 0);
    oneflight_origin_free(options.origin);
    options.origin = NULL;
    call_count = load_count = 0;
    answers = (struct answers){0};
}

void use_origin(size_t min_calls, size_t max_calls, size_t flags)
{
    oneflight_origin_options given = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    close_service();
    given.min_calls = min_calls;
    given.max_calls = max_calls;
    given.flags = flags;
    given.clock = options.clock;
    given.clock_context = options.clock_context;
    CHECK_OK(oneflight_origin_new(&given, &options.origin));
}

oneflight_origin_stats origin_stats(void)
{
    oneflight_origin_stats figures = ONEFLIGHT_ORIGIN_STATS_INIT;
    CHECK_OK(oneflight_origin_get_stats(options.origin, &figures));
    return figures;
}

size_t calls_made(void)
{
    return call_count;
}

size_t calls_open(void)
{
    size_t open = 0;
    for (size_t call = 0; call < call_count; call++)
        open += calls[call].open > 0;
    return open;
}

size_t size_of_call(size_t call)
{
    CHECK(call < call_count);
    return calls[call].count;
}

const char *keys_of_call(size_t call)
{
    CHECK(call < call_count);
    return calls[call].keys;
}

oneflight_load *load_of_call(size_t call, size_t index)
{
    CHECK(index < size_of_call(call));
    return loads[calls[call].first + index];
}

void answer_load(size_t call, size_t index, oneflight_status status)
{
    oneflight_load *load = load_of_call(call, index);
    size_t size;
    const char *key = oneflight_load_key(load, &size);
    loads[calls[call].first + index] = NULL;
    calls[call].open--;
    if (status == ONEFLIGHT_OK)
        status = oneflight_load_set(load, key, size);
    else if (status == ONEFLIGHT_ELOAD)
        oneflight_load_fail(load, 42, "secret of another key");
    oneflight_load_finish(load, status);
}

void answer_call(size_t call, oneflight_status status)
{
    for (size_t i = 0; i < size_of_call(call); i++)
        if (load_of_call(call, i))
            answer_load(call, i, status);
}

void answer_oldest(oneflight_status status)
{
    size_t call = 0;
    while (call < call_count && !calls[call].open)
        call++;
    answer_call(call, status);
}

void teach_pace(oneflight_duration duration)
{
    for (size_t i = 0; i < 8; i++) {
        ask(REQUEST(numbered(9000000 + i)));
        advance(options.batch_delay);
        jump(duration);
        answer_oldest(ONEFLIGHT_OK);
    }
    call_count = load_count = 0;
    answers = (struct answers){0};
}

static void count_answer(oneflight_result *result, void *context)
{
    (void)context;
    if (result->status == ONEFLIGHT_OK)
        ++*(result->source == STALE ? &answers.stale : &answers.values);
    else if (result->status == ONEFLIGHT_EBUSY)
        answers.busy++;
    else if (result->status == ONEFLIGHT_EUNAVAILABLE)
        answers.unavailable++;
    else if (result->status == ONEFLIGHT_ETIMEDOUT || result->status == ONEFLIGHT_ELOADTIMEOUT)
        answers.timed_out++;
    else
        answers.other++;
    oneflight_release(result);
}

void ask_of(oneflight_cache *other, oneflight_request request)
{
    oneflight_result result;
    if (oneflight_get_async(other, &request, &result, count_answer, NULL) != ONEFLIGHT_PENDING)
        count_answer(&result, NULL);
}

void ask(oneflight_request request)
{
    ask_of(cache, request);
}

void ask_range(size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        ask(REQUEST(numbered(i)));
}
