/* A recording held in memory: what the live cache did, and what a replay needs to do it again. */
#ifndef REPLAY_RECORDING_RECORDING_H
#define REPLAY_RECORDING_RECORDING_H

#include "decoder.h"
#include "record/policy_state.h"

#include <string.h>

/* What a load or a set gave a key, or what the key had at the start. */
struct value {
    oneflight_status status;
    size_t size;
    oneflight_duration duration; /* from the lead to the end of its load */
    oneflight_duration loader_time, cost;
    oneflight_duration ttl; /* 0 if it may not be cached */
    uint32_t place;         /* that a held value had in the eviction policy, or 0 */
    size_t tags, tags_size; /* where the tags are in the recording's text */
};

/* Values are numbered from 1. */
enum { NO_VALUE };

struct step {
    int64_t time;
    oneflight_duration duration; /* of a get or a load */
    uint32_t key;
    uint32_t value; /* for a get, the value that a load would have given at that time */
    uint32_t order; /* breaks ties of time */
    uint8_t kind, flags, detail;
    int8_t status;
};

enum cause {
    CAUSE_NEVER_SEEN,
    CAUSE_EXPIRED,
    CAUSE_EVICTED,
    CAUSE_INVALIDATED,
    CAUSE_NOT_CACHEABLE,
    CAUSE_FAILED,
    CAUSE_REFRESH,
    CAUSES
};

/* A hit is a get that was answered from the cache, with a value or a remembered missing row. */
struct tally {
    uint64_t gets, hits, loads;
    double load_seconds;
};

struct key {
    size_t text, size;
    struct tally tally;
    /* What the cache held for it when the recording began. */
    uint32_t held;
    uint8_t rank;
    uint32_t place;
    int64_t held_until;
};

/* The figures of the live cache or of a replay. */
struct figures {
    struct tally whole;
    uint64_t later_gets, later_hits; /* of the second half of the gets */
};

struct recording {
    enum ending ending;
    uint64_t lost, unix_time;
    bool all_held;             /* it lists every value that the cache held at the start */
    oneflight_options options; /* those that decide what is a hit */
    struct of_lessons lessons;

    size_t step_count, key_count, value_count, text_size;
    struct step *steps; /* by the time at which each began */
    struct key *keys;
    struct value *values;
    char *text; /* of keys and tags */

    /* history.c works these out. */
    oneflight_duration span;
    oneflight_duration typical_ttl; /* the median; may be FOREVER */
    struct figures live;
    struct tally causes[CAUSES];
    uint64_t refused; /* gets that reached neither an entry nor a load; they count nowhere else */
    size_t held_count;
    /* The keys that have a held value, twice. The most valued come first in one list, and the other
     * has the order of the policy's queues. */
    struct key **by_rank, **by_place;
};

/* Whether a file that begins with this byte is meant to be a recording. */
static inline bool is_recording(int first_byte)
{
    return first_byte == OF_RECORDING_SIGNATURE >> 56;
}

/* Reads as much as it can. `ending` says why that was all. */
void recording_read(struct recording *recording, FILE *file);
void recording_free(struct recording *recording);

static inline bool is_hit(oneflight_status status, unsigned source)
{
    return status >= 0 && (source == ONEFLIGHT_SOURCE_HIT || source == ONEFLIGHT_SOURCE_STALE);
}

static inline bool has_key(const struct step *step)
{
    return step->kind != OF_EVENT_INVALIDATE_TAG && step->kind != OF_EVENT_INVALIDATE_ALL &&
           step->kind != OF_EVENT_RESIZE;
}

/* Whether this is a get that reached neither an entry nor a load. */
static inline bool is_refused(const struct step *step)
{
    return step->detail == ONEFLIGHT_SOURCE_NONE && step->status < 0;
}

/* Whether the load of this value was shed or found its origin down, and so sent no query. */
static inline bool never_started(const struct value *value)
{
    return value->status == ONEFLIGHT_EBUSY || value->status == ONEFLIGHT_EUNAVAILABLE;
}

/* Goes through a value's tags, from NULL to NULL. */
static inline const char *next_tag(const struct recording *recording, const struct value *value,
                                   const char *tag)
{
    const char *first = recording->text + value->tags;
    tag = tag ? tag + strlen(tag) + 1 : first;
    return tag < first + value->tags_size ? tag : NULL;
}

/* The max_bytes that a key takes with this value. */
size_t charge_of(const struct recording *recording, const struct key *key,
                 const struct value *value);

#endif
