/*
 * The controller decides how many calls the origin gets at once, and how many keys go into a call.
 * It is a function of the reports that it has seen, and its caller provides the lock.
 */
#ifndef OF_ORIGIN_CONTROLLER_H
#define OF_ORIGIN_CONTROLLER_H

#include "origin/call_report.h"

#include <oneflight/oneflight.h>

struct of_controller {
    size_t min_calls, max_calls, limit;
    double base, sum, time_for_key;
    size_t count;
};

void of_controller_init(struct of_controller *controller, size_t min_calls, size_t max_calls);
void of_controller_observe(struct of_controller *controller, const struct of_call_report *call);
size_t of_controller_limit(const struct of_controller *controller);

/* Between 1 and `most`. A `load_timeout` that is not positive means none. */
size_t of_controller_batch_size(const struct of_controller *controller, size_t most,
                                oneflight_duration load_timeout);

#endif
