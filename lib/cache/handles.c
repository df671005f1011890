/* The public calls on the things that belong to no one cache: tokens, queues and origins. */
#include "flight/cancel.h"
#include "flight/event_queue.h"
#include "origin/origin.h"
#include "sys/sized.h"

/* ---- Tokens ---- */

oneflight_cancel *oneflight_cancel_new(void)
{
    return of_cancel_new();
}

void oneflight_cancel_trigger(oneflight_cancel *cancel)
{
    if (cancel)
        of_cancel_trigger(cancel);
}

void oneflight_cancel_free(oneflight_cancel *cancel)
{
    if (cancel)
        of_cancel_release(cancel);
}

/* ---- Queues ---- */

oneflight_queue *oneflight_queue_new(void)
{
    return of_queue_new();
}

int oneflight_queue_fd(const oneflight_queue *queue)
{
    return queue ? of_queue_fd(queue) : -1;
}

size_t oneflight_queue_run(oneflight_queue *queue)
{
    return queue ? of_queue_run(queue) : 0;
}

void oneflight_queue_free(oneflight_queue *queue)
{
    if (queue)
        of_queue_close(queue);
}

/* ---- Origins ---- */

/* The sizes that these structs had when they were first released. */
#define LEAST_ORIGIN_OPTIONS (offsetof(oneflight_origin_options, flags) + sizeof(size_t))
#define LEAST_ORIGIN_STATS (offsetof(oneflight_origin_stats, shed) + sizeof(uint64_t))

static const oneflight_origin_options default_origin_options = ONEFLIGHT_ORIGIN_OPTIONS_INIT;

/* Returns NULL, or the sentence that says what is wrong. */
static const char *read_origin_options(const oneflight_origin_options *given,
                                       oneflight_origin_options *options)
{
    *options = default_origin_options;
    if (given && !of_sized_read(options, given, LEAST_ORIGIN_OPTIONS))
        return "struct_size is wrong: start from ONEFLIGHT_ORIGIN_OPTIONS_INIT, and set no option "
               "that is newer than this library.";
    if (!options->min_calls)
        return "min_calls must be at least 1.";
    if (options->max_calls < options->min_calls)
        return "max_calls must not be less than min_calls.";
    if (options->flags & ~(size_t)ONEFLIGHT_ORIGIN_NO_BREAKER)
        return "flags has a bit that this library does not know.";
    return NULL;
}

oneflight_status oneflight_origin_options_init(oneflight_origin_options *options, size_t size)
{
    return of_sized_init(options, size, &default_origin_options, LEAST_ORIGIN_OPTIONS)
               ? ONEFLIGHT_OK
               : ONEFLIGHT_EINVAL;
}

const char *oneflight_origin_options_check(const oneflight_origin_options *options)
{
    oneflight_origin_options copy;
    return read_origin_options(options, &copy);
}

oneflight_status oneflight_origin_new(const oneflight_origin_options *given,
                                      oneflight_origin **origin)
{
    if (!origin)
        return ONEFLIGHT_EINVAL;
    *origin = NULL;
    oneflight_origin_options options;
    if (read_origin_options(given, &options))
        return ONEFLIGHT_EINVAL;
    *origin = of_origin_new(&options);
    return *origin ? ONEFLIGHT_OK : ONEFLIGHT_ENOMEM;
}

void oneflight_origin_free(oneflight_origin *origin)
{
    if (origin)
        of_origin_free(origin);
}

oneflight_status oneflight_origin_get_stats(oneflight_origin *origin, oneflight_origin_stats *stats)
{
    if (!origin || !stats)
        return ONEFLIGHT_EINVAL;
    oneflight_origin_stats whole;
    of_origin_read_stats(origin, &whole);
    return of_sized_write(stats, &whole, LEAST_ORIGIN_STATS) ? ONEFLIGHT_OK : ONEFLIGHT_EINVAL;
}
