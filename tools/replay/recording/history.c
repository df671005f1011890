/* Works out each key's history from a recording. */
#include "history.h"

#include "cache.h"

#include <math.h>
#include <stdlib.h>

/* What is known of a key at one point of the recording. */
struct state {
    bool written;     /* a load, set or removal has happened, so what it held at first is gone */
    bool stored;      /* the live cache has an entry for it, as far as we can tell */
    bool listed;      /* the recording says what it held, so that needs no guessing */
    enum cause cause; /* of its next load, unless it is stored */
    int64_t stored_at, used_at, expires_at;
    uint32_t first_value, latest_value; /* from loads and sets */
};

struct history {
    struct recording *recording;
    struct state *states;
    int64_t swept_at;     /* the latest invalidation by tag or of everything */
    struct value typical; /* stands in for what the recording does not say about a key */
    uint64_t gets_seen, all_gets;
};

/* ---- Order ---- */

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void sort_steps(struct recording *recording)
{
    if (recording->step_count)
        qsort(recording->steps, recording->step_count, sizeof(struct step), compare_steps);
}

static int64_t beginning(const struct step *step)
{
    return step->time > step->duration ? step->time - step->duration : 0;
}

static int64_t expiry(const struct step *step, const struct value *value)
{
    return value->ttl == ONEFLIGHT_FOREVER ? ONEFLIGHT_FOREVER : step->time + value->ttl;
}

/* ---- The typical value ---- */

