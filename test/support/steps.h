/*
 * Measures work as a count. In a steps/ folder each basic block of the library calls a hook, and
 * one such call is a step. Unlike time, steps are the same on a busy machine.
 */
#ifndef TEST_STORM_STEPS_H
#define TEST_STORM_STEPS_H

#include "rig.h"

/* Returns the steps that all threads have taken so far. */
uint64_t steps(void);

/* Runs in each step, on the thread that takes it, unless it is NULL. */
extern void (*_Atomic on_step)(void);

/* Returns the most steps that this thread has taken while it held a mutex, since the last call. */
uint64_t longest_lock(void);

/* Checks that `cost`, in steps for each item, hardly grows from `count` items to ten times that. */
#define CHECK_FLAT(cost, count) check_flat(HERE, cost, count)
void check_flat(const char *file, int line, uint64_t (*cost)(size_t count), size_t count);

#endif
