/* When a load may, and when it must, wait to start. The client checks the permits themselves. */
#include "model/move.h"

enum { MOST_LOADS_OF_A_KEY = 4, FEWEST_TO_GATHER = 3, FEWEST_TO_JUDGE_PACE = 3 };

static bool is_running(const struct model_load *load)
{
    return (load->started && !load->done) || (load->intercepted && load->stage == FLYING);
}

/* ---- The loads of one key ---- */

struct crowd {
    int running, stuck;
    int retry_at;
};

/* While threads run, it is open whether the cache has seen a load start or finish. */
enum view { SURELY, PERHAPS, WHEN_AT_REST };

/* The other loads of the key that count against this one. */
static struct crowd crowd_of(const struct model *model, const struct program *program, int index,
                             int time, enum view view)
{
    struct crowd crowd = {0};
    for (int i = 0; i < program->op_count; i++) {
        const struct model_load *load = &model->loads[i];
        bool counts = view == SURELY ? load->started && !load->done && !load->forgotten
                                     : load->has_place && (!load->waiting || view == PERHAPS);
        if (i == index || program->ops[i].key != program->ops[index].key || load->solo || !counts)
            continue;
        crowd.running++;
        if (time >= load->deadline) {
            crowd.stuck++;
            crowd.retry_at = most(crowd.retry_at, load->deadline);
        }
    }
    if (crowd.stuck > 1)
        crowd.retry_at += program->settings.load_timeout << (crowd.stuck - 2);
    return crowd;
}

static bool is_crowded(const struct move *move)
{
    struct crowd crowd = crowd_of(move->model, move->program, move->index, move->time, PERHAPS);
    return crowd.stuck || crowd.running >= MOST_LOADS_OF_A_KEY;
}

/* A retry never takes its key's last permit, and all retries together take at most half. */
static bool is_held_back(const struct model *model, const struct program *program, int index)
{
    const struct settings *settings = &program->settings;
    struct crowd crowd = crowd_of(model, program, index, model->now, WHEN_AT_REST);
    if (crowd.running >= MOST_LOADS_OF_A_KEY && crowd.running > crowd.stuck)
        return true;
    if (!crowd.stuck)
        return false;
    int limit = least(settings->max_loads ? settings->max_loads : NEVER,
                      settings->origin ? settings->origin : NEVER);
    if (!settings->nonblocking && crowd.running > 1)
        limit = least(limit, settings->max_threads);
    bool others_retry = model->stuck_keys & ~(1 << program->ops[index].key);
    return model->now < crowd.retry_at || crowd.running + 1 >= limit ||
           (crowd.running > 1 && crowd.running + 1 > limit / 2) || (others_retry && limit <= 4);
}

/* ---- Entering ---- */

static bool is_nested(const struct move *move)
{
    return move->op->parent != NOBODY && move->program->ops[move->op->parent].needs;
}

void enter_queue(const struct move *move)
{
    struct model_load *load = load_of(move);
    load->waiting = load->has_place = true;
    load->nested = is_nested(move);
    load->crowded = is_crowded(move);
    load->pause_ends = move->model->surely_down_until;
    load->retry_at =
        (int16_t)crowd_of(move->model, move->program, move->index, move->time, SURELY).retry_at;
}

static int limit_of(const struct settings *settings)
{
    return least(settings->max_loads ? settings->max_loads : NEVER,
                 settings->origin && !settings->intercept ? settings->origin : NEVER);
}

/* A load that is held back has no place in the queue. */
static bool is_full(const struct move *move, bool with_crowded)
{
    int places = 0;
    for (int i = 0; i < move->program->op_count; i++) {
        const struct model_load *load = &move->model->loads[i];
        places += load->has_place && (with_crowded || !load->crowded || is_running(load));
    }
    return move->settings->max_queued && !is_nested(move) &&
           places >= limit_of(move->settings) + move->settings->max_queued;
}

bool may_refuse(const struct move *move)
{
    return is_full(move, true);
}

/* Loads may fill the queue while they wait for a thread, or for the rest of their batch. A get that
 * needs neither can then still take a free permit. */
bool must_refuse(const struct move *move)
{
    const struct settings *settings = move->settings;
    int running = 0;
    bool closing = false;
    for (int i = 0; i < move->program->op_count; i++) {
        running += is_running(&move->model->loads[i]);
        closing |= move->model->calls[i].stage == DECIDING && move->program->ops[i].verb == CLOSE;
    }
    /* A get that slips in ahead of a close may take a place which that close has freed. */
    if (closing && move->record->answer.status == ONEFLIGHT_ECLOSED)
        return false;
    bool may_pass = settings->batch || settings->max_threads <= limit_of(settings);
    return is_full(move, false) && !is_crowded(move) && !(may_pass && running < limit_of(settings));
}

