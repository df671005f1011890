/* Loads, from the lead to the end. */
#include "model/move.h"

int joinable(const struct move *move, int key)
{
    for (int i = 0; i < move->program->op_count; i++) {
        const struct model_load *load = &move->model->loads[i];
        if (load->stage == FLYING && !load->beaten && !load->solo &&
            move->program->ops[i].key == key)
            return i;
    }
    return NOBODY;
}

int current_load(const struct move *move)
{
    int current = joinable(move, move->op->key);
    for (int i = 0; i < move->program->op_count && current == NOBODY; i++) {
        const struct model_load *load = &move->model->loads[i];
        if (load->stage == FLYING && load->waiting && !load->solo &&
            move->program->ops[i].key == move->op->key)
            current = i;
    }
    return current;
}

/* Sets what depends on the request, on what the key has, and on the writes so far. */
static void take_stock(const struct move *move, struct model_load *load, enum cause cause)
{
    const struct model_entry *old = entry_of(move);
    uint8_t inherited = cause != BY_MISS && old->answer.value != NOBODY ? old->tags.given : 0;
    load->terms = (uint8_t)move->index;
    load->tags = given_tags(move->op->tagged | inherited);
    load->tags.to_invalidate = old->tags.to_invalidate & inherited;
    load->tags.to_expire = old->tags.to_expire & inherited;
    load->surely_written = load->perhaps_written = load->written_keys = load->written_tags = 0;
    load->keys_to_sweep = 0;
    load->row_tags = (struct model_tags){0};
    load->previous = NOBODY;
    if (is_servable(move->settings, old, stale_window(move->settings), move->time)) {
        load->previous = old->answer.value;
        load->previous_stored_by = old->stored_by;
        load->previous_expiry = old->answer.expires_at;
        load->previous_stale_limit = old->stale_limit;
        load->previous_tags = old->tags;
        load->used_at = old->used_at;
    }
}

bool lead(const struct move *move, enum cause cause)
{
    struct model_load *load = load_of(move);
    *load = (struct model_load){.stage = FLYING,
                                .cause = (uint8_t)cause,
                                .solo = current_load(move) != NOBODY,
                                .led_at = (int16_t)move->time,
                                .deadline = after(move->time, move->settings->load_timeout)};
    take_stock(move, load, cause);
    enter_queue(move);
    move->model->counters[REFRESHES] += cause != BY_MISS;
    return !move->record->loads || move->record->refreshes == (cause != BY_MISS);
}

void revive(const struct move *move, int index, enum cause cause)
{
    struct model *model = move->model;
    take_stock(move, &model->loads[index], cause);
    model->loads[index].beaten = model->loads[index].beaten_while_waiting = false;
    for (int i = 0; i < move->program->op_count; i++)
        if (model->calls[i].stage == WAITING && model->calls[i].on == index)
            model->calls[i].surely_late = 0;
}

bool is_ahead_of_need(const struct model_load *load)
{
    return load->cause == BY_HIT && load->previous != NOBODY &&
           load->led_at < load->previous_expiry;
}

/* A refresh has its whole time from its start, or from when a get joins it before that. */
void renew_deadline(const struct move *move, struct model_load *load)
{
    if (load->cause != BY_MISS && load->waiting && !load->joined && move->time < load->deadline)
        load->deadline = most(load->deadline, after(move->time, move->settings->load_timeout));
}

/* Only a refresh or a beaten load needs this move, for the moment matters to no other. The option
 * is whether it had already stopped waiting when it was beaten. */
bool stop_waiting(const struct move *move)
{
    struct model_load *load = load_of(move);
    renew_deadline(move, load);
    load->waiting = false;
    if (load->cause != BY_MISS && !load->joined && move->time >= load->deadline)
        load->beaten = true;
    load->dropped = load->beaten && !move->option;
    for (int i = 0; i < move->program->op_count; i++)
        if (move->model->calls[i].stage == WAITING && move->model->calls[i].on == move->index)
            load->dropped = false;
    return !move->option || !load->beaten_while_waiting;
}

/* Adds one tag. The option is whether a write that overlapped the lead counts as coming after it.
 */
bool add_tags(const struct move *move)
{
    struct model_load *load = load_of(move);
    uint8_t tag = load->adding & (uint8_t)-load->adding;
    load->adding ^= tag;
    load->added |= tag;
    load->tags.all |= tag;
    uint8_t outdated = load->surely_written;
    if (load->keeping) { /* a write that had yet to reach the value now has to reach the load */
        const struct model_tags *kept = &load->previous_tags;
        uint8_t under_way = tag & move->model->tags_in_writing;
        load->tags.to_invalidate |= kept->to_invalidate & under_way;
        load->tags.to_expire |= kept->to_expire & under_way;
        outdated |= (kept->to_invalidate | kept->to_expire) & ~under_way;
    }
    if (load->stage == FLYING && (move->option || outdated & tag))
        load->beaten = true;
    /* Tags with one hash are taken for each other. */
    uint8_t written = load->perhaps_written | move->model->tags_in_writing;
    return !move->option || written & (move->settings->collide ? ALL_TAGS : tag);
}

