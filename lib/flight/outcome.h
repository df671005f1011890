/* What a get comes to, and how that becomes the program's oneflight_result. */
#ifndef OF_FLIGHT_OUTCOME_H
#define OF_FLIGHT_OUTCOME_H

#include "store/store.h"

/* Owns a reference to each of its entries. A value beside a failing code is a stale one. */
struct of_outcome {
    oneflight_status status;
    int error_code;
    const char *message; /* constant, or within `negative`; NULL for none */
    struct of_entry *value, *negative;
    int64_t expires_at;
    bool stale;
};

/* What a result keeps in private_. */
struct of_hold {
    of_pin *pin; /* either this, or references */
    const oneflight_allocator *allocator;
    struct of_entry *value, *negative;
};

_Static_assert(sizeof(struct of_hold) <= sizeof(((oneflight_result *)0)->private_), "it fits");

/* Makes a pin, unless it is NULL, all that the result holds. */
OF_INLINE void of_result_pin(oneflight_result *result, of_pin *pin)
{
    memcpy((char *)result->private_ + offsetof(struct of_hold, pin), &pin, sizeof pin);
}

/* The outcome that a negative entry remembers. It takes no reference. */
struct of_outcome of_remembered(struct of_entry *negative);

/* Turns a failure into the stale value that covers for it, and takes a reference to that. */
void of_outcome_cover(struct of_outcome *failure, struct of_entry *value);

void of_outcome_retain(const struct of_outcome *outcome);
/* No lock may be held. */
void of_outcome_release(const oneflight_allocator *allocator, const struct of_outcome *outcome);

/* The result takes over the outcome's references. Returns its status. */
oneflight_status of_result_fill(oneflight_result *result, const struct of_outcome *outcome,
                                oneflight_source source, const oneflight_allocator *allocator);

/* For a status that comes with nothing else. `result` may be NULL. Returns the status. */
oneflight_status of_result_bare(oneflight_result *result, oneflight_status status,
                                oneflight_source source);

/* What a get leaves in its result if it is unwound, so that a cleanup handler can release that. */
static inline void of_result_unwound(oneflight_result *result)
{
    of_result_bare(result, ONEFLIGHT_ECANCELED, ONEFLIGHT_SOURCE_NONE);
}

#endif
