/* Runs a recording again, with settings of the caller's choice. */
#include "rerun.h"

#include "cache.h"

#include <math.h>
#include <stdlib.h>

struct pending {
    int64_t ends_at;
    oneflight_load *load;
    oneflight_status status;
};

struct run {
    const struct recording *recording;
    struct trial trial;
    oneflight_cache *cache;
    int64_t now, swept_at;
    struct figures figures;
    const struct value *value;  /* what a load that starts now gives */
    const struct key *held_key; /* while the cache is being filled with what it held */
    /* The loads under way, in a binary heap with the first to end at the top. */
    struct pending *pending;
    size_t pending_count, pending_room;
    const char **tags;
    size_t tag_room;
};

static int64_t run_time(void *context)
{
    return ((const struct run *)context)->now;
}

static const char *text_of(const struct run *run, const struct key *key)
{
    return run->recording->text + key->text;
}

/* ---- Lifetimes ---- */

static oneflight_duration scaled(oneflight_duration duration, double factor)
{
    if (duration == ONEFLIGHT_FOREVER || factor == 1)
        return duration;
    return (oneflight_duration)fmax(fmin((double)duration * factor, LONGEST_TIME), 1);
}

static oneflight_duration ttl_of(const struct run *run, const struct value *value)
{
    if (!value->ttl)
        return ONEFLIGHT_NO_CACHE;
    return run->trial.ttl ? run->trial.ttl : scaled(value->ttl, run->trial.ttl_factor);
}

/* Under another TTL, a held value has the same share of its life left. Values that had no expiry
 * get shares that are spread evenly, as they would be in a cache that had been running. */
static oneflight_duration life_left(const struct run *run, const struct key *key)
{
    const struct value *value = &run->recording->values[key->held];
    oneflight_duration ttl = ttl_of(run, value), left = key->held_until > 0 ? key->held_until : 1;
    if (ttl == value->ttl)
        return left;
    if (left == ONEFLIGHT_FOREVER || value->ttl == ONEFLIGHT_FOREVER)
        return scaled(ttl, (double)(XXH3_64bits(text_of(run, key), key->size) >> 11) * 0x1p-53);
    return ttl < 0 ? ttl : scaled(ttl, (double)left / (double)value->ttl);
}

/* ---- Loads ---- */

