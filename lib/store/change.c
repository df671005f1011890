/* Completes a change once its shard is unlocked, and frees what it has removed. */
#include "store/change.h"

#include "store/excess.h"

OF_NOINLINE void of_change_complete_now(struct of_store *store, struct of_change *change)
{
    of_change_regroup(store, change);
    if (change->added)
        of_remove_excess(store, change, SIZE_MAX);

    struct of_removed *removed = &change->removed;
    int64_t upkeep_from = of_atomic_load(&store->next_death, seq_cst);
    if (removed->retired.entries.count || removed->to_report.count) {
        size_t entries =
            (size_t)atomic_load_explicit(&store->claimed.entries, memory_order_relaxed);
        /* An object or a report may be left waiting. */
        bool awaited = removed->retired.objects || removed->to_report.count;
        change->work = of_retire(&store->reclaimer, removed, entries);
        if (awaited && store->alarm.ring)
            upkeep_from = of_earlier(upkeep_from, of_now(&store->clock));
    }
    of_alarm_request(&store->alarm, of_time_add(upkeep_from, of_upkeep_delay(store)));
}

OF_NOINLINE void of_change_reclaim_now(struct of_store *store, const struct of_change *change)
{
    /* If that has freed memory which the system could have back, the timer returns it. */
    if (of_reclaim(&store->reclaimer, &change->work) && store->alarm.ring)
        of_alarm_request(&store->alarm, of_time_add(of_now(&store->clock), of_upkeep_delay(store)));
}

void of_change_finish(struct of_store *store, struct of_change *change)
{
    of_change_complete(store, change);
    of_change_reclaim(store, change);
}
