/* What a program could see of one run. Times are in seconds. Nothing here has padding, so that a
 * history can be hashed. */
#ifndef EXPLORE_HISTORY_H
#define EXPLORE_HISTORY_H

#include "program.h"

enum { MAX_EVENTS = 512, MAX_RESTS = 2 * MAX_OPS, REASONS = 4 /* of oneflight_removal */ };

enum happening {
    CALLED,
    WENT_PENDING, /* oneflight_get_async has returned PENDING */
    ANSWERED,     /* the call has returned its outcome, or its callback has come */
    INTERCEPTED,
    LOAD_STARTED,
    ADDING_TAGS, /* the loader is about to call oneflight_load_add_tag */
    KEEPING,     /* or oneflight_load_keep */
    TAGS_ADDED,  /* and either has returned */
    RESERVING,   /* the loader is about to call oneflight_load_reserve */
    PAUSING,     /* or oneflight_load_pause_origin */
    PAUSED,      /* and that has returned */
    LOAD_DONE,   /* the loader is about to return its outcome, or to finish the load */
    TIME_MOVED,
    AT_REST, /* no thread can run */
};

struct event {
    int16_t what;
    int16_t subject; /* an operation; the new time; an index into `rests` */
};

struct answer {
    int16_t status, source;
    int16_t value; /* the operation that made it, or NOBODY */
    int16_t error; /* the operation whose loader failed, or NOBODY */
    int16_t expires_at;
};

struct record {
    struct answer answer;
    int16_t called, answered, intercepted, loads; /* whether these ever happen */
    int16_t called_at, back_at; /* the call can have read the clock at any time between these */
    int16_t done_at;
    int16_t refreshes; /* its load is a background one */
    int16_t previous;  /* the value that its load was shown, or NOBODY */
    int16_t tags;      /* those of its load at the start, or of the entry that it visited */
    int16_t seen;      /* the value that its condition names, or NOBODY */
};

enum counter {
    HITS,
    JOINS,
    LEADS,
    NOT_FOUNDS,
    LOAD_ERRORS,
    LOAD_TIMEOUTS,
    CALLER_TIMEOUTS,
    CALLER_CANCELS,
    STALE_HITS,
    REFRESHES,
    REJECTED,
    NOT_PRESENT,
    FAILED_GETS,
    EVICTIONS,
    ENTRIES, /* from here on they can fall */
    UNFINISHED,
    IN_FLIGHT,
    COUNTERS
};

struct rest {
    int64_t counters[COUNTERS];
    uint64_t reported[REASONS]; /* the values that the listener has been told of */
    int64_t calls;              /* of a loader, with a load that is not done */
};

struct history {
    int event_count, rest_count;
    int time_count;
    int times[MAX_OPS]; /* that the clock was moved to */
    struct record records[MAX_OPS];
    struct event events[MAX_EVENTS];
    struct rest rests[MAX_RESTS];
};

uint64_t history_hash(const struct history *history, const struct program *program);
/* The next time that the clock shows; NEVER if there is none. */
int history_time_after(const struct history *history, int time);

void history_print_event(const struct history *history, const struct program *program, int index);

#endif
