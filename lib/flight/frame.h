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
    struct of_frame *outer;
};

extern OF_THREAD_LOCAL struct of_frame *of_frames;

/* Whether an unfinished load of this cache is waiting for this thread to return to it. */
bool of_frames_loading(const struct of_tower *tower);

static inline bool of_nested(const struct of_tower *tower)
{
    return of_frames && of_frames_loading(tower);
}

/* Records that this thread's loads are held up until `waiter` is settled. False if that can never
 * be, because its flight is held up by them. Otherwise of_frames_unblock has to follow. */
bool of_frames_block(struct of_tower *tower, struct of_waiter *waiter);
void of_frames_unblock(struct of_tower *tower, struct of_waiter *waiter);

#endif
