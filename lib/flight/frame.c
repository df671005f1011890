#include "flight/frame.h"

#include "flight/waiter.h"

OF_THREAD_LOCAL struct of_frame *of_frames;
OF_THREAD_LOCAL struct of_postponed *of_postponed;

static bool still_has(const struct of_frame *frame, size_t index)
{
    return of_load(&frame->loads[index]->stage, relaxed) == (int)frame->stage;
}

bool of_frames_loading(const struct of_tower *tower)
{
    for (const struct of_frame *frame = of_frames; frame; frame = frame->outer)
        for (size_t i = 0; frame->tower == tower && i < frame->count; i++)
            if (still_has(frame, i))
                return true;
    return false;
}

/*
 * A thread waits for one flight at a time, so following the waits is a walk along a chain. It ends,
 * because every wait that would have closed a loop was refused under this same lock. An ended
 * flight or a settled waiter breaks the chain: that thread is already on its way.
 */
static bool leads_back_locked(struct of_tower *tower, const struct of_waiter *waiter)
    OF_REQUIRES(tower->cycle_lock)
{
    (void)tower;
    for (const struct of_waiter *step = waiter;;) {
        oneflight_load *flight = step->flight;
        if (of_load(&step->settled, relaxed) || of_load(&flight->ended, relaxed))
            return false;
        step = flight->blocked_on;
        if (!step || step == waiter)
            return step == waiter;
    }
}

static void clear_locked(struct of_tower *tower, const struct of_waiter *waiter)
    OF_REQUIRES(tower->cycle_lock)
{
    for (const struct of_frame *frame = of_frames; frame; frame = frame->outer)
        for (size_t i = 0; frame->tower == tower && i < frame->count; i++)
            if (frame->loads[i]->blocked_on == waiter)
                frame->loads[i]->blocked_on = NULL;
}

bool of_frames_block(struct of_tower *tower, struct of_waiter *waiter)
{
    of_lock(&tower->cycle_lock);
    for (const struct of_frame *frame = of_frames; frame; frame = frame->outer)
        for (size_t i = 0; frame->tower == tower && i < frame->count; i++)
            if (still_has(frame, i))
                frame->loads[i]->blocked_on = waiter;
    bool cycle = leads_back_locked(tower, waiter);
    if (cycle)
        clear_locked(tower, waiter);
    of_unlock(&tower->cycle_lock);
    return !cycle;
}

void of_frames_unblock(struct of_tower *tower, struct of_waiter *waiter)
{
    of_lock(&tower->cycle_lock);
    clear_locked(tower, waiter);
    of_unlock(&tower->cycle_lock);
}
