/*
 * The breaker decides whether the origin is down, and which loads may probe it meanwhile. It is a
 * function of the reports that it has seen, and its caller provides the lock and the time.
 */
#ifndef OF_ORIGIN_BREAKER_H
#define OF_ORIGIN_BREAKER_H

#include "origin/call_report.h"

enum { OF_BREAKER_KEYS = 20, OF_BREAKER_SUSPECTS = 2048 };

struct of_breaker {
    /* The streak is the calls that have failed since the last success. */
    uint64_t streak;
    uint64_t streak_keys[OF_BREAKER_KEYS]; /* the hashes of its first different keys */
    size_t streak_key_count;
    double usual_streak; /* a moving average over the successes */

    int64_t paused_until;
    int64_t next_probe_at, next_suspect_probe_at;
    /* Fingerprints of the keys whose last call failed. A newer one may displace an older one. */
    uint16_t suspects[OF_BREAKER_SUSPECTS];
};

void of_breaker_init(struct of_breaker *breaker);
void of_breaker_observe(struct of_breaker *breaker, const struct of_call_report *call);

/* Counts the origin as down, and allows no probe, before `until`. */
void of_breaker_pause(struct of_breaker *breaker, int64_t until);

bool of_breaker_is_down(const struct of_breaker *breaker, int64_t now);

/* Whether a load of this key may start although the origin is down. */
bool of_breaker_take_probe(struct of_breaker *breaker, int64_t now, uint64_t key_hash);

/* While this is false the breaker must be told of every call, and not only of a sample. */
bool of_breaker_is_quiet(const struct of_breaker *breaker);

#endif
