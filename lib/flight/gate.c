#include "flight/gate.h"

static size_t free_slots_locked(struct of_gate *gate, size_t limit) OF_REQUIRES(gate->lock)
{
    return gate->running < limit ? limit - gate->running : 0;
}

static size_t *reservations(oneflight_load *flight)
{
    return &flight->tower->gate.reserved[flight->is_refresh ? OF_BACKGROUND : OF_AWAITED];
}

bool of_gate_admit(oneflight_load *flight, enum of_priority priority)
{
    struct of_tower *tower = flight->tower;
    struct of_gate *gate = &tower->gate;
    if (!tower->options->max_loads)
        return true;
    size_t max_queued = tower->options->max_queued_loads;
    of_lock(&gate->lock);
    /* Refreshes are not in the way of a load that someone waits for. */
    size_t ahead = 0;
    for (int lane = 0; lane <= (int)priority; lane++)
        ahead += gate->backlog.counts[lane] + gate->reserved[lane];
    size_t free_slots = free_slots_locked(gate, tower->options->max_loads);
    if (priority == OF_URGENT || ahead < free_slots) {
        flight->slot = OF_SLOT_HELD;
        gate->running++;
    } else if (!max_queued || ahead - free_slots < max_queued) {
        flight->slot = OF_SLOT_RESERVED;
        ++*reservations(flight);
    }
    of_unlock(&gate->lock);
    return flight->slot != OF_NO_SLOT;
}

static void leave_locked(struct of_gate *gate, oneflight_load *flight) OF_REQUIRES(gate->lock)
{
    if (flight->slot == OF_SLOT_HELD)
        gate->running--;
    else
        --*reservations(flight);
    flight->slot = OF_NO_SLOT;
}

struct of_task *of_gate_enter(struct of_tower *tower, struct of_task *first)
{
    struct of_gate *gate = &tower->gate;
    of_lock(&gate->lock);
    for (struct of_task *task = first; task; task = task->sibling)
        leave_locked(gate, of_task_flight(task));
    struct of_task *called_off = of_backlog_push(&gate->backlog, first);
    of_unlock(&gate->lock);
    return called_off;
}

void of_gate_leave(oneflight_load *flight)
{
    struct of_gate *gate = &flight->tower->gate;
    if (flight->slot == OF_NO_SLOT)
        return;
    of_lock(&gate->lock);
    leave_locked(gate, flight);
    of_unlock(&gate->lock);
}

struct of_task *of_gate_next(struct of_tower *tower)
{
    struct of_gate *gate = &tower->gate;
    of_lock(&gate->lock);
    size_t most = gate->backlog.counts[OF_URGENT]
                      ? SIZE_MAX
                      : free_slots_locked(gate, tower->options->max_loads);
    struct of_task *first = of_backlog_pop(&gate->backlog, most);
    for (struct of_task *task = first; task; task = task->sibling) {
        of_task_flight(task)->slot = OF_SLOT_HELD;
        gate->running++;
    }
    of_unlock(&gate->lock);
    return first;
}

void of_gate_promote(oneflight_load *flight)
{
    struct of_gate *gate = &flight->tower->gate;
    of_lock(&gate->lock);
    of_backlog_promote(&gate->backlog, &flight->task);
    of_unlock(&gate->lock);
}

bool of_gate_withdraw(oneflight_load *flight)
{
    struct of_gate *gate = &flight->tower->gate;
    of_lock(&gate->lock);
    bool withdrawn = of_backlog_withdraw(&gate->backlog, &flight->task);
    of_unlock(&gate->lock);
    return withdrawn;
}