bool may_have_to_wait(const struct move *move)
{
    int places = 0;
    for (int i = 0; i < move->program->op_count; i++)
        places += move->model->loads[i].has_place;
    return is_crowded(move) || move->model->perhaps_down_until || move->model->pausing ||
           (places && limit_of(move->settings) != NEVER);
}

bool leave_place(const struct move *move)
{
    load_of(move)->has_place = false;
    return load_of(move)->done || !move->record->loads;
}

/* ---- Starting ---- */

bool start_load(struct model *model, const struct program *program, int index)
{
    struct model_load *load = &model->loads[index];
    struct crowd crowd = crowd_of(model, program, index, model->now, SURELY);
    load->started = true;
    if (model->now < load->pause_ends)
        return false;
    return load->nested || load->solo ||
           (model->now >= load->retry_at && crowd.running - crowd.stuck < MOST_LOADS_OF_A_KEY);
}

/* Any load of the key that finishes may end the pause of one that is held back. */
void note_load_done(struct model *model, const struct program *program, int index)
{
    const struct op *op = &program->ops[index];
    model->loads[index].done = true;
    for (int i = 0; i < program->op_count; i++) {
        struct model_load *other = &model->loads[i];
        if (program->ops[i].key != op->key || other->stage == UNLED)
            continue;
        other->retry_at = 0;
        other->forgotten |= !op->fails && other->started;
    }
}

/* The cache judges by the loads that have finished how long one takes. It allows for several times
 * the longest of them, but sheds no load that has only just come. */
bool may_be_shed(const struct move *move)
{
    const struct model_load *load = load_of(move);
    int finished = 0;
    int longest = 0;
    for (int i = 0; i < move->program->op_count; i++) {
        const struct model_load *other = &move->model->loads[i];
        if (other->done || (other->intercepted && other->stage == ENDED)) {
            finished++;
            longest = most(longest, move->time - other->led_at);
        }
    }
    return finished >= FEWEST_TO_JUDGE_PACE && move->time > load->led_at &&
           load->deadline - move->time < 6 * longest &&
           (load->cause == BY_MISS || load->joined || !load->waiting);
}

/* ---- At rest ---- */

static bool lacks_permit(const struct model *model, const struct program *program,
                         const struct rest *seen, int index)
{
    const struct settings *settings = &program->settings;
    const struct model_load *load = &model->loads[index];
    int running = 0, waiting = 0, threads = 0;
    for (int i = 0; i < program->op_count; i++) {
        const struct model_load *other = &model->loads[i];
        running += is_running(other);
        waiting += other->stage == FLYING && other->waiting;
        threads +=
            other->started && !other->done && (program->ops[i].slow || program->ops[i].needs);
    }
    /* A nested load may use the permit of its loader a second time. */
    int lent = load->nested;
    bool gathers = settings->batch && settings->max_loads >= FEWEST_TO_GATHER && running &&
                   running + waiting > settings->max_loads;
    if (!load->intercepted && settings->max_loads &&
        (running >= settings->max_loads + lent || gathers))
        return true;
    if (!settings->nonblocking && threads >= settings->max_threads + lent)
        return true;
    bool needs_call = settings->origin && (load->intercepted || !settings->intercept);
    return needs_call && seen->calls >= settings->origin + lent;
}

/* A refresh that nobody waits for lingers for up to a second. */
static bool waits_to_merge(struct model *model, const struct program *program, int index)
{
    const struct settings *settings = &program->settings;
    struct model_load *load = &model->loads[index];
    int waiting = 0;
    for (int i = 0; i < program->op_count; i++)
        waiting += model->loads[i].stage == FLYING && !model->loads[i].started &&
                   !model->loads[i].crowded && !model->loads[i].solo &&
                   model->loads[i].intercepted == load->intercepted;
    int delay = most(settings->batch_delay, load->cause == BY_HIT && !load->joined);
    if (!load->merge_until)
        load->merge_until = after(model->now, delay);
    return delay && waiting < settings->merge && model->now < load->merge_until &&
           load->intercepted == (settings->intercept != 0);
}

bool has_reason_to_wait(struct model *model, const struct program *program, const struct rest *seen,
                        int index)
{
    const struct model_load *load = &model->loads[index];
    if (!load->waiting && !load->intercepted)
        return false;
    if (load->waiting && load->crowded && !load->nested && is_held_back(model, program, index))
        return true;
    /* While the origin is down, its loads are refused and do not wait. */
    if (model->now < model->surely_down_until &&
        (load->intercepted || !program->settings.intercept))
        return false;
    return lacks_permit(model, program, seen, index) || waits_to_merge(model, program, index);
}
