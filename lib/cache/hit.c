/* The less usual hits, which are kept out of the inline path of hit.h. */
#include "cache/hit.h"

bool of_is_hit(struct of_store *store, struct of_entry *entry, struct of_judgement reading,
               struct of_outcome *outcome)
{
    int64_t expires_at = reading.expires_at, now = reading.now;
    if (of_is_private_mark(entry))
        return false;
    if (of_is_value(entry)) {
        oneflight_duration window =
            of_earlier(store->options.stale_while_revalidate, of_entry_time(entry, OF_STALE_LIMIT));
        *outcome = (struct of_outcome){
            .value = entry, .expires_at = expires_at, .stale = now >= expires_at};
        expires_at = of_time_add(expires_at, window);
    } else {
        *outcome = of_remembered(entry);
    }
    return now < expires_at && of_use(store, entry, now);
}

void of_deliver_hit(struct of_store *store, const struct of_outcome *outcome, of_pin *pin,
                    bool counts, oneflight_result *result)
{
    if (counts)
        of_count(&store->counters, of_own_reader, OF_HITS);
    if (outcome->stale || outcome->status < 0)
        of_count(&store->counters, of_own_reader, outcome->stale ? OF_STALE_HITS : OF_FAILED_GETS);
    of_result_fill(result, outcome, ONEFLIGHT_SOURCE_HIT, pin, &store->allocator);
}
