/* What a cache reports about itself while it is observed or recorded. */
#ifndef OF_STORE_EVENT_H
#define OF_STORE_EVENT_H

#include <oneflight/oneflight.h>

/* Recordings store the numbers of these kinds and flags, so they can never change. */
enum of_event_kind {
    /* An observer is told of these four, which are in the order of oneflight_event_kind. */
    OF_EVENT_GET = 1,
    OF_EVENT_LOAD,
    OF_EVENT_SET,
    OF_EVENT_REMOVAL,

    /* A replay needs these too, because a cache of another size holds other keys. */
    OF_EVENT_TOUCH,
    OF_EVENT_INVALIDATE_KEY,
    OF_EVENT_INVALIDATE_TAG, /* the key is the tag */
    OF_EVENT_INVALIDATE_ALL,
    OF_EVENT_RESIZE, /* the size is a new max_entries, or with OF_EVENT_BYTES a new max_bytes */

    /* The recorder makes these itself. */
    OF_EVENT_SETTING, /* the key is the name of an option, and the size is its value */
    OF_EVENT_HELD,    /* a value that the cache had when the recording began */
    OF_EVENT_LOST,    /* the size is the number of events that have been dropped so far */
    OF_EVENT_END
};

enum {
    OF_EVENT_STORED = 1,    /* the outcome of this load or set went into the cache */
    OF_EVENT_BEATEN = 2,    /* a write overtook this load */
    OF_EVENT_REFRESH = 4,   /* this load is a refresh */
    OF_EVENT_REQUESTED = 8, /* and oneflight_refresh started it */
    OF_EVENT_NO_LOAD = 16,  /* this get is a oneflight_get_if_present */
    OF_EVENT_SOFT = 32,     /* this invalidation only makes values expire */
    OF_EVENT_BYTES = 64,
    OF_EVENT_FULL = 128,       /* the recording ended because its file was full */
    OF_EVENT_BY_OBSERVER = 256 /* the observer caused this event, and so is not told of it */
};

struct of_event {
    enum of_event_kind kind;
    unsigned flags;
    oneflight_status status;
    unsigned detail; /* the source of a get, the reason for a removal, or a held value's rank */
    const void *key;
    size_t key_size;
    uint64_t size; /* of the value; for an object, its weight */
    bool is_object;
    int64_t time;
    oneflight_duration duration; /* since the get began, or since the load was led */
    oneflight_duration loader_time, cost;
    oneflight_duration ttl; /* from `time`; 0 for an outcome that may not be cached */
    uint32_t place;         /* of a held value in the eviction policy; see of_policy_place */
    /* The tags are either in this array or those of this load. */
    const char *const *tags;
    size_t tag_count;
    const oneflight_load *tagged_load;
};

#endif
