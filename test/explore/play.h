/* One run of a program under one schedule. */
#ifndef EXPLORE_PLAY_H
#define EXPLORE_PLAY_H

#include "history.h"
#include "scheduler.h"

/* Runs the program once on the library, under the schedule that `choose` makes. */
void play(const struct program *program, chooser *choose, bool narrate, struct history *history);

#endif
