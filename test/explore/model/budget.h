/*
 * The budget of loads. The model leaves open when some refreshes happen, so a history can have
 * every answer right and still flood the origin. Each load therefore has to be paid for.
 *
 * A key earns one load for each write or oneflight_refresh, each eviction and each load that stores
 * nothing, and for each get if its loads can be private. It also earns BUDGET_MULTIPLE loads in the
 * time that its shortest-lived value lasts, where plain expiry would cost one. A failed refresh is
 * paid back only once the clock has moved, for it has to back off. A key starts with
 * BUDGET_MULTIPLE loads, and cannot save up more while the cache is idle.
 */
#ifndef EXPLORE_MODEL_BUDGET_H
#define EXPLORE_MODEL_BUDGET_H

#include "history.h"

enum { BUDGET_MULTIPLE = 3 };

/* The index of the event that starts a load which its key cannot pay for, or NOBODY. */
int budget_objection(const struct program *program, const struct history *history);

#endif
