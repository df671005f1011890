/* The limit grows while a round of calls is about as quick as the quickest round, and else shrinks.
 */
#include "origin/controller.h"

enum { FIRST_LIMIT = 32, ROUND = 32 };

static void set_limit(struct of_controller *controller, size_t limit)
{
    limit = limit < controller->min_calls ? controller->min_calls : limit;
    controller->limit = limit > controller->max_calls ? controller->max_calls : limit;
}

void of_controller_init(struct of_controller *controller, size_t min_calls, size_t max_calls)
{
    *controller = (struct of_controller){.min_calls = min_calls, .max_calls = max_calls};
    set_limit(controller, FIRST_LIMIT);
}

void of_controller_observe(struct of_controller *controller, const struct of_call_report *call)
{
    if (call->failed && !call->timed_out)
        return;
    controller->sum += (double)(call->ended_at - call->started_at + 1) / (double)call->keys;
    if (++controller->count < ROUND)
        return;
    double mean = controller->time_for_key = controller->sum / ROUND;
    controller->sum = 0;
    controller->count = 0;
    size_t limit = controller->limit;
    if (controller->base <= 0 || mean < controller->base || limit == controller->min_calls)
        controller->base = mean;
    if (call->binding)
        set_limit(controller,
                  mean < 1.5 * controller->base ? limit + limit / 2 + 1 : limit * 3 / 4);
}

size_t of_controller_limit(const struct of_controller *controller)
{
    return controller->limit;
}

size_t of_controller_batch_size(const struct of_controller *controller, size_t most,
                                oneflight_duration load_timeout)
{
    double budget = (double)load_timeout / 4;
    if (load_timeout <= 0 || controller->time_for_key * (double)most <= budget)
        return most;
    return budget > controller->time_for_key ? (size_t)(budget / controller->time_for_key) : 1;
}