static int ttl_of_load(const struct move *move)
{
    const struct model_load *load = load_of(move);
    if (load->by_loader && move->op->private)
        return 0;
    return ttl_of(move->settings, &move->program->ops[load->terms]);
}

/* Makes an entry of the outcome. Only a loader that finishes in time can limit its expiry. */
static struct model_entry entry_for(const struct move *move)
{
    const struct model_load *load = load_of(move);
    bool limited = move->op->expire_in && load->by_loader;
    struct model_entry entry = {
        .answer = load->outcome,
        .tags = load->tags,
        .latest = limited ? after(move->record->done_at, move->op->expire_in) : NEVER,
        .stale_limit = (int16_t)move->op->limit_stale};
    if (entry.stale_limit == NEVER && load->previous != NOBODY &&
        entry.answer.value == load->previous)
        entry.stale_limit = load->previous_stale_limit;
    entry.tags.to_invalidate &= entry.tags.all;
    entry.tags.to_expire &= entry.tags.all;
    return entry;
}

static void store_value(const struct move *move, int ttl)
{
    struct model_load *load = load_of(move);
    struct model_entry *stored = entry_of(move);
    struct model_entry entry = entry_for(move);
    entry.used_at = load->ended_at;
    if (!load->joined && load->previous != NOBODY)
        entry.used_at = load->used_at;
    if (stored->present)
        use(&entry, stored->used_at);
    load->outcome.expires_at = store(move, entry, ttl, load->ended_at);
    /* A refresh that has gained little time need not be followed by another. */
    if (load->cause != BY_MISS && load->previous != NOBODY && stored->present &&
        stored->answer.expires_at < after(load->previous_expiry, ttl / 4 + 1))
        stored->must_refresh_at = stored->answer.expires_at;
}

static void store_failure(const struct move *move, int ttl)
{
    struct model_load *load = load_of(move);
    struct model_entry *old = entry_of(move);
    struct model_entry failure = entry_for(move);
    if (!is_servable(move->settings, old, stale_window(move->settings), load->ended_at)) {
        if (ttl || load->by_loader || !is_private_mark(old))
            store(move, failure, ttl, load->ended_at);
        return;
    }
    old->refresh = BACKING_OFF;
    if (ttl) {
        old->failure = failure.answer;
        old->failure.expires_at = least(after(load->ended_at, ttl), failure.latest);
        old->failure_tags = failure.tags;
    }
    if (load->joined)
        load->outcome = cover(move, load->outcome, load->ended_at);
}

static void mark_private(const struct move *move)
{
    struct model_entry mark = {.answer = bare(ONEFLIGHT_PENDING), .latest = NEVER};
    if (move->op->remember && !move->settings->cache_nothing && !entry_of(move)->present)
        store(move, mark, move->op->remember, load_of(move)->ended_at);
}

/* A solo load stores nothing. It only renews the mark, or shows that this is no longer needed. */
static void end_solo(const struct move *move)
{
    const struct model_load *load = load_of(move);
    if (!is_private_mark(entry_of(move)) || !load->by_loader)
        return;
    if (move->op->private && move->op->remember)
        entry_of(move)->answer.expires_at = after(load->ended_at, move->op->remember);
    else if (load->outcome.status >= ONEFLIGHT_OK)
        drop(move->model, move->op->key, ONEFLIGHT_REMOVAL_INVALIDATED);
}

static void end_beaten(const struct move *move)
{
    struct model_load *load = load_of(move);
    struct model_entry *old = entry_of(move);
    if (load->cause != BY_MISS && old->refresh == CLAIMED)
        old->refresh = BACKING_OFF;
    if (load->joined && load->outcome.status < 0 && old->answer.value == load->previous &&
        old->stored_by == load->previous_stored_by)
        load->outcome = cover(move, load->outcome, load->ended_at);
}

