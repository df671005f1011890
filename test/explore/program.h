/*
 * A scenario, parsed from text such as
 *
 *     manual load_timeout=5: set a; get b timeout=2 | invalidate b, peek b | advance 5
 *
 * Settings come before the colon. Then `;` separates phases, between which everything comes to
 * rest, `|` the threads of a phase, and `,` the operations of a thread. Times are in seconds.
 */
#ifndef EXPLORE_PROGRAM_H
#define EXPLORE_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

enum { KEYS = 3, TAGS = 2, TOKENS = 2, MAX_OPS = 48, NEVER = INT16_MAX, NOBODY = -1 };
enum { ALL_KEYS = (1 << KEYS) - 1, ALL_TAGS = (1 << TAGS) - 1 };

enum verb {
    /* These name a key. */
    GET,
    ASYNC,
    MANY, /* neighbours make one oneflight_get_many */
    PEEK,
    GET_IF_PRESENT,
    REFRESH,
    SET,
    TOUCH,
    EXPIRE,
    INVALIDATE,

    FOR_EACH,       /* becomes one operation for each key, whose answer is that key's visit */
    INVALIDATE_TAG, /* the first tag, or with tagged=2 the second */
    EXPIRE_TAG,
    INVALIDATE_MATCHING, /* names the keys that match, as in `invalidate_matching ac` */
    EXPIRE_ALL,
    CLEAR,
    RESIZE,
    CANCEL,
    CLOSE,
    FREE,

    /* The rest are no calls that the model has to explain. */
    ROW, /* the row that a load offers; no scenario names it but through also=KEY */
    ADVANCE,
    FINISH,  /* waits for a pending load of the key, if one can come, and finishes it */
    RELEASE, /* the results that `hold` has held back, whichever thread got them */
    MAINTAIN,
    RUN_QUEUE,
    WATCH, /* the stats and the list of loads */
    FILL,  /* stores that many keys of no interest */
    UNFILL,
    VERBS
};

/* An operation's index is also the value that it sets or loads, and the name of its load. */
struct op {
    enum verb verb;
    int key;
    int keys; /* a bit for each key that a clear or an invalidate_matching is to remove */
    int amount;
    int phase, thread;
    int parent; /* the operation that makes this one, or NOBODY */
    int ttl, timeout;
    int token;  /* from 1 */
    int tagged; /* a bit for each tag */
    int queued;
    int hold;      /* the result, until a `release` */
    int clone;     /* the result is cloned, and the original released first */
    int if_absent; /* for a set */
    int if_same;  /* for a set or an invalidate: as the key's nearest earlier result that is held */
    int stop;     /* a for_each, at the first key */
    int keep_ttl; /* for a set */
    int within;   /* ONEFLIGHT_LOAD_WITHIN_CALL */

    /* What its loader does. */
    int missing, fails;
    int keeps;             /* the previous value, if there is one */
    int adds, early;       /* tags: just before it is done, or else as soon as it starts */
    int expire_in;         /* oneflight_load_expire_by, this long after it is done */
    int limit_stale;       /* NEVER if it sets none */
    int pending, slow;     /* it returns PENDING, or blocks, until a `finish` */
    int needs;             /* needs=KEY: it makes a blocking get, which follows in `ops` */
    int then;              /* then=KEY: its callback makes an async get, likewise */
    int also;              /* also=KEY: it offers that row, and this is the row's operation */
    int reserves;          /* it fills its value in place */
    int private, remember; /* oneflight_load_set_private, and for how long */
    int pause;             /* it pauses the origin for this long */
};

struct settings {
    /* As in oneflight_options. */
    int manual, nonblocking, cache_nothing, ttl, load_timeout, cleanup_interval, max_threads;
    int max_entries, eviction, max_loads, max_queued, max_waiters;
    int origin;             /* its fixed limit of calls, or 0 for no origin */
    int merge, batch_delay; /* the first is max_batch_size, and needs `batch` */
    int refresh;            /* halfway through the TTL */
    int stale_while_revalidate, stale_if_error, stale_if_slow, not_found_ttl, error_ttl;
    int idle_ttl; /* at most 8; half a second less, so that its slack ends before the clock moves */
    int custom_clock, listener, batch, intercept, thread_hooks;
    int batch_returns; /* the batch loader is done when it returns, and leaves out missing rows */
    int reenter;       /* the listener, destructors, visitors and filters call the cache */
    int weight;        /* in KiB; if not 0, values and failures are objects */
    int by_bytes; /* max_entries and resizes are given as max_bytes; needs a weight of 16 or more,
                     and no remembered failures or missing rows */
    int cold;     /* the search also varies how the threads take and give back their records */
    int split;    /* the number of entries at which a shard splits */
    int collide;  /* all keys have one hash */
};

struct program {
    struct settings settings;
    struct op ops[MAX_OPS];
    int op_count, phase_count;
    bool frees;
};

/* 0 if nothing is to be kept. */
static inline int ttl_of(const struct settings *settings, const struct op *op)
{
    if (op->ttl < 0 || settings->cache_nothing)
        return 0;
    return op->ttl ? op->ttl : settings->ttl ? settings->ttl : NEVER;
}

void program_parse(struct program *program, const char *text);

const char *verb_name(enum verb verb);

/* Whether two neighbours are in the same oneflight_get_many. The second may be out of range. */
bool in_one_batch(const struct program *program, int index, int neighbour);

#endif
