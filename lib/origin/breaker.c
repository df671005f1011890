/* The origin is down once calls for many different keys have failed with no success between them.
 */
#include "origin/breaker.h"

#include <oneflight/oneflight.h>

#define PROBE_GAP (100 * ONEFLIGHT_MILLISECOND)

void of_breaker_init(struct of_breaker *breaker)
{
    *breaker = (struct of_breaker){.paused_until = INT64_MIN, .next_probe_at = INT64_MIN};
}

void of_breaker_observe(struct of_breaker *breaker, const struct of_call_report *call)
{
    if (!call->failed) {
        breaker->failed_count = 0;
        return;
    }
    for (size_t i = 0; i < breaker->failed_count; i++)
        if (breaker->failed_keys[i] == call->key_hash)
            return;
    if (breaker->failed_count < OF_BREAKER_KEYS)
        breaker->failed_keys[breaker->failed_count++] = call->key_hash;
}

void of_breaker_pause(struct of_breaker *breaker, int64_t until)
{
    if (until > breaker->paused_until)
        breaker->paused_until = until;
}

bool of_breaker_is_down(const struct of_breaker *breaker, int64_t now)
{
    return now < breaker->paused_until || breaker->failed_count == OF_BREAKER_KEYS;
}

bool of_breaker_take_probe(struct of_breaker *breaker, int64_t now)
{
    if (now < breaker->paused_until || now < breaker->next_probe_at)
        return false;
    breaker->next_probe_at = now + PROBE_GAP;
    return true;
}

bool of_breaker_is_quiet(const struct of_breaker *breaker)
{
    return breaker->failed_count == 0;
}
