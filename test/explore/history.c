/* Works on the history of a run, which history.h describes. */
#include "history.h"

#include <inttypes.h>
#include <oneflight/oneflight.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t history_hash(const struct history *history, const struct program *program)
{
    uint64_t hash =
        XXH3_64bits(history->records, (size_t)program->op_count * sizeof(struct record));
    hash = XXH3_64bits_withSeed(history->events,
                                (size_t)history->event_count * sizeof(struct event), hash);
    return XXH3_64bits_withSeed(history->rests, (size_t)history->rest_count * sizeof(struct rest),
                                hash);
}

int history_time_after(const struct history *history, int time)
{
    for (int i = 0; i < history->time_count; i++)
        if (history->times[i] > time)
            return history->times[i];
    return NEVER;
}

static void print_rest(const struct rest *rest)
{
    static const char *const names[COUNTERS] = {
        "hits",          "joins",           "leads",          "not_found",  "load_errors",
        "load_timeouts", "caller_timeouts", "caller_cancels", "stale_hits", "refreshes",
        "rejected",      "not_present",     "failed_gets",    "evictions",  "entries",
        "unfinished",    "in_flight"};
    static const char *const reasons[REASONS] = {"expired", "evicted", "replaced", "invalidated"};
    printf("at rest:");
    for (int i = 0; i < COUNTERS; i++)
        if (rest->counters[i])
            printf(" %s=%" PRId64, names[i], rest->counters[i]);
    for (int i = 0; i < MAX_OPS; i++)
        for (int why = 0; why < REASONS; why++)
            if (rest->reported[why] >> i & 1)
                printf(" %s=#%d", reasons[why], i);
}

static void print_answer(const struct answer *answer)
{
    static const char *const sources[] = {"", ", hit", ", joined", ", led", ", stale"};
    printf(": %s%s", oneflight_strerror((oneflight_status)answer->status), sources[answer->source]);
    if (answer->value != NOBODY)
        printf(", value #%d until %d", answer->value, answer->expires_at);
    if (answer->error != NOBODY)
        printf(", error #%d", answer->error);
}

void history_print_event(const struct history *history, const struct program *program, int index)
{
    static const char *const phrases[] = {[CALLED] = "is called",
                                          [WENT_PENDING] = "is pending",
                                          [ANSWERED] = "is answered",
                                          [INTERCEPTED] = "has its load intercepted",
                                          [RESERVING] = "has room to reserve",
                                          [PAUSING] = "has the origin to pause",
                                          [PAUSED] = "has the origin paused",
                                          [LOAD_STARTED] = "has its load started",
                                          [ADDING_TAGS] = "has tags to add",
                                          [KEEPING] = "has a value to keep",
                                          [TAGS_ADDED] = "has its tags added",
                                          [LOAD_DONE] = "has its load done"};
    struct event event = history->events[index];
    printf("  %3d ", index);
    if (event.what == TIME_MOVED) {
        printf("the time is %d", event.subject);
    } else if (event.what == AT_REST) {
        print_rest(&history->rests[event.subject]);
    } else {
        const struct op *op = &program->ops[event.subject];
        printf("#%d %s", event.subject, verb_name(op->verb));
        if (op->verb <= FOR_EACH)
            printf(" %c", 'a' + op->key);
        printf(" %s", phrases[event.what]);
        const struct record *record = &history->records[event.subject];
        if (event.what == ANSWERED)
            print_answer(&record->answer);
        if (event.what == CALLED && record->seen != NOBODY)
            printf(", if the value is #%d", record->seen);
        if (event.what == LOAD_STARTED && record->previous != NOBODY)
            printf(", after value #%d", record->previous);
        if (event.what == (op->verb == FOR_EACH ? ANSWERED : LOAD_STARTED) && record->tags)
            printf(", tagged=%d", record->tags);
    }
    printf("\n");
}
