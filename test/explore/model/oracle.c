/* Searches the orders of a history's calls for one that the model allows. */
#include "model/oracle.h"

#include "hash_set.h"
#include "model/model.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_STATES = 200000 };

struct inquiry {
    struct evidence evidence;
    struct hash_set tried;
    int furthest;
    int states;
};

struct position {
    struct inquiry *inquiry;
    int event;
};

/* Counts only grow, so a model that is past those of the next rest is a dead end. */
static bool overshoots(const struct model *model, const struct history *history, int event)
{
    while (event < history->event_count && history->events[event].what != AT_REST)
        event++;
    for (int i = 0; event < history->event_count && i < ENTRIES; i++)
        if (model->counters[i] > history->rests[history->events[event].subject].counters[i])
            return true;
    return false;
}

/* The search is depth first. It makes each move as late as possible, which is nearly always right.
 */
static bool explains(struct model *model, void *context)
{
    const struct position *at = context;
    struct inquiry *inquiry = at->inquiry;
    const struct history *history = inquiry->evidence.history;
    if (at->event == history->event_count)
        return true;
    if (overshoots(model, history, at->event) ||
        !hash_set_add(&inquiry->tried, XXH3_64bits(model, sizeof *model) + (uint64_t)at->event))
        return false;
    if (++inquiry->states == MOST_STATES)
        return true;
    if (at->event > inquiry->furthest)
        inquiry->furthest = at->event;
    struct model next = *model;
    return (model_observe(&next, &inquiry->evidence, history->events[at->event]) &&
            explains(&next, &(struct position){inquiry, at->event + 1})) ||
           model_moves(model, &inquiry->evidence, explains, context);
}

int oracle_objection(const struct program *program, const struct history *history)
{
    struct inquiry inquiry = {.evidence = {program, history}};
    struct model model;
    model_init(&model, program);
    bool allowed = explains(&model, &(struct position){&inquiry, 0});
    hash_set_clear(&inquiry.tried);
    if (inquiry.states == MOST_STATES)
        return UNDECIDED;
    return allowed ? NOBODY : inquiry.furthest;
}
