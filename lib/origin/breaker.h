/*
 * The breaker decides whether the origin is down, and which loads may probe it meanwhile. It is a
 * function of the reports that it has seen, and its caller provides the lock and the time.
 */
#ifndef OF_ORIGIN_BREAKER_H
#define OF_ORIGIN_BREAKER_H

#include "origin/call_report.h"

enum { OF_BREAKER_KEYS = 16 };

struct of_breaker {
    uint64_t failed_keys[OF_BREAKER_KEYS]; /* different keys that failed since the last success */
    size_t failed_count;
    int64_t paused_until, next_probe_at;
};

void of_breaker_init(struct of_breaker *breaker);
void of_breaker_observe(struct of_breaker *breaker, const struct of_call_report *call);

/* Counts the origin as down, and allows no probe, before `until`. */
void of_breaker_pause(struct of_breaker *breaker, int64_t until);

bool of_breaker_is_down(const struct of_breaker *breaker, int64_t now);

/* Whether a load may start although the origin is down. */
bool of_breaker_take_probe(struct of_breaker *breaker, int64_t now);

/* While this is false the breaker must be told of every call, and not only of a sample. */
bool of_breaker_is_quiet(const struct of_breaker *breaker);

#endif
