/* Which moves can be made, and at what times. */
#include "model/model.h"
#include "model/move.h"

/* The first move of every call. */
static bool decide(const struct move *move)
{
    if (move->op->verb > REFRESH && move->op->verb != FOR_EACH)
        return decide_write(move);
    return move->model->closed ? give_status(move, ONEFLIGHT_ECLOSED) : decide_read(move);
}

struct offer {
    const struct model *model;
    const struct history *history;
    struct move move;
    model_visitor *visit;
    void *context;
};

/* Tries a move with each of its options, and each time that the clock showed within the span. */
static bool offer(const struct offer *offer, bool (*make)(const struct move *), int options,
                  int from, int to)
{
    struct model next;
    struct move move = offer->move;
    move.model = &next;
    for (move.time = from; move.time <= to;
         move.time = history_time_after(offer->history, move.time))
        for (move.option = 0; move.option < options; move.option++) {
            next = *offer->model;
            if (make(&move) && offer->visit(&next, offer->context))
                return true;
        }
    return false;
}

static bool offer_call_moves(const struct offer *on)
{
    const struct record *record = on->move.record;
    const struct model_call *call = &on->model->calls[on->move.index];
    int now = on->model->now;
    int back_at = call->again ? NEVER - 1 : record->back_at;
    int hit_by = most(record->back_at, call->arrived_at);
    bool may_take_old = on->move.settings->stale_if_error &&
                        (least(call->slow_at, call->deadline) <= now || on->move.op->timeout <= 0);
    switch (call->stage) {
    case DECIDING:
        return offer(on, decide, 2, record->called_at, back_at);
    case WAITING:
        return offer(on, end_wait, WAIT_ENDS, may_take_old ? record->called_at : now, now);
    case CLAIMING:
        return offer(on, claim, 2, hit_by, hit_by);
    case REFRESHING:
        return offer(on, start_refresh, 2, record->called_at, now);
    case SWEEPING:
        return offer(on, sweep_on, SWEEP_OPTIONS, record->called_at, now);
    default:
        return false;
    }
}

static bool offer_load_moves(const struct offer *on)
{
    const struct model *model = on->model;
    const struct model_load *load = &model->loads[on->move.index];
    const struct record *record = on->move.record;
    if (load->adding && offer(on, add_tags, 2, 0, 0))
        return true;
    if (load->offers && offer(on, store_row, 1, record->done_at, model->now))
        return true;
    if (load->stage != FLYING)
        return load->has_place && on->move.settings->max_queued && offer(on, leave_place, 1, 0, 0);
    int since = most(model->rested_at, load->led_at);
    return (load->done && offer(on, finish, 1, record->done_at, model->now)) ||
           (load->waiting && !may_start_unseen(load) &&
            offer(on, stop_waiting, 2, since, model->now)) ||
           (!record->loads && offer(on, end_unstarted, REFUSALS, since, model->now)) ||
           (model->now >= load->deadline && offer(on, time_out, TIMEOUTS, 0, 0)) ||
           (model->closed && offer(on, end_by_close, 1, record->called_at, model->now));
}

/* Once a get's load has ended, it takes the outcome or starts over, and no other move depends on
 * when. So that move is made at once, which spares the search all the orders of many such gets. */
static bool find_forced_move(struct offer *on, struct model *next)
{
    const struct model_call *call = &on->model->calls[on->move.index];
    const struct answer *answer = &on->move.record->answer;
    if (call->stage != WAITING || on->model->loads[call->on].stage != ENDED ||
        answer->source == ONEFLIGHT_SOURCE_STALE || answer->status == ONEFLIGHT_ETIMEDOUT ||
        answer->status == ONEFLIGHT_ECANCELED || answer->status == ONEFLIGHT_EDEADLK)
        return false;
    static const enum wait_end ends[] = {BY_LOAD, BY_RESTART};
    struct move move = on->move;
    move.model = next;
    move.time = on->model->now;
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        *next = *on->model;
        move.option = (int)ends[i];
        if (end_wait(&move))
            return true;
    }
    return false;
}

static void select_op(struct offer *on, int index)
{
    on->move.index = index;
    on->move.op = &on->move.program->ops[index];
    on->move.record = &on->history->records[index];
}

bool model_moves(const struct model *model, const struct evidence *evidence, model_visitor *visit,
                 void *context)
{
    const struct program *program = evidence->program;
    struct offer on = {model,
                       evidence->history,
                       {.program = program, .settings = &program->settings},
                       visit,
                       context};
    struct model next;
    for (int i = 0; i < program->op_count; i++) {
        select_op(&on, i);
        if (find_forced_move(&on, &next))
            return visit(&next, context);
    }
    for (int i = 0; i < program->op_count; i++) {
        select_op(&on, i);
        if (offer_call_moves(&on) || offer_load_moves(&on))
            return true;
    }
    for (on.move.index = 0; on.move.index < KEYS; on.move.index++)
        if (model->entries[on.move.index].present &&
            (offer(&on, evict, 1, model->rested_at, model->now) ||
             offer(&on, remove_dead, 1, 0, 0)))
            return true;
    return false;
}
