/* Notes the calls and results of a run in its history. */
#include "client/notes.h"

#include "client/permits.h"
#include "client/values.h"
#include "fail.h"
#include "scheduler.h"

#include <string.h>

static void date(struct record *record, enum happening what, int index)
{
    int16_t now = seconds(time_now());
    if (what == CALLED) {
        record->called = true;
        record->called_at = now;
        record->back_at = NEVER - 1;
    } else if (what == LOAD_STARTED) {
        require(!record->loads++, "the loader of #%d runs twice", index);
    } else if (what == INTERCEPTED) {
        require(!record->intercepted++, "the load of #%d is intercepted twice", index);
    } else if (what == LOAD_DONE) {
        record->done_at = now;
    } else if ((what == WENT_PENDING || what == ANSWERED) && now < record->back_at) {
        record->back_at = now;
    }
}

void note(enum happening what, int subject)
{
    struct history *history = client.history;
    require(history->event_count < MAX_EVENTS, "the history is too long");
    history->events[history->event_count++] = (struct event){(int16_t)what, (int16_t)subject};
    if (what == TIME_MOVED)
        history->times[history->time_count++] = subject;
    else if (what != AT_REST)
        date(&history->records[subject], what, subject);
    if (client.narrate)
        history_print_event(history, client.program, history->event_count - 1);
}

void note_answer(int index, struct answer answer)
{
    struct record *record = &client.history->records[index];
    require(!record->answered++, "#%d is answered twice", index);
    record->answer = answer;
    note(ANSWERED, index);
}

void note_status(int index, oneflight_status status)
{
    note_answer(index, (struct answer){(int16_t)status, ONEFLIGHT_SOURCE_NONE, NOBODY, NOBODY, 0});
}

static struct answer answer_in(int index, const oneflight_result *result)
{
    int key = client.program->ops[index].key;
    struct answer answer = {(int16_t)result->status, (int16_t)result->source, NOBODY,
                            (int16_t)(result->error_code - 1), 0};
    if (result->data) {
        answer.value = (int16_t)value_in(result->data, result->size, key);
        answer.expires_at = seconds(result->expires_at);
    }
    require(!result->error_code || strcmp(result->error_message, "failed") == 0,
            "an error's message is corrupt");
    if (result->error_code && weight())
        require(value_in(oneflight_result_error_object(result), 0, key) == answer.error,
                "a failure has another's object");
    return answer;
}

static void release(int index, oneflight_result *result)
{
    if (result->data || result->error_code)
        schedule_call_point();
    struct answer answer = answer_in(index, result);
    require(memcmp(&answer, &client.history->records[index].answer, sizeof answer) == 0,
            "the result of #%d changed while it was held", index);
    oneflight_release(result);
}

void note_result(int index, oneflight_result *result)
{
    const struct op *op = &client.program->ops[index];
    note_answer(index, answer_in(index, result));
    oneflight_result clone;
    if (op->clone) {
        schedule_call_point();
        oneflight_result_clone(result, &clone);
        release(index, result);
        result = &clone;
    }
    if (op->hold)
        client.held[index] = (struct held){.result = *result, .present = true};
    else
        release(index, result);
}

void release_held_results(void)
{
    for (int i = 0; i < client.program->op_count; i++) {
        struct held *held = &client.held[i];
        if (held->present && !held->users) {
            held->present = false;
            release(i, &held->result);
        }
    }
}

void note_rest(void)
{
    oneflight_cache *cache = client.cache;
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    const uint64_t counters[COUNTERS] = {[HITS] = stats.hits,
                                         [JOINS] = stats.joins,
                                         [LEADS] = stats.leads,
                                         [NOT_FOUNDS] = stats.not_found,
                                         [LOAD_ERRORS] = stats.load_errors,
                                         [LOAD_TIMEOUTS] = stats.load_timeouts,
                                         [CALLER_TIMEOUTS] = stats.caller_timeouts,
                                         [CALLER_CANCELS] = stats.caller_cancels,
                                         [STALE_HITS] = stats.stale_hits,
                                         [REFRESHES] = stats.refreshes,
                                         [REJECTED] = stats.rejected,
                                         [NOT_PRESENT] = stats.not_present - client.warm_ups,
                                         [FAILED_GETS] = stats.failed_gets,
                                         [EVICTIONS] = stats.evictions,
                                         [ENTRIES] = stats.entries - (uint64_t)client.fillers,
                                         [UNFINISHED] = stats.unfinished,
                                         [IN_FLIGHT] = oneflight_in_flight_count(cache)};
    require(stats.entries || !stats.bytes, "an empty cache counts bytes");
    /* The model holds the entries to the limit, so this holds the bytes to max_bytes. */
    require(!client.program->settings.by_bytes || (stats.bytes >= stats.entries * weight() &&
                                                   stats.bytes <= bytes_for(stats.entries)),
            "the bytes do not match the entries");
    require(client.history->rest_count < MAX_RESTS, "the history is too long");
    struct rest *rest = &client.history->rests[client.history->rest_count];
    for (int i = 0; i < COUNTERS; i++)
        rest->counters[i] = (int64_t)counters[i];
    memcpy(rest->reported, client.reported, sizeof rest->reported);
    rest->calls = running_calls();
    client.fillers_throughout = client.fillers;
    note(AT_REST, client.history->rest_count++);
    check_permits_at_rest(stats.unfinished);
}
