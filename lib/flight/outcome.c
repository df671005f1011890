#include "flight/outcome.h"

struct of_outcome of_remembered(struct of_entry *negative)
{
    const struct of_shield *shield = of_entry_shield(negative);
    return (struct of_outcome){.status = shield->status,
                               .error_code = shield->error_code,
                               .message = of_entry_data(negative),
                               .negative = negative,
                               .expires_at = negative->expires_at};
}

void of_outcome_cover(struct of_outcome *failure, struct of_entry *value)
{
    of_entry_retain(value);
    of_entry_visit(value);
    failure->status = ONEFLIGHT_OK;
    failure->value = value;
    failure->expires_at = value->expires_at;
    failure->stale = true;
}

void of_outcome_retain(const struct of_outcome *outcome)
{
    if (outcome->value)
        of_entry_retain(outcome->value);
    if (outcome->negative)
        of_entry_retain(outcome->negative);
}

void of_outcome_release(const oneflight_allocator *allocator, const struct of_outcome *outcome)
{
    if (outcome->value)
        of_entry_release(allocator, outcome->value);
    if (outcome->negative)
        of_entry_release(allocator, outcome->negative);
}

oneflight_status of_result_fill(oneflight_result *result, const struct of_outcome *outcome,
                                oneflight_source source, const oneflight_allocator *allocator)
{
    struct of_entry *value = outcome->value;
    *result = (oneflight_result){.status = outcome->status,
                                 .source = outcome->stale ? ONEFLIGHT_SOURCE_STALE : source,
                                 .data = value ? of_entry_data(value) : NULL,
                                 .size = value ? of_entry_size(value) : 0,
                                 .expires_at = outcome->expires_at,
                                 .error_code = outcome->error_code,
                                 .error_message = outcome->message ? outcome->message : ""};
    if (value || outcome->negative) {
        struct of_hold hold = {NULL, allocator, value, outcome->negative};
        memcpy(result->private_, &hold, sizeof hold);
    }
    return outcome->status;
}

oneflight_status of_result_bare(oneflight_result *result, oneflight_status status,
                                oneflight_source source)
{
    if (result)
        *result = (oneflight_result){.status = status, .source = source, .error_message = ""};
    return status;
}

static void forget(oneflight_result *result)
{
    result->data = NULL;
    result->size = 0;
    result->error_message = "";
    memset(result->private_, 0, sizeof result->private_);
}

OF_NOINLINE static void release_references(oneflight_result *result)
{
    struct of_hold hold;
    memcpy(&hold, result->private_, sizeof hold);
    if (!hold.allocator)
        return;
    forget(result); /* first, for the result may live in the object that is about to go */
    of_outcome_release(hold.allocator,
                       &(struct of_outcome){.value = hold.value, .negative = hold.negative});
}

void oneflight_release(oneflight_result *result)
{
    if (of_unlikely(!result))
        return;
    of_pin *pin;
    memcpy(&pin, (char *)result->private_ + offsetof(struct of_hold, pin), sizeof pin);
    if (of_likely(pin)) {
        forget(result);
        of_pin_clear(pin);
    } else {
        release_references(result);
    }
}