static void end(const struct move *move, struct answer outcome, int time, bool reached_origin)
{
    struct model *model = move->model;
    struct model_load *load = load_of(move);
    load->stage = ENDED;
    load->ended_at = (int16_t)time;
    load->outcome = outcome;
    model->counters[NOT_FOUNDS] += outcome.status == ONEFLIGHT_NOT_FOUND;
    model->counters[LOAD_ERRORS] += outcome.status == ONEFLIGHT_ELOAD;
    model->counters[LOAD_TIMEOUTS] += outcome.status == ONEFLIGHT_ELOADTIMEOUT;
    if (model->closed)
        return;
    load->withheld = move->settings->listener && outcome.value != NOBODY &&
                     outcome.value == load->previous &&
                     !(entry_of(move)->present && entry_of(move)->answer.value == outcome.value);
    int ttl = load->withheld ? 0 : ttl_of_load(move);
    bool remembered = ttl && reached_origin && !is_ahead_of_need(load);
    if (load->solo)
        end_solo(move);
    else if (load->beaten)
        end_beaten(move);
    else if (outcome.status == ONEFLIGHT_OK)
        store_value(move, ttl);
    else if (outcome.status == ONEFLIGHT_NOT_FOUND)
        store(move, entry_for(move), ttl ? move->settings->not_found_ttl : 0, time);
    else
        store_failure(move, remembered ? move->settings->error_ttl : 0);
    if (load->by_loader && move->op->private && !load->solo && !load->beaten)
        mark_private(move);
}

bool finish(const struct move *move)
{
    const struct op *op = move->op;
    struct model_load *load = load_of(move);
    struct answer outcome =
        value_of(op->keeps && load->previous != NOBODY ? load->previous : move->index);
    if (op->missing || op->fails)
        outcome = bare(op->fails ? ONEFLIGHT_ELOAD : ONEFLIGHT_NOT_FOUND);
    if (op->fails)
        outcome.error = (int16_t)move->index;
    load->by_loader = true;
    load->offers = op->also && outcome.status == ONEFLIGHT_OK;
    end(move, outcome, move->time, true);
    return move->time >= load->joined_at && move->time < load->deadline && load->done_while_open;
}

/* The cache may decline any row, so this move need never be made. */
bool store_row(const struct move *move)
{
    struct model_load *load = load_of(move);
    struct move on_row = *move;
    on_row.op = &move->program->ops[move->op->also];
    const struct model_entry *old = entry_of(&on_row);
    bool outranked =
        is_fresh(move->settings, old, move->time) &&
        (old->answer.status == ONEFLIGHT_OK || old->answer.status == ONEFLIGHT_NOT_FOUND);
    if (move->model->closed || outranked || joinable(move, on_row.op->key) != NOBODY ||
        load->written_keys >> on_row.op->key & 1 || load->written_tags & load->tags.all)
        return false;
    struct model_entry row = entry_for(move);
    row.answer = value_of(move->op->also);
    row.tags.to_invalidate = load->row_tags.to_invalidate & row.tags.all;
    row.tags.to_expire = load->row_tags.to_expire & row.tags.all;
    row.used_at = most(move->time, old->used_at);
    load->offers = false;
    return ttl_of_load(move) && store(&on_row, row, ttl_of_load(move), move->time) > move->time;
}

/* It is open whether a load counts as started while its loader is about to run. With an origin, one
 * that has not started has been shed, unless it was only held back by its key's other loads. */
bool time_out(const struct move *move)
{
    const struct model_load *load = load_of(move);
    bool started = move->option == TIMEOUT;
    bool shed = move->option == SHED_AT_DEADLINE;
    if (started && move->settings->error_ttl)
        expect_store(move->model, move->op->key);
    end(move, bare(shed ? ONEFLIGHT_EBUSY : ONEFLIGHT_ELOADTIMEOUT), load->deadline, started);
    if (started)
        return (!load->waiting || may_start_unseen(load)) &&
               (move->record->loads || move->record->intercepted);
    return !load->started && (move->settings->origin ? shed || load->crowded : !shed);
}

bool end_unstarted(const struct move *move)
{
    static const oneflight_status statuses[REFUSALS] = {[DROPPED] = ONEFLIGHT_ECANCELED,
                                                        [SHED] = ONEFLIGHT_EBUSY,
                                                        [ORIGIN_DOWN] = ONEFLIGHT_EUNAVAILABLE};
    const struct model *model = move->model;
    const struct model_load *load = load_of(move);
    bool in_queue = load->waiting || load->intercepted;
    /* The thread that serves the queue may have read the clock before this load was led. */
    bool down = model->pausing || model->rested_at < model->perhaps_down_until;
    /* The model does not follow which writes beat a solo load. */
    bool solo_unwanted = load->solo && load->waiting && model->calls[move->index].stage != WAITING;
    bool allowed[REFUSALS] = {[DROPPED] = load->dropped || solo_unwanted,
                              [SHED] = in_queue && may_be_shed(move),
                              [ORIGIN_DOWN] = in_queue && down};
    if (!allowed[move->option] || model->closed || move->time >= load->deadline)
        return false;
    end(move, bare(statuses[move->option]), most(move->time, load->joined_at), false);
    return true;
}

bool end_by_close(const struct move *move)
{
    end(move, bare(ONEFLIGHT_ECLOSED), move->time, false);
    return move->time < load_of(move)->deadline;
}
