/* What these suites add to the fixture: the calls with strings for keys, and loads held open. */
#ifndef TEST_JOBS_RIG_H
#define TEST_JOBS_RIG_H

#include "traffic.h"

#define CHECK_EINVAL(status) CHECK_EQ(status, ONEFLIGHT_EINVAL)
#define CHECK_CONFLICT(status) CHECK_EQ(status, ONEFLIGHT_ECONFLICT)
#define CHECK_NOT_FOUND(status) CHECK_EQ(status, ONEFLIGHT_NOT_FOUND)

/* Checks that oneflight_new would refuse this value of an option, and name the field. */
#define CHECK_OPTION_REFUSED(field, value)                                                         \
    do {                                                                                           \
        oneflight_options bad = options;                                                           \
        bad.field = (value);                                                                       \
        check_options_refused(HERE, &bad, #field);                                                 \
    } while (0)
void check_options_refused(const char *file, int line, const oneflight_options *bad,
                           const char *field);

oneflight_result get_if_present(const char *key);
oneflight_status try_set(oneflight_request request, const char *text);
oneflight_status try_set_object(oneflight_request request, struct object *object);
oneflight_status touch(const char *key, oneflight_duration ttl);
oneflight_status invalidate_if_same(const char *key, const oneflight_result *seen);
oneflight_status refresh(oneflight_request request);
void expire(const char *key);
void expire_tag(const char *tag);
void invalidate_tag(const char *tag);

/* A get whose load the test carries out itself, with any of a loader's calls. */
struct held_load {
    struct call call;
    oneflight_load *_Atomic load;
};

/* Leads a load with an async get, and returns its handle. */
oneflight_load *lead(struct held_load *held, oneflight_request request);
/* Finishes it, with the status or with the text as its value, and returns the get's result. */
oneflight_result finish(struct held_load *held, oneflight_status status);
oneflight_result finish_with(struct held_load *held, const char *text);

/* Loads "v" for the key, to expire at `deadline` whatever its TTL. */
void load_with_deadline(const char *key, int64_t deadline);

/* Leaves a remembered outcome for the key, which takes not_found_ttl or error_ttl. */
void remember(oneflight_request request, oneflight_status status);

/* Moves the clock by `duration` and runs maintenance, which also has time to reap what died. */
void outlive(oneflight_duration duration);

#endif
