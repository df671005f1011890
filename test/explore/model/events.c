/* How the model follows the events of a history. */
#include "model/model.h"
#include "model/move.h"

#include <string.h>

static void begin_period(struct model *model)
{
    model->rested_at = model->now;
    model->tightest = model->max_entries;
    model->crowd = (int8_t)present_keys(model);
    model->evictions = model->reservations = 0;
    model->admitted = NOBODY;
}

void model_init(struct model *model, const struct program *program)
{
    memset(model, 0, sizeof *model);
    resize(model, program->settings.max_entries);
    begin_period(model);
}

/* A get with a load within its call stays until the loader's call with that load is over. */
static bool holds_its_call(const struct model *model, const struct program *program, int index)
{
    const struct model_load *load = &model->loads[index];
    if (!program->ops[index].within || load->stage == UNLED)
        return false;
    for (int i = 0; i < program->op_count && program->settings.batch; i++)
        if (model->loads[i].started && !model->loads[i].done && program->ops[i].slow)
            return true;
    return load->stage == FLYING || (load->started && !load->done);
}

/* Whether a get_many is held up by one of its gets. */
static bool batch_waits(const struct model *model, const struct program *program, int index)
{
    for (int way = -1; way <= 1; way += 2)
        for (int i = index; in_one_batch(program, i, i + way); i += way)
            if (model->calls[i + way].stage == WAITING || holds_its_call(model, program, i + way))
                return true;
    return false;
}

/* With no thread able to run, whatever the contract says will happen must have happened. */
static bool nothing_due(struct model *model, const struct evidence *evidence,
                        const struct rest *seen, int index)
{
    const struct program *program = evidence->program;
    const struct model_load *load = &model->loads[index];
    const struct model_call *call = &model->calls[index];
    if (load->stage == FLYING &&
        (load->done || model->closed || model->now >= load->deadline ||
         !(load->started || has_reason_to_wait(model, program, seen, index))))
        return false;
    if (load->stage == ENDED && !load->started && evidence->history->records[index].loads)
        return false; /* it ended in the queue, and yet its loader is going to run */
    if (call->stage == WAITING)
        return model->loads[call->on].stage == FLYING &&
               model->now < least(call->deadline, call->slow_at) &&
               program->ops[index].timeout > 0 && !fired(model, &program->ops[index]);
    return call->stage == UNCALLED || call->stage == OVER ||
           (call->stage == SETTLED && holds_its_call(model, program, index)) ||
           ((call->stage == SETTLED || call->again) && batch_waits(model, program, index));
}

/* By a rest, each load that is over has given back its place and offered its row. */
static void settle_loads(struct model *model, const struct program *program)
{
    for (int i = 0; i < program->op_count; i++) {
        struct model_load *load = &model->loads[i];
        load->offers = false;
        load->beaten_while_waiting = load->beaten && load->waiting;
        load->has_place = load->stage == FLYING || (load->started && !load->done);
    }
}

static bool rest(struct model *model, const struct evidence *evidence, const struct rest *seen)
{
    int64_t *counters = model->counters;
    counters[ENTRIES] = __builtin_popcount((unsigned)present_keys(model));
    counters[UNFINISHED] = counters[IN_FLIGHT] = 0;
    settle_loads(model, evidence->program);
    for (int i = 0; i < evidence->program->op_count; i++) {
        const struct model_load *load = &model->loads[i];
        if (!nothing_due(model, evidence, seen, i))
            return false;
        counters[UNFINISHED] += load->has_place;
        counters[IN_FLIGHT] += load->stage == FLYING && !load->beaten && !load->solo;
    }
    for (int key = 0; key < KEYS && !model->closed; key++)
        if (is_dead(&evidence->program->settings, &model->entries[key], model->now - 1))
            return false;
    begin_period(model);
    bool listening = evidence->program->settings.listener && !model->closed;
    return counters[ENTRIES] <= model->max_entries &&
           memcmp(counters, seen->counters, sizeof seen->counters) == 0 &&
           (!listening || memcmp(model->removed, seen->reported, sizeof seen->reported) == 0);
}

