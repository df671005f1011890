/* The state of the model. No part of it has padding, so that it can be hashed. */
#ifndef EXPLORE_MODEL_STATE_H
#define EXPLORE_MODEL_STATE_H

#include "history.h"

enum call_stage {
    UNCALLED,
    DECIDING,
    WAITING,
    CLAIMING,   /* a hit has its answer, and has yet to see whether it is to refresh the value */
    REFRESHING, /* and to start that refresh */
    SWEEPING,   /* a write is going through the keys */
    SETTLED,
    OVER
};
enum load_stage { UNLED, FLYING, ENDED };
enum refresh { WHEN_DUE, CLAIMED, BACKING_OFF /* for a time that the contract leaves open */ };
enum { UNCACHED = -1, SEVERAL = KEYS };

/* Sets of tags. */
struct model_tags {
    uint8_t all;
    uint8_t given; /* by a request, so that a refresh inherits them */
    /* A write by these tags was called when the entry or load was there, and has not returned. If
     * that carries one of them, the write has yet to deal with it. */
    uint8_t to_invalidate, to_expire;
};

struct model_entry {
    int16_t present;
    int16_t
        stored_by; /* the operation, which tells a value that a load has kept from what it was */
    struct answer answer; /* a value, a missing row or a failure */
    struct model_tags tags;
    int16_t may_refresh_at, must_refresh_at; /* between them, the budget of loads is the judge */
    int16_t refresh;
    int16_t expired_by_write; /* whatever the clock said to a write that comes later */
    int16_t latest, stale_limit, used_at;
    struct answer failure; /* a value's remembered failure to reload; stands until it expires */
    struct model_tags failure_tags;
};

struct model_call {
    uint8_t stage;
    uint8_t on; /* the load that it waits for; the value that it hit; the keys left to sweep */
    int16_t arrived_at, deadline, slow_at;
    /* The tags that were surely, and perhaps, written between the lead and this get's join. */
    uint8_t surely_late, perhaps_late;
    /* Whether its load had surely, and perhaps, started when this get joined. */
    uint8_t surely_after_start, perhaps_after_start;
    /* And whether the load's previous value had surely, and perhaps, left the cache by then. */
    uint8_t surely_after_removal, perhaps_after_removal;
    uint8_t unused;
    uint8_t again;     /* it has had to start over */
    uint8_t goes_solo; /* and that was because a load was private */
    uint8_t must_refresh;
};

enum cause { BY_MISS, BY_HIT, BY_REQUEST };

struct model_load {
    uint8_t stage, cause, beaten, solo, joined;
    uint8_t terms; /* the operation that gives it its TTL: its leader, or the last to revive it */

    /* Its way through the queue. */
    uint8_t waiting;              /* it has read nothing, and so a get revives it if it is beaten */
    uint8_t beaten_while_waiting; /* it surely was, for a rest has found it so */
    uint8_t dropped;              /* it was beaten, and nobody waited for it when its turn came */
    uint8_t crowded; /* its key had enough other loads at the lead that it may be held back */
    uint8_t nested, has_place, intercepted, started, done;
    uint8_t done_while_open; /* so that its callers may have the outcome although a close follows */
    uint8_t forgotten; /* a later load of its key has succeeded, so it may not count as stuck */

    uint8_t adding, added, keeping;
    uint8_t surely_written, perhaps_written; /* tags, since the lead */
    uint8_t by_loader;                       /* its loader decided the outcome */
    uint8_t withheld;                        /* it kept a value that the listener had heard of */

    /* Its row may be stored until the next rest, unless one of these was written since the lead. */
    uint8_t offers, written_keys, written_tags;
    uint8_t keys_to_sweep; /* by writes that began after the lead */
    struct model_tags row_tags;

    struct model_tags tags, previous_tags;
    int16_t led_at, deadline, joined_at, done_at, ended_at, used_at;
    int16_t pause_ends;  /* the origin's pause at the lead */
    int16_t retry_at;    /* the pause after its key's stuck loads */
    int16_t merge_until; /* how long it may wait for others, from the first rest that found it so */
    int16_t previous, previous_stored_by, previous_expiry, previous_stale_limit;
    struct answer outcome;
};

struct model {
    uint64_t removed[REASONS]; /* the values that were stored and have left */
    int64_t counters[COUNTERS];
    int16_t now, rested_at;
    int16_t fired_at[TOKENS]; /* the earliest that each token can have fired */
    int16_t pausing_at;
    int16_t surely_down_until, perhaps_down_until; /* by the origin's pauses */
    int8_t closed, fired, pausing;
    int8_t stuck_keys; /* those that have had a load running past its deadline */
    int8_t max_entries;
    /* Since the last rest: the lowest limit, the keys that were or may get stored, the evictions
     * that stores may yet cause, and the one key that was stored, which is safe from them. */
    int8_t tightest, crowd, evictions, admitted;
    int8_t reservations; /* since the last rest too; each takes the room of an entry */
    uint8_t tags_in_writing;
    uint8_t unused[5];
    struct model_entry entries[KEYS];
    struct model_call calls[MAX_OPS];
    struct model_load loads[MAX_OPS];
};

#endif
