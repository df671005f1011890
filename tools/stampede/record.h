/* What happened during one run, as the database and the requests saw it. */
#ifndef STAMPEDE_RECORD_H
#define STAMPEDE_RECORD_H

#include <oneflight/oneflight.h>

/* Keys are numbered from 0, which is the hot one. */
enum { HOT_KEY = 0, MESSAGE_SIZE = 256 };

/* A query gives BEGUN and then ANSWERED or FAILED. During an outage it gives only REFUSED. A query
 * for several keys is logged under the first of them. */
enum event_kind { QUERY_BEGUN, QUERY_ANSWERED, QUERY_FAILED, QUERY_REFUSED };

struct event {
    oneflight_duration time; /* since the run began */
    uint32_t key;
    enum event_kind kind;
    oneflight_duration busy; /* the processor time of a query that has ended */
};

enum outcome { REQUEST_SERVED, REQUEST_FAILED, REQUEST_ABANDONED };

struct request {
    oneflight_duration latency; /* from its scheduled time */
    uint32_t key;
    enum outcome outcome;
    bool waited; /* for a query, its own or another's */
    bool queued; /* no thread was free when it fell due */
};

struct record {
    struct event *events; /* in order of time */
    size_t event_count;
    struct request *requests;
    size_t request_count;
    int64_t steps;     /* of SQLite's virtual machine, in all the queries */
    size_t restored;   /* values that the cache began with */
    size_t cleared_at; /* in the overload, the index of the first request after the clear */
    oneflight_duration elapsed;
};

/* A NULL record logs nothing. A request causes one query at most, so the log always has room. */
static inline void record_event(struct record *record, struct event event)
{
    if (record)
        record->events[record->event_count++] = event;
}

#endif