/* What is dead when a store begins has to make way before anything else, so it is as good as gone.
 * That is unless a call which read the clock earlier may yet prolong its life. */
static void begin_store(struct model *model, const struct program *program, int index)
{
    bool alone = model->admitted == NOBODY;
    if (alone) /* the room of what has gone is free */
        model->crowd = (int8_t)present_keys(model);
    for (int i = 0; i < program->op_count; i++)
        alone &=
            i == index || (model->calls[i].stage != DECIDING && model->loads[i].stage != FLYING);
    for (int key = 0; key < KEYS && alone; key++)
        if (is_dead(&program->settings, &model->entries[key], model->now))
            model->crowd = (int8_t)(model->crowd & ~(1 << key));
    expect_store(model, program->ops[index].key);
}

static void move_time(struct model *model, const struct program *program, int now)
{
    model->now = (int16_t)now;
    for (int i = 0; i < program->op_count; i++)
        if (model->loads[i].has_place && now >= model->loads[i].deadline)
            model->stuck_keys = (int8_t)(model->stuck_keys | 1 << program->ops[i].key);
}

/* The pause begins at some time within the loader's call. */
static void note_pause(struct model *model, const struct op *op, bool returned)
{
    if (!returned) {
        if (!model->pausing++)
            model->pausing_at = model->now;
        return;
    }
    model->pausing--;
    model->surely_down_until = most(model->surely_down_until, model->pausing_at + op->pause);
    model->perhaps_down_until = most(model->perhaps_down_until, model->now + op->pause);
}

static bool leave_queue(struct model_load *load)
{
    bool may_start = !load->waiting || may_start_unseen(load);
    load->waiting = false;
    return load->stage != UNLED && may_start && !load->dropped;
}

bool model_observe(struct model *model, const struct evidence *evidence, struct event event)
{
    const struct program *program = evidence->program;
    if (event.what == TIME_MOVED) {
        move_time(model, program, event.subject);
        return true;
    }
    if (event.what == AT_REST)
        return rest(model, evidence, &evidence->history->rests[event.subject]);
    const struct op *op = &program->ops[event.subject];
    struct model_call *call = &model->calls[event.subject];
    struct model_load *load = &model->loads[event.subject];
    const struct record *record = &evidence->history->records[event.subject];
    switch (event.what) {
    case CALLED:
        call->stage = DECIDING;
        if (op->verb == SET && ttl_of(&program->settings, op))
            begin_store(model, program, event.subject);
        if (op->verb == INVALIDATE_TAG || op->verb == EXPIRE_TAG)
            begin_tag_write(model, program, op);
        return true;
    case WENT_PENDING:
        return call->stage == WAITING || call->stage >= SETTLED || call->again;
    case INTERCEPTED:
        load->intercepted = true;
        return leave_queue(load);
    case LOAD_STARTED:
        return leave_queue(load) && record->previous == load->previous &&
               record->tags == load->tags.all && start_load(model, program, event.subject);
    case RESERVING:
        if (program->settings.by_bytes) {
            model->reservations++;
            model->evictions++;
            model->admitted = SEVERAL;
        }
        return true;
    case PAUSING:
    case PAUSED:
        if (program->settings.origin)
            note_pause(model, op, event.what == PAUSED);
        return true;
    case ADDING_TAGS:
    case KEEPING:
        load->keeping = event.what == KEEPING;
        load->adding = load->keeping ? load->previous_tags.all : (uint8_t)op->adds;
        return true;
    case TAGS_ADDED:
        return !load->adding;
    case LOAD_DONE:
        note_load_done(model, program, event.subject);
        load->done_at = model->now;
        load->done_while_open = !model->closed;
        begin_store(model, program, event.subject);
        if (op->also)
            expect_store(model, program->ops[op->also].key);
        return true;
    default:
        if (call->stage != SETTLED)
            return false;
        *call = (struct model_call){.stage = OVER};
        return true;
    }
}
