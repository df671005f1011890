/* Checks that every load of a history has been earned. */
#include "model/budget.h"

#include <math.h>

struct budget {
    const struct program *program;
    const struct history *history;
    int now;
    struct account {
        double loads;
        int backing_off; /* failed refreshes since the clock last moved */
        int shortest_life;
    } keys[KEYS];
    bool may_time_out[MAX_OPS], done[MAX_OPS];
};

static void grant_all(struct budget *budget, double loads)
{
    for (int key = 0; key < KEYS; key++)
        budget->keys[key].loads += loads;
}

static void note_life(struct account *account, int life)
{
    if (life > 0 && life < account->shortest_life)
        account->shortest_life = life;
}

/* Evictions show only in the stats of the next rest, and those do not say whose they are. */
static void grant_evictions(struct budget *budget, int next_rest)
{
    const struct rest *rests = budget->history->rests;
    int64_t before = next_rest ? rests[next_rest - 1].counters[EVICTIONS] : 0;
    if (next_rest < budget->history->rest_count)
        grant_all(budget, (double)(rests[next_rest].counters[EVICTIONS] - before));
    else if (budget->program->settings.max_entries)
        grant_all(budget, INFINITY); /* the cache is freed before it could be asked */
}

static void rest(struct budget *budget, int index)
{
    for (int i = 0; i < budget->program->op_count; i++)
        budget->may_time_out[i] &= !budget->done[i];
    if (!budget->history->rests[index].counters[UNFINISHED])
        for (int key = 0; key < KEYS; key++)
            if (budget->keys[key].loads > BUDGET_MULTIPLE)
                budget->keys[key].loads = BUDGET_MULTIPLE;
    grant_evictions(budget, index + 1);
}

static void move_time(struct budget *budget, int now)
{
    const struct program *program = budget->program;
    for (struct account *account = budget->keys; account < budget->keys + KEYS; account++) {
        account->loads += account->backing_off;
        account->loads += (double)(BUDGET_MULTIPLE * (now - budget->now)) / account->shortest_life;
        account->backing_off = 0;
    }
    budget->now = now;
    for (int i = 0; i < program->op_count; i++) {
        if (budget->may_time_out[i] &&
            now - budget->history->records[i].called_at >= program->settings.load_timeout) {
            budget->may_time_out[i] = false;
            budget->keys[program->ops[i].key].loads++;
        }
    }
}

static bool has_private_load(const struct program *program, int key)
{
    for (int i = 0; i < program->op_count; i++)
        if (program->ops[i].key == key && program->ops[i].private)
            return true;
    return false;
}

static void call(struct budget *budget, int index)
{
    const struct op *op = &budget->program->ops[index];
    budget->may_time_out[index] = budget->history->records[index].loads;
    if (op->verb == SET || op->verb == TOUCH)
        note_life(&budget->keys[op->key], ttl_of(&budget->program->settings, op));
    if ((op->verb >= REFRESH && op->verb <= INVALIDATE) ||
        (op->verb <= MANY && has_private_load(budget->program, op->key)))
        budget->keys[op->key].loads++;
    else if (op->verb >= INVALIDATE_TAG && op->verb <= CLEAR)
        grant_all(budget, 1);
}

static void end_load(struct budget *budget, int index)
{
    const struct op *op = &budget->program->ops[index];
    struct account *account = &budget->keys[op->key];
    int ttl = ttl_of(&budget->program->settings, op);
    budget->done[index] = true;
    if (op->fails && budget->history->records[index].refreshes) {
        account->backing_off++;
    } else if (op->fails || op->missing || !ttl) {
        account->loads++;
    } else {
        note_life(account, ttl);
        note_life(account, op->expire_in);
    }
    if (op->also) {
        note_life(&budget->keys[budget->program->ops[op->also].key], ttl);
        note_life(&budget->keys[budget->program->ops[op->also].key], op->expire_in);
    }
}

int budget_objection(const struct program *program, const struct history *history)
{
    struct budget budget = {.program = program, .history = history};
    for (int key = 0; key < KEYS; key++) {
        budget.keys[key] = (struct account){.loads = BUDGET_MULTIPLE, .shortest_life = NEVER};
        note_life(&budget.keys[key], program->settings.idle_ttl);
    }
    grant_evictions(&budget, 0);
    for (int i = 0; i < history->event_count; i++) {
        struct event event = history->events[i];
        if (event.what == AT_REST)
            rest(&budget, event.subject);
        else if (event.what == TIME_MOVED)
            move_time(&budget, event.subject);
        else if (event.what == CALLED)
            call(&budget, event.subject);
        else if (event.what == LOAD_DONE)
            end_load(&budget, event.subject);
        else if (event.what == LOAD_STARTED &&
                 --budget.keys[program->ops[event.subject].key].loads < 0)
            return i;
    }
    return NOBODY;
}