static void add_pending(struct run *run, struct pending pending)
{
    size_t at = run->pending_count++;
    struct pending *heap = run->pending =
        grow(run->pending, &run->pending_room, run->pending_count, sizeof pending);
    for (; at && heap[(at - 1) / 2].ends_at > pending.ends_at; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = pending;
}

static struct pending take_pending(struct run *run)
{
    struct pending *heap = run->pending, first = heap[0], last = heap[--run->pending_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < run->pending_count; at = child) {
        child += child + 1 < run->pending_count && heap[child + 1].ends_at < heap[child].ends_at;
        if (last.ends_at <= heap[child].ends_at)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* Left to itself, a store would remove a few of the expired entries, and others in each run. */
static void sweep(struct run *run)
{
    if (run->swept_at != run->now) {
        run->swept_at = run->now;
        oneflight_maintain(run->cache);
    }
}

/* Moves the clock forward, and finishes the loads that end on the way. */
static void advance(struct run *run, int64_t time)
{
    while (run->pending_count && run->pending[0].ends_at <= time) {
        struct pending pending = take_pending(run);
        run->now = pending.ends_at;
        sweep(run);
        oneflight_load_finish(pending.load, pending.status);
    }
    run->now = time;
}

static oneflight_status load_value(oneflight_load *load, void *context)
{
    struct run *run = context;
    const struct value *value = run->value;
    oneflight_status status = value->status;
    if (status == ONEFLIGHT_OK) /* an object has a weight, and takes no memory */
        check(oneflight_load_set_object(load, run, value->size, NULL));
    else if (status != ONEFLIGHT_NOT_FOUND)
        status = ONEFLIGHT_ELOAD;
    oneflight_load_set_cost(load, value->cost);
    if (run->held_key) {
        oneflight_load_set_ttl(load, life_left(run, run->held_key));
        if (status != ONEFLIGHT_OK)
            oneflight_load_expire_by(load, run->held_key->held_until);
        return status;
    }
    oneflight_load_set_ttl(load, ttl_of(run, value));
    run->figures.whole.loads += !never_started(value);
    run->figures.whole.load_seconds += (double)value->loader_time / ONEFLIGHT_SECOND;
    add_pending(run, (struct pending){run->now + value->duration, load, status});
    return ONEFLIGHT_PENDING;
}

/* ---- Steps ---- */

/* Also makes the value the one that a load gives. */
static oneflight_request request_for(struct run *run, const struct key *key, uint32_t value)
{
    run->value = &run->recording->values[value];
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = text_of(run, key);
    request.key_size = key->size;
    for (const char *tag = NULL; (tag = next_tag(run->recording, run->value, tag));) {
        run->tags = grow(run->tags, &run->tag_room, request.tag_count + 1, sizeof *run->tags);
        run->tags[request.tag_count++] = tag;
    }
    request.tags = run->tags;
    return request;
}

static void count_hit(oneflight_result *result, void *context)
{
    struct figures *figures = &((struct run *)context)->figures;
    bool hit = is_hit(result->status, result->source);
    figures->whole.hits += hit;
    figures->later_hits += hit && figures->later_gets;
    oneflight_release(result);
}

static void set(struct run *run, oneflight_request request)
{
    request.ttl = ttl_of(run, run->value);
    sweep(run);
    check(oneflight_set_object_with(run->cache, &request, run, run->value->size, NULL));
}

static void get(struct run *run, const struct step *step, oneflight_request request)
{
    struct figures *figures = &run->figures;
    figures->later_gets += figures->whole.gets++ >= run->recording->live.whole.gets / 2;
    oneflight_result result;
    if (!(step->flags & OF_EVENT_NO_LOAD)) {
        if (oneflight_get_async(run->cache, &request, &result, count_hit, run) != ONEFLIGHT_PENDING)
            count_hit(&result, run);
        return;
    }
    /* A program that loads for itself would have set the value that only the live cache had. */
    if (oneflight_get_if_present(run->cache, request.key, request.key_size, &result) &&
        step->status == ONEFLIGHT_OK)
        set(run, request);
    count_hit(&result, run);
}

static void take_step_with_key(struct run *run, const struct step *step)
{
    oneflight_request request = request_for(run, &run->recording->keys[step->key], step->value);
    if (step->kind == OF_EVENT_GET && !is_refused(step))
        get(run, step, request);
    else if (step->kind == OF_EVENT_SET)
        set(run, request);
    else if (step->kind == OF_EVENT_LOAD && step->flags & OF_EVENT_REQUESTED)
        oneflight_refresh(run->cache, &request);
    else if (step->kind == OF_EVENT_TOUCH)
        oneflight_touch(run->cache, request.key, request.key_size, ttl_of(run, run->value));
    else if (step->kind == OF_EVENT_INVALIDATE_KEY)
        (step->flags & OF_EVENT_SOFT ? oneflight_expire : oneflight_invalidate)(
            run->cache, request.key, request.key_size);
}

static void take_step(struct run *run, const struct step *step)
{
    const struct value *value = &run->recording->values[step->value];
    struct trial *trial = &run->trial;
    bool soft = step->flags & OF_EVENT_SOFT;
    advance(run, step->time);
    if (has_key(step)) {
        take_step_with_key(run, step);
    } else if (step->kind == OF_EVENT_INVALIDATE_TAG) {
        const char *tag = run->recording->text + value->tags;
        (soft ? oneflight_expire_tag : oneflight_invalidate_tag)(run->cache, tag);
    } else if (step->kind == OF_EVENT_INVALIDATE_ALL) {
        (soft ? oneflight_expire_all : oneflight_clear)(run->cache);
    } else if (trial->follows_resizes) {
        *(step->flags & OF_EVENT_BYTES ? &trial->max_bytes : &trial->max_entries) = value->size;
        check(oneflight_resize(run->cache, trial->max_entries, trial->max_bytes));
    }
}

/* ---- The start ---- */

/* Returns how many of the most valued keys fit. One that is too large by itself takes no room. */
static size_t count_fitting(const struct run *run)
{
    const struct recording *recording = run->recording;
    size_t entries = run->trial.max_entries ? run->trial.max_entries : SIZE_MAX;
    size_t bytes = run->trial.max_bytes ? run->trial.max_bytes : SIZE_MAX;
    size_t count = 0;
    for (; count < recording->held_count && count < entries; count++) {
        const struct key *key = recording->by_rank[count];
        size_t charge = charge_of(recording, key, &recording->values[key->held]);
        if (charge > bytes && charge <= run->trial.max_bytes)
            break;
        bytes -= charge <= bytes ? charge : 0;
    }
    return count;
}

/* The least valued keys go in first, so that any policy evicts them first. A policy with the same
 * queues as the live one is then put into that one's state. */
static void fill(struct run *run)
{
    const struct recording *recording = run->recording;
    for (size_t i = count_fitting(run); i--;) {
        run->held_key = recording->by_rank[i];
        oneflight_request request = request_for(run, run->held_key, run->held_key->held);
        oneflight_result result;
        oneflight_get_with(run->cache, &request, &result);
        oneflight_release(&result);
    }
    run->held_key = NULL;
    if ((run->trial.eviction == ONEFLIGHT_EVICTION_RECENCY) !=
        (recording->options.eviction == ONEFLIGHT_EVICTION_RECENCY))
        return;
    of_cache_teach(run->cache, &recording->lessons);
    for (size_t i = 0; i < recording->held_count; i++) {
        const struct key *key = recording->by_place[i];
        if (key->place)
            of_cache_move(run->cache, text_of(run, key), key->size, key->place);
    }
}

struct trial recorded_trial(const struct recording *recording)
{
    const oneflight_options *options = &recording->options;
    return (struct trial){.max_entries = options->max_entries,
                          .max_bytes = options->max_bytes,
                          .follows_resizes = true,
                          .eviction = options->eviction,
                          .ttl_factor = 1};
}

struct figures rerun(const struct recording *recording, const struct trial *trial)
{
    struct run run = {.recording = recording, .trial = *trial};
    const oneflight_options *recorded = &recording->options;
    oneflight_options options = cache_options(load_value, &run);
    options.clock = run_time;
    options.clock_context = &run;
    options.nonblocking_loader = true;
    options.max_entries = trial->max_entries;
    options.max_bytes = trial->max_bytes;
    options.eviction = trial->eviction;
    options.refresh_ahead = recorded->refresh_ahead;
    options.stale_while_revalidate = recorded->stale_while_revalidate;
    options.stale_if_error = recorded->stale_if_error;
    options.not_found_ttl = recorded->not_found_ttl;
    options.error_ttl = recorded->error_ttl;
    options.idle_ttl = recorded->idle_ttl;
    check(oneflight_new(&options, &run.cache));
    fill(&run);
    for (size_t i = 0; i < recording->step_count; i++)
        take_step(&run, &recording->steps[i]);
    while (run.pending_count)
        advance(&run, run.pending[0].ends_at);
    oneflight_free(run.cache);
    free(run.pending);
    free(run.tags);
    return run.figures;
}
