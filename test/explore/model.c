/* How the model follows the events of a history. */
#include "model.h"

#include <string.h>

static int present_keys(const struct model *model)
{
    int keys = 0;
    for (int key = 0; key < KEYS; key++)
        keys |= model->entries[key].present << key;
    return keys;
}

/* Stores that overlap make room for each other, so each counts from when it is about to happen. */
void model_expect_store(struct model *model, int key)
{
    model->crowd = (int8_t)(model->crowd | 1 << key);
    model->evictions++;
    model->admitted = (int8_t)(model->admitted == NOBODY ? key : SEVERAL);
}

void model_resize(struct model *model, int max_entries)
{
    model->max_entries = (int8_t)(max_entries ? max_entries : KEYS);
    if (model->max_entries < model->tightest)
        model->tightest = model->max_entries;
    model->evictions += KEYS;
    model->admitted = SEVERAL;
}

static void begin_period(struct model *model)
{
    model->rested_at = model->now;
    model->tightest = model->max_entries;
    model->crowd = (int8_t)present_keys(model);
    model->evictions = 0;
    model->admitted = NOBODY;
}

void model_init(struct model *model, const struct program *program)
{
    memset(model, 0, sizeof *model);
    model_resize(model, program->settings.max_entries);
    begin_period(model);
}

static int running_loads(const struct model *model, const struct program *program, bool slow_only)
{
    int count = 0;
    for (int i = 0; i < program->op_count; i++)
        count += model->loads[i].started && !model->loads[i].done &&
                 (!slow_only || program->ops[i].slow);
    return count;
}

/* Whether a get_many is held up by one of its gets. */
static bool batch_waits(const struct model *model, const struct program *program, int index)
{
    for (int way = -1; way <= 1; way += 2)
        for (int i = index; in_one_batch(program, i, i + way); i += way)
            if (model->calls[i + way].stage == WAITING)
                return true;
    return false;
}

/* With no thread able to run, whatever the contract says will happen must have happened. */
static bool nothing_due(struct model *model, const struct evidence *evidence, int index)
{
    const struct program *program = evidence->program;
    const struct model_load *load = &model->loads[index];
    const struct model_call *call = &model->calls[index];
    int max_loads = program->settings.max_loads;
    bool may_queue = (max_loads && running_loads(model, program, false) >= max_loads) ||
                     running_loads(model, program, true) >= program->settings.max_threads;
    if (load->stage == FLYING && (load->done || model->closed || model->now >= load->deadline ||
                                  !(load->started || may_queue)))
        return false;
    if (load->stage == ENDED && !load->started && evidence->history->records[index].loads)
        return false; /* it ended in the queue, and yet its loader is going to run */
    if (call->stage == WAITING)
        return model->loads[call->on].stage == FLYING && model->now < call->deadline &&
               program->ops[index].timeout > 0 && !fired(model, &program->ops[index]);
    return call->stage == UNCALLED || call->stage == OVER ||
           (call->stage == SETTLED && batch_waits(model, program, index));
}

static bool rest(struct model *model, const struct evidence *evidence, const struct rest *seen)
{
    int64_t *counters = model->counters;
    counters[ENTRIES] = __builtin_popcount((unsigned)present_keys(model));
    counters[UNFINISHED] = counters[IN_FLIGHT] = 0;
    for (int i = 0; i < evidence->program->op_count; i++) {
        const struct model_load *load = &model->loads[i];
        if (!nothing_due(model, evidence, i))
            return false;
        counters[UNFINISHED] += load->stage == FLYING || (load->started && !load->done);
        counters[IN_FLIGHT] += load->stage == FLYING && !load->beaten;
    }
    begin_period(model);
    bool listening = evidence->program->settings.listener && !model->closed;
    return counters[ENTRIES] <= model->max_entries &&
           memcmp(counters, seen->counters, sizeof seen->counters) == 0 &&
           (!listening || memcmp(model->removed, seen->reported, sizeof seen->reported) == 0);
}

bool model_observe(struct model *model, const struct evidence *evidence, struct event event)
{
    const struct program *program = evidence->program;
    if (event.what == TIME_MOVED) {
        model->now = event.subject;
        return true;
    }
    if (event.what == AT_REST)
        return rest(model, evidence, &evidence->history->rests[event.subject]);
    const struct op *op = &program->ops[event.subject];
    struct model_call *call = &model->calls[event.subject];
    struct model_load *load = &model->loads[event.subject];
    switch (event.what) {
    case CALLED:
        call->stage = DECIDING;
        if (op->verb == SET && ttl_of(&program->settings, op))
            model_expect_store(model, op->key);
        return true;
    case WENT_PENDING:
        return call->stage == WAITING || call->stage >= SETTLED;
    case LOAD_STARTED:
        load->started = true;
        return load->stage != UNLED &&
               (!program->settings.max_loads || program->nests ||
                running_loads(model, program, false) <= program->settings.max_loads);
    case LOAD_DONE:
        load->done = true;
        model_expect_store(model, op->key);
        return true;
    default:
        if (call->stage != SETTLED)
            return false;
        *call = (struct model_call){.stage = OVER};
        return true;
    }
}
