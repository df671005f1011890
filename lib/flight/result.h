/* What a get comes to, and how that becomes the program's oneflight_result. */
#ifndef OF_FLIGHT_RESULT_H
#define OF_FLIGHT_RESULT_H

#include "store/lookup.h"

/* Owns a reference to each of its entries. A value beside a failing code is a stale one. */
struct of_outcome {
    oneflight_status status;
    int error_code;
    const char *message; /* a constant, for want of `negative`; or NULL */
    struct of_entry *value, *negative;
    int64_t expires_at;
    bool stale;
};

/* What a result keeps in private_. */
struct of_hold {
    of_pin *pin; /* if set, it names the result's one entry, and the two below are not used */
    const oneflight_allocator *allocator;
    struct of_entry *value, *negative;
};

_Static_assert(sizeof(struct of_hold) <= sizeof(((oneflight_result *)0)->private_), "it fits");

/* A result with a value that a pin holds. */
OF_INLINE void of_result_pinned(oneflight_result *result, oneflight_source source, const void *data,
                                size_t size, int64_t expires_at, of_pin *pin,
                                const oneflight_allocator *allocator)
{
    result->status = ONEFLIGHT_OK;
    result->source = source;
    result->data = data;
    result->size = size;
    result->expires_at = expires_at;
    result->error_code = 0;
    result->error_message = "";
    char *hold = (char *)result->private_;
    memcpy(hold + offsetof(struct of_hold, pin), &pin, sizeof pin);
    memcpy(hold + offsetof(struct of_hold, allocator), &allocator, sizeof(oneflight_allocator *));
}

/* What a result holds, with the entries filled in and no pin. */
struct of_hold of_result_hold(const oneflight_result *result);
void of_result_set_hold(oneflight_result *result, struct of_hold hold);

OF_INLINE void of_result_forget(oneflight_result *result)
{
    result->data = NULL;
    result->size = 0;
    result->error_message = "";
    memset(result->private_, 0, sizeof result->private_);
}

/* The part of of_result_release for a result without a pin. */
void of_result_release_references(oneflight_result *result);

/* No lock may be held. */
OF_INLINE void of_result_release(oneflight_result *result)
{
    of_pin *pin;
    memcpy(&pin, (char *)result->private_ + offsetof(struct of_hold, pin), sizeof pin);
    if (of_likely(pin)) {
        of_result_forget(result);
        of_pin_clear(pin);
    } else {
        of_result_release_references(result);
    }
}

/* The value that a result holds, or NULL. */
struct of_entry *of_result_value(const oneflight_result *result);

/* The status of a negative entry that is no outcome. It marks a key whose loads are private. */
#define OF_PRIVATE_MARK ONEFLIGHT_PENDING

static inline bool of_is_private_mark(struct of_entry *entry)
{
    return entry && !of_is_value(entry) && of_entry_negative(entry)->status == OF_PRIVATE_MARK;
}

/* The outcome that a negative entry remembers. It takes no reference. */
struct of_outcome of_remembered(struct of_entry *negative);

/* Turns an outcome into a stale value, and takes a reference to that. */
void of_outcome_serve_stale(struct of_outcome *outcome, struct of_entry *value);

void of_outcome_retain(const struct of_outcome *outcome);
/* No lock may be held. */
void of_outcome_release(const oneflight_allocator *allocator, const struct of_outcome *outcome);

/* The result takes over the outcome's references, or else `pin`, which stands in for its only one.
 * Returns its status. */
oneflight_status of_result_fill(oneflight_result *result, const struct of_outcome *outcome,
                                oneflight_source source, of_pin *pin,
                                const oneflight_allocator *allocator);

/* For a status that comes with nothing else. `result` may be NULL. Returns the status. */
static inline oneflight_status of_result_bare(oneflight_result *result, oneflight_status status,
                                              oneflight_source source)
{
    if (result)
        *result = (oneflight_result){.status = status, .source = source, .error_message = ""};
    return status;
}

/* What a get leaves in its result if it is unwound, so that a cleanup handler can release that. */
static inline void of_result_unwound(oneflight_result *result)
{
    of_result_bare(result, ONEFLIGHT_ECANCELED, ONEFLIGHT_SOURCE_NONE);
}

#endif
