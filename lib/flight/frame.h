/*
 * The loaders that are running on this thread, innermost first. They tell a get that it is nested,
 * and whom its wait would hold up.
 */
#ifndef OF_FLIGHT_FRAME_H
#define OF_FLIGHT_FRAME_H

#include "flight/flight.h"

struct of_frame {
    struct of_tower *tower;
    oneflight_load **loads;
    size_t count;
    enum of_stage stage; /* a load that has moved on from this is no longer the frame's */
    unsigned callout_depth;
    struct of_frame *outer;
};

extern OF_THREAD_LOCAL struct of_frame *of_frames;

/* Loads that a call on this thread has led and will start later. A get that is nested in that call
 * may need one of them, so it has them started before it sleeps. */
struct of_postponed {
    void (*start)(struct of_postponed *postponed);
    struct of_postponed *outer;
};

extern OF_THREAD_LOCAL struct of_postponed *of_postponed;

/* Whether an unfinished load of this cache is waiting for this thread to return to it. */
bool of_frames_loading(const struct of_tower *tower);

static inline bool of_nested(const struct of_tower *tower)
{
    return of_frames && of_frames_loading(tower);
}

/* How pressing a get on this thread is. One that a loader makes passes every limit. So does one
 * that will wait in a callback or listener which a loader has set off, for it holds that loader up.
 */
static inline enum of_priority of_priority_here(const struct of_tower *tower, bool waits)
{
    bool urgent = of_nested(tower) && (waits || of_frames->callout_depth == of_callout_depth());
    return urgent ? OF_URGENT : OF_AWAITED;
}

/* Records that this thread's loads are held up until `waiter` is settled. False if that can never
 * be, because its flight is held up by them. Otherwise of_frames_unblock has to follow. */
bool of_frames_block(struct of_tower *tower, struct of_waiter *waiter);
void of_frames_unblock(struct of_tower *tower, struct of_waiter *waiter);

#endif
