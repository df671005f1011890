/* What the controller and the breaker are told about one call to the origin. */
#ifndef OF_ORIGIN_CALL_REPORT_H
#define OF_ORIGIN_CALL_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct of_call_report {
    int64_t started_at, ended_at;
    size_t keys;
    size_t running;    /* calls at once when it started, itself included */
    bool failed;       /* no key succeeded */
    bool timed_out;    /* it outlasted its loads' time */
    bool binding;      /* loads were queueing for the origin when it ended */
    bool full;         /* it took as many keys as a call was allowed; true without merging */
    uint64_t key_hash; /* of its first key; seeded for each cache */
};

#endif
