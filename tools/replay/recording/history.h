/*
 * Follows each key through a recording's steps, in the order in which they ended. That shows why
 * each load happened, what the cache held at the start, and what a load would have given at the
 * time of each get. Afterwards the steps are in the order in which they began.
 */
#ifndef REPLAY_RECORDING_HISTORY_H
#define REPLAY_RECORDING_HISTORY_H

#include "recording.h"

void follow_history(struct recording *recording);

#endif
