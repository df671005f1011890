/* Takes a get from the first look to its result. */
#ifndef OF_CACHE_DRIVE_H
#define OF_CACHE_DRIVE_H

#include "cache/get.h"
#include "cache/hit.h"

/* Any hit on what the first look has found, still without a lock, with the refresh that it sets
 * off. If there is none, it lets go of what was found. */
bool of_try_hit(struct of_get *get, struct of_found found);

/*
 * The one loop of a get: it decides, launches any load that it has led, waits, and starts over if
 * it cannot use the outcome. Returns true once the result is final.
 *
 * Only a blocking get waits in here. Any other returns false with its waiter attached, and calls
 * this again when that has been answered.
 *
 * If this is unwound, the waiter is detached and the result holds nothing.
 */
bool of_drive(struct of_get *get);

#endif
