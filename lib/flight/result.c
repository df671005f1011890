/* Fills in the program's oneflight_result from an entry or a failure. */
#include "flight/result.h"

struct of_outcome of_remembered(struct of_entry *negative)
{
    const struct of_negative *remembered = of_entry_negative(negative);
    return (struct of_outcome){.status = remembered->status,
                               .error_code = remembered->error_code,
                               .negative = negative,
                               .expires_at = of_expiry(negative)};
}

void of_outcome_serve_stale(struct of_outcome *outcome, struct of_entry *value)
{
    of_entry_retain(value);
    outcome->status = ONEFLIGHT_OK;
    outcome->value = value;
    outcome->expires_at = of_expiry(value);
    outcome->stale = true;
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
    of_entry_release(allocator, outcome->value);
    of_entry_release(allocator, outcome->negative);
}

void of_result_set_hold(oneflight_result *result, struct of_hold hold)
{
    memcpy(result->private_, &hold, sizeof hold);
}

oneflight_status of_result_fill(oneflight_result *result, const struct of_outcome *outcome,
                                oneflight_source source, of_pin *pin,
                                const oneflight_allocator *allocator)
{
    struct of_entry *value = outcome->value;
    const char *message = outcome->message ? outcome->message : "";
    if (outcome->negative)
        message = of_entry_negative(outcome->negative)->message;
    *result = (oneflight_result){.status = outcome->status,
                                 .source = outcome->stale ? ONEFLIGHT_SOURCE_STALE : source,
                                 .data = value ? of_entry_data(value) : NULL,
                                 .size = value ? of_entry_size(value) : 0,
                                 .expires_at = outcome->expires_at,
                                 .error_code = outcome->error_code,
                                 .error_message = message};
    if (value || outcome->negative)
        of_result_set_hold(result, (struct of_hold){pin, allocator, value, outcome->negative});
    return outcome->status;
}

struct of_hold of_result_hold(const oneflight_result *result)
{
    struct of_hold hold;
    memcpy(&hold, result->private_, sizeof hold);
    if (!hold.pin)
        return hold;
    struct of_entry *entry =
        (struct of_entry *)atomic_load_explicit(hold.pin, memory_order_relaxed);
    bool is_value = of_is_value(entry);
    return (struct of_hold){NULL, hold.allocator, is_value ? entry : NULL, is_value ? NULL : entry};
}

struct of_entry *of_result_value(const oneflight_result *result)
{
    return result ? of_result_hold(result).value : NULL;
}

void of_result_release_references(oneflight_result *result)
{
    struct of_hold hold = of_result_hold(result);
    if (!hold.allocator)
        return;
    of_result_forget(result); /* first, for the result may live in the object that is about to go */
    of_outcome_release(hold.allocator,
                       &(struct of_outcome){.value = hold.value, .negative = hold.negative});
}