static int compare_durations(const void *left, const void *right)
{
    const oneflight_duration *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* It has the mean size and times, and the median TTL, since one TTL may be FOREVER. */
static struct value typical_value(const struct recording *recording)
{
    oneflight_duration *ttls = resize(NULL, recording->value_count, sizeof *ttls);
    size_t ttl_count = 0;
    double values = 0, loads = 0, size = 0, duration = 0, loader_time = 0;
    for (size_t i = 0; i < recording->step_count; i++) {
        const struct step *step = &recording->steps[i];
        const struct value *value = &recording->values[step->value];
        bool is_load = step->kind == OF_EVENT_LOAD, is_new = is_load || step->kind == OF_EVENT_SET;
        if (value->status != ONEFLIGHT_OK || !(is_new || step->kind == OF_EVENT_HELD))
            continue;
        values++;
        size += (double)value->size;
        loads += is_load;
        duration += (double)value->duration;
        loader_time += (double)value->loader_time;
        if (is_new && value->ttl)
            ttls[ttl_count++] = value->ttl;
    }
    qsort(ttls, ttl_count, sizeof *ttls, compare_durations);
    oneflight_duration default_ttl = recording->options.default_ttl;
    struct value typical = {.ttl = default_ttl ? default_ttl : ONEFLIGHT_FOREVER,
                            .size = values > 0 ? (size_t)(size / values) : 0};
    if (ttl_count)
        typical.ttl = ttls[ttl_count / 2];
    if (loads > 0) {
        typical.duration = (oneflight_duration)fmin(duration / loads, LONGEST_TIME);
        typical.cost = typical.loader_time =
            (oneflight_duration)fmin(loader_time / loads, LONGEST_TIME);
    }
    free(ttls);
    return typical;
}

/* A value that was set, or held at the start, says little about the load that would bring it back.
 * Its cost is the time of its last load, if it has one. */
static void guess_load(struct value *value, const struct value *similar)
{
    value->duration = value->cost ? value->cost : similar->duration;
    value->loader_time = value->cost ? value->cost : similar->loader_time;
    if (!value->cost)
        value->cost = similar->cost;
}

/* ---- What the cache held at the start ---- */

/* There is room for one more value for each key. */
static uint32_t add_value(struct recording *recording, struct value value)
{
    recording->values[recording->value_count] = value;
    return (uint32_t)recording->value_count++;
}

/* A hit or a removal with no earlier write shows that the key had an entry from the start. The
 * recording does not list stale values and missing rows, nor what did not fit into its file. */
static void infer_held(struct history *history, const struct step *step, size_t size)
{
    struct key *key = &history->recording->keys[step->key];
    struct state *state = &history->states[step->key];
    if (state->written || state->listed)
        return;
    if (!key->held) {
        struct value value = history->typical;
        value.status = step->status == ONEFLIGHT_NOT_FOUND ? ONEFLIGHT_NOT_FOUND : ONEFLIGHT_OK;
        key->held = add_value(history->recording, value);
    }
    if (size)
        history->recording->values[key->held].size = size;
    if (step->kind != OF_EVENT_GET || step->detail == ONEFLIGHT_SOURCE_HIT)
        key->held_until = step->time + 1;
    key->rank |= step->kind == OF_EVENT_GET;
    state->stored = true;
    state->expires_at = key->held_until;
}

/* The cache is in use while its contents are listed, so a listed value may be a new one. */
static void follow_held(struct history *history, const struct step *step)
{
    struct key *key = &history->recording->keys[step->key];
    struct state *state = &history->states[step->key];
    struct value *value = &history->recording->values[step->value];
    if (state->written)
        return;
    key->held = step->value;
    key->rank = step->detail;
    key->place = value->place;
    state->expires_at = key->held_until = expiry(step, value);
    state->listed = state->stored = true;
    guess_load(value, &history->typical);
    if (value->ttl < history->typical.ttl && history->typical.ttl != ONEFLIGHT_FOREVER)
        value->ttl = history->typical.ttl; /* the recording has only what was left of it */
}

static int compare_numbers(int a, int b, const struct key *first, const struct key *second)
{
    return a != b ? a - b : (first > second) - (first < second);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct key *a = *(struct key *const *)left, *b = *(struct key *const *)right;
    return compare_numbers(b->rank, a->rank, a, b);
}

/* The oldest values are at the front of a queue, and young ones are behind all others. */
static int position_in_queues(const struct key *key)
{
    return ((uint8_t)key->place == OF_YOUNG) * 256 - (uint8_t)(key->place >> OF_PLACE_AGE_SHIFT);
}

static int compare_places(const void *left, const void *right)
{
    const struct key *a = *(struct key *const *)left, *b = *(struct key *const *)right;
    return compare_numbers(position_in_queues(a), position_in_queues(b), a, b);
}

static struct key **list_held(struct recording *recording,
                              int (*compare)(const void *, const void *))
{
    struct key **list = resize(NULL, recording->key_count + 1, sizeof(struct key *));
    recording->held_count = 0;
    for (size_t i = 0; i < recording->key_count; i++)
        if (recording->keys[i].held)
            list[recording->held_count++] = &recording->keys[i];
    qsort(list, recording->held_count, sizeof(struct key *), compare);
    return list;
}

/* ---- Gets, loads and writes ---- */

static void follow_get(struct history *history, struct step *step)
{
    struct recording *recording = history->recording;
    struct state *state = &history->states[step->key];
    if (is_refused(step)) {
        recording->refused++;
        return;
    }
    bool hit = is_hit(step->status, step->detail);
    bool later = history->gets_seen++ >= history->all_gets / 2;
    struct tally *tally = &recording->keys[step->key].tally;
    tally->gets++;
    tally->hits += hit;
    recording->live.whole.gets++;
    recording->live.whole.hits += hit;
    recording->live.later_gets += later;
    recording->live.later_hits += later && hit;
    if (hit) {
        infer_held(history, step, 0);
        state->used_at = step->time;
    }
    step->value = state->latest_value; /* a get that waited for a load ends after that load */
}

static enum cause cause_of(const struct history *history, const struct step *load)
{
    const struct state *state = &history->states[load->key];
    oneflight_duration idle_ttl = history->recording->options.idle_ttl;
    if (load->flags & OF_EVENT_REFRESH)
        return CAUSE_REFRESH;
    if (!state->stored)
        return state->cause;
    /* No removal was reported, as none is for a missing row or a value that is merely expired. */
    if (beginning(load) >= state->expires_at ||
        (idle_ttl && beginning(load) - state->used_at >= idle_ttl))
        return CAUSE_EXPIRED;
    if (load->flags & OF_EVENT_BEATEN || history->swept_at >= state->stored_at)
        return CAUSE_INVALIDATED;
    return CAUSE_EVICTED;
}

static void count_load(struct tally *tally, const struct value *value)
{
    tally->loads++;
    tally->load_seconds += (double)value->loader_time / ONEFLIGHT_SECOND;
}

static void follow_outcome(struct history *history, const struct step *step)
{
    struct state *state = &history->states[step->key];
    if (!state->first_value)
        state->first_value = step->value;
    state->latest_value = step->value;
    state->written = true;
    if (step->flags & OF_EVENT_BEATEN) {
        state->cause = CAUSE_INVALIDATED;
    } else if (step->status < 0) {
        state->stored &= (step->flags & OF_EVENT_REFRESH) != 0;
        state->cause = CAUSE_FAILED;
    } else {
        state->stored = step->flags & OF_EVENT_STORED;
        state->cause = CAUSE_NOT_CACHEABLE;
        state->stored_at = state->used_at = step->time;
        state->expires_at = expiry(step, &history->recording->values[step->value]);
    }
}

static void follow_load(struct history *history, const struct step *step)
{
    struct recording *recording = history->recording;
    const struct value *value = &recording->values[step->value];
    if (never_started(value)) { /* the key's next load still has the cause that this one had */
        history->states[step->key].latest_value = step->value;
        return;
    }
    count_load(&recording->causes[cause_of(history, step)], value);
    count_load(&recording->keys[step->key].tally, value);
    count_load(&recording->live.whole, value);
    follow_outcome(history, step);
}

static void follow_set(struct history *history, const struct step *step)
{
    struct value *values = history->recording->values;
    uint32_t latest = history->states[step->key].latest_value;
    guess_load(&values[step->value], latest ? &values[latest] : &history->typical);
    if (!values[step->value].tags_size) { /* a set that names no tags keeps the old ones */
        uint32_t old = latest ? latest : history->recording->keys[step->key].held;
        values[step->value].tags = values[old].tags;
        values[step->value].tags_size = values[old].tags_size;
    }
    follow_outcome(history, step);
}

static void lose(struct state *state, enum cause cause)
{
    if (state->stored)
        state->cause = cause;
    state->stored = false;
}

static void follow_removal(struct history *history, const struct step *step)
{
    struct state *state = &history->states[step->key];
    infer_held(history, step, history->recording->values[step->value].size);
    state->written = true;
    /* An expired value may be reported after its successor was stored, so cause_of goes by time. */
    if (step->detail == ONEFLIGHT_REMOVAL_EVICTED)
        lose(state, CAUSE_EVICTED);
    else if (step->detail == ONEFLIGHT_REMOVAL_INVALIDATED)
        lose(state, CAUSE_INVALIDATED);
}

static void follow_step(struct history *history, struct step *step)
{
    struct state *state = &history->states[step->key];
    switch (step->kind) {
    case OF_EVENT_GET:
        follow_get(history, step);
        break;
    case OF_EVENT_LOAD:
        follow_load(history, step);
        break;
    case OF_EVENT_SET:
        follow_set(history, step);
        break;
    case OF_EVENT_REMOVAL:
        follow_removal(history, step);
        break;
    case OF_EVENT_HELD:
        follow_held(history, step);
        break;
    case OF_EVENT_TOUCH:
        state->used_at = step->time;
        state->expires_at = expiry(step, &history->recording->values[step->value]);
        break;
    case OF_EVENT_INVALIDATE_KEY:
        if (step->time < state->expires_at)
            lose(state, CAUSE_INVALIDATED);
        break;
    case OF_EVENT_INVALIDATE_TAG:
    case OF_EVENT_INVALIDATE_ALL:
        history->swept_at = step->time;
        break;
    default:
        break;
    }
}

/* Chooses the value for a get that came before the key's first load or set. */
static uint32_t earliest_value(const struct history *history, uint32_t key, uint32_t typical)
{
    if (history->states[key].first_value)
        return history->states[key].first_value;
    return history->recording->keys[key].held ? history->recording->keys[key].held : typical;
}

void follow_history(struct recording *recording)
{
    struct history history = {
        .recording = recording, .swept_at = -1, .typical = typical_value(recording)};
    size_t states = recording->key_count + 1; /* a step without a key has the number 0 */
    history.states =
        memset(resize(NULL, states, sizeof(struct state)), 0, states * sizeof(struct state));
    recording->values = resize(recording->values, recording->value_count + recording->key_count + 1,
                               sizeof(struct value));
    uint32_t typical = add_value(recording, history.typical);
    recording->typical_ttl = history.typical.ttl;

    sort_steps(recording);
    struct step *steps = recording->steps;
    for (size_t i = 0; i < recording->step_count; i++)
        history.all_gets += steps[i].kind == OF_EVENT_GET && !is_refused(&steps[i]);
    for (size_t i = 0; i < recording->step_count; i++)
        follow_step(&history, &steps[i]);
    for (size_t i = 0; i < recording->step_count; i++) {
        if (steps[i].kind == OF_EVENT_GET && !steps[i].value)
            steps[i].value = earliest_value(&history, steps[i].key, typical);
        recording->span = steps[i].time;
        steps[i].time = beginning(&steps[i]);
        steps[i].order = (uint32_t)i;
    }
    sort_steps(recording);
    recording->by_rank = list_held(recording, compare_ranks);
    recording->by_place = list_held(recording, compare_places);
    free(history.states);
}
