/*
 * Work as a count. In this suite each basic block of the library calls a hook, and one such call is
 * a step. Unlike time, steps are the same on a busy machine.
 */
#ifndef TEST_STORM_STEPS_H
#define TEST_STORM_STEPS_H

#include "traffic.h"

/* Those of all threads so far. */
uint64_t steps(void);

/* Runs in each step, on the thread that takes it, unless it is NULL. */
extern void (*_Atomic on_step)(void);

/* The most steps that this thread has taken without letting go of a mutex, since the last call. */
uint64_t longest_lock(void);

/* The times that this thread has gone to sleep. */
long sleeps(void);

/* Checks that `cost`, in steps for each item, hardly grows from `count` items to ten times that. */
#define CHECK_FLAT(cost, count) check_flat(HERE, cost, count)
void check_flat(const char *file, int line, uint64_t (*cost)(size_t count), size_t count);

#endif
