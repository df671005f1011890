/*
 * The origin is down once calls for many different keys have failed with no success between them.
 * Such a streak can be counted exactly although successes are only sampled, because every call is
 * reported from its first failure on. A share of failures could not.
 *
 * Keys that always fail make streaks too. They are never cached, so they can be nearly all of the
 * misses of a healthy origin. Two rules keep them from shutting out the other keys:
 *
 * - A streak counts only when it is many times as long as the usual one.
 * - Keys that have failed before do not use up the probes of those that have not.
 */
#include "origin/breaker.h"

#include "sys/clock.h"

/* If calls fail independently, a streak of twenty times the mean has a chance of about e^-20. */
#define UNUSUAL 20.0
/* A real outage is thus noticed after 5,000 calls at the latest. */
#define LONGEST_USUAL_STREAK 249.0

/* Each of the two kinds of key has at most ten probes a second. The suspects' gap is the longer
 * one and follows any probe, so they get none while other keys take all of theirs. */
#define PROBE_GAP (100 * ONEFLIGHT_MILLISECOND)
#define SUSPECT_PROBE_GAP (125 * ONEFLIGHT_MILLISECOND)

static size_t slot_of(uint64_t key_hash)
{
    return (size_t)(key_hash % OF_BREAKER_SUSPECTS);
}

/* It is never 0, which marks an empty slot. */
static uint16_t fingerprint_of(uint64_t key_hash)
{
    return (uint16_t)(key_hash / OF_BREAKER_SUSPECTS % UINT16_MAX + 1);
}

static bool is_suspect(const struct of_breaker *breaker, uint64_t key_hash)
{
    return breaker->suspects[slot_of(key_hash)] == fingerprint_of(key_hash);
}

static double unusual_streak(const struct of_breaker *breaker)
{
    return UNUSUAL * (1 + breaker->usual_streak);
}

static void end_streak(struct of_breaker *breaker)
{
    /* An outage counts only up to where it was noticed, or a long one would hide the next. */
    double streak = (double)breaker->streak;
    if (streak > unusual_streak(breaker))
        streak = unusual_streak(breaker);
    breaker->usual_streak += (streak - breaker->usual_streak) / 16;
    if (breaker->usual_streak > LONGEST_USUAL_STREAK)
        breaker->usual_streak = LONGEST_USUAL_STREAK;
    if (breaker->usual_streak < 1 / UNUSUAL / 2)
        breaker->usual_streak = 0;
    breaker->streak = 0;
    breaker->streak_key_count = 0;
}

static void extend_streak(struct of_breaker *breaker, uint64_t key_hash)
{
    breaker->streak++;
    if (breaker->streak_key_count == OF_BREAKER_KEYS)
        return;
    for (size_t i = 0; i < breaker->streak_key_count; i++)
        if (breaker->streak_keys[i] == key_hash)
            return;
    breaker->streak_keys[breaker->streak_key_count++] = key_hash;
}

void of_breaker_init(struct of_breaker *breaker)
{
    *breaker = (struct of_breaker){
        .paused_until = INT64_MIN, .next_probe_at = INT64_MIN, .next_suspect_probe_at = INT64_MIN};
}

void of_breaker_observe(struct of_breaker *breaker, const struct of_call_report *call)
{
    uint16_t *suspect = &breaker->suspects[slot_of(call->key_hash)];
    if (call->failed) {
        *suspect = fingerprint_of(call->key_hash);
        extend_streak(breaker, call->key_hash);
        return;
    }
    if (is_suspect(breaker, call->key_hash))
        *suspect = 0;
    end_streak(breaker);
}

void of_breaker_pause(struct of_breaker *breaker, int64_t until)
{
    breaker->paused_until = of_later(breaker->paused_until, until);
}

bool of_breaker_is_down(const struct of_breaker *breaker, int64_t now)
{
    return now < breaker->paused_until || (breaker->streak_key_count == OF_BREAKER_KEYS &&
                                           (double)breaker->streak >= unusual_streak(breaker));
}

bool of_breaker_take_probe(struct of_breaker *breaker, int64_t now, uint64_t key_hash)
{
    bool suspect = is_suspect(breaker, key_hash);
    if (now < breaker->paused_until ||
        now < (suspect ? breaker->next_suspect_probe_at : breaker->next_probe_at))
        return false;
    if (!suspect)
        breaker->next_probe_at = of_time_add(now, PROBE_GAP);
    breaker->next_suspect_probe_at = of_time_add(now, SUSPECT_PROBE_GAP);
    return true;
}

bool of_breaker_is_quiet(const struct of_breaker *breaker)
{
    return breaker->streak == 0;
}
