/* The public calls on a result. */
#include "flight/result.h"

const void *oneflight_result_error_object(const oneflight_result *result)
{
    struct of_entry *negative = result ? of_result_hold(result).negative : NULL;
    return negative ? of_entry_negative(negative)->object : NULL;
}

void oneflight_result_clone(const oneflight_result *result, oneflight_result *clone)
{
    if (!result || !clone || result == clone) {
        of_result_bare(result ? NULL : clone, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
        return;
    }
    struct of_hold hold = of_result_hold(result);
    of_outcome_retain(&(struct of_outcome){.value = hold.value, .negative = hold.negative});
    *clone = *result;
    of_result_set_hold(clone, hold);
}

void oneflight_release(oneflight_result *result)
{
    if (of_likely(result))
        of_result_release(result);
}
