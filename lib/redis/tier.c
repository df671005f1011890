/* Puts a tier together from a cache and its partitions, and takes it apart. */
#include "redis/tier.h"

#include "sys/unwind.h"

#define PARTITION_OF(pointer) OF_CONTAINER(pointer, struct ofr_partition, link)

/* ---- The events of a link ---- */

/* Only partition 0 can find out that the fleet has other partitions. The others are then stopped.
 */
OFR_LOCKED static void follow_first_partition(oneflight_redis *tier)
{
    const struct ofr_link *first = &tier->partitions->link;
    OFR_EACH_PARTITION (partition, tier) {
        struct ofr_link *link = &partition->link;
        if (link != first && first->misfit && link->state != OFR_IDLE)
            ofr_link_stop(link);
        else if (link->state == OFR_IDLE && ofr_link_online(first))
            ofr_link_start(link);
    }
}

/* The invalidations go ahead of the first loads. A probe that comes back changes only the trust. */
OFR_LOCKED static void on_changed(struct ofr_link *link)
{
    struct ofr_partition *partition = PARTITION_OF(link);
    bool online = ofr_link_online(link);
    ofr_copies_trust(&partition->copies, online ? ofr_probe_trust(&link->probe) : 0);
    if (online && partition->outbox.online)
        return;
    ofr_outbox_update(&partition->outbox, partition->tier->flushes > 0);
    ofr_lease_update(&partition->jobs);
    if (partition->names.partition == 0)
        follow_first_partition(partition->tier);
    of_cond_broadcast(&link->context->changed);
}

/* A process has applied its own invalidations already, and a second time would beat the reload. But
 * one that it finds in the log may have been missing there while it took a value. */
OFR_LOCKED static void on_notice(struct ofr_link *link, const struct ofr_notice *notice)
{
    struct ofr_partition *partition = PARTITION_OF(link);
    bool own = ofr_outbox_hear(&partition->outbox, notice);
    if (!own || notice->missed)
        ofr_copies_invalidate(&partition->copies, notice, !own);
}

OFR_LOCKED static void on_wake_up(struct ofr_link *link, struct ofr_bytes token)
{
    ofr_lease_wake(&PARTITION_OF(link)->jobs, token);
}

/* ---- Beginning and end ---- */

static void init_partitions(oneflight_redis *tier)
{
    static const struct ofr_link_events events = {on_changed, on_notice, on_wake_up};
    OFR_EACH_PARTITION (partition, tier) {
        partition->tier = tier;
        ofr_link_init(&partition->link, &tier->context, &partition->names, &events);
        ofr_copies_init(&partition->copies, &tier->context, &partition->names);
        ofr_outbox_init(&partition->outbox, &partition->link);
        ofr_jobs_init(&partition->jobs, &partition->link, &partition->copies, &partition->outbox);
    }
}

OFR_LOCKED static void destroy_partitions(oneflight_redis *tier)
{
    OFR_EACH_PARTITION (partition, tier) {
        ofr_link_destroy(&partition->link);
        ofr_outbox_destroy(&partition->outbox);
    }
}

void ofr_tier_init(oneflight_redis *tier, const char *prefix)
{
    struct ofr_context *context = &tier->context;
    size_t count = context->options.partitions;
    for (size_t i = 0; i < count; i++)
        ofr_names_init(&tier->partitions[i].names, prefix, context->url.database, i, count);
    ofr_queue_init(&context->queue);
    of_cond_init(&context->changed);
    of_list_init(&tier->all);
    init_partitions(tier);
}

void ofr_tier_disown(oneflight_redis *tier)
{
    OFR_EACH_PARTITION (partition, tier)
        ofr_link_disown(&partition->link);
    tier->started = false;
    tier->inherited = true;
    tier->flushes = 0;
    tier->context.stats = (oneflight_redis_stats){0};
    ofr_queue_init(&tier->context.queue);
    of_cond_init(&tier->context.changed); /* its waiters did not come along */
}

OFR_LOCKED static void discard_inheritance(oneflight_redis *tier)
{
    if (!tier->inherited)
        return;
    tier->inherited = false;
    destroy_partitions(tier);
    init_partitions(tier);
}

bool ofr_tier_start(oneflight_redis *tier)
{
    discard_inheritance(tier);
    if (tier->started)
        return true;
    if (!ofr_loop_start()) {
        struct ofr_problem problem = ofr_problem(false, "no thread or descriptor for the tier");
        ofr_note(&tier->context, &problem);
        return false;
    }
    tier->started = true;
    OFR_EACH_PARTITION (partition, tier)
        ofr_link_start(&partition->link);
    return true;
}

const struct ofr_problem *ofr_tier_await_start(oneflight_redis *tier)
{
    OFR_EACH_PARTITION (partition, tier) {
        while (!partition->link.tried)
            ofr_wait_until(&tier->context.changed, ONEFLIGHT_FOREVER);
        if (partition->link.refusal.lasting)
            return &partition->link.refusal;
    }
    return NULL;
}

bool ofr_tier_flush(oneflight_redis *tier, int64_t deadline)
{
    uint64_t issued[OFR_MAX_PARTITIONS] = {0};
    bool flushed = true;
    discard_inheritance(tier);
    tier->flushes++;
    OFR_EACH_PARTITION (partition, tier) {
        issued[partition->names.partition] = partition->outbox.issued;
        ofr_outbox_update(&partition->outbox, true);
    }
    OFR_EACH_PARTITION (partition, tier) {
        while (flushed && ofr_outbox_owes(&partition->outbox, issued[partition->names.partition],
                                          NULL, ofr_text(""))) {
            OFR_EACH_PARTITION (other, tier)
                ofr_link_hurry(&other->link);
            flushed = ofr_wait_until(&tier->context.changed, deadline);
        }
    }
    tier->flushes--;
    return flushed;
}

/* Closing leaves every load without time, which ends the waits and gives up the leases. */
void ofr_tier_leave_cache(oneflight_redis *tier)
{
    discard_inheritance(tier);
    tier->context.closing = true;
    OFR_EACH_PARTITION (partition, tier)
        ofr_lease_update(&partition->jobs);
    OFR_EACH_PARTITION (partition, tier)
        while (!of_list_empty(&partition->jobs.all))
            ofr_wait_until(&tier->context.changed, ONEFLIGHT_FOREVER);
    ofr_queue_drain(&tier->context.queue);
}

OFR_LOCKED static void on_flushed(redisReply *reply, void *context)
{
    struct ofr_partition *partition = context;
    (void)reply;
    partition->flushing = false;
    of_cond_broadcast(&partition->tier->context.changed);
}

/* The calls still on their way include the releases of leases, which wake their waiters. */
void ofr_tier_destroy(oneflight_redis *tier)
{
    struct ofr_context *context = &tier->context;
    discard_inheritance(tier);
    context->closing = true;
    int64_t deadline = ofr_now() + context->options.timeout;
    ofr_tier_flush(tier, deadline);
    OFR_EACH_PARTITION (partition, tier) {
        struct ofr_link *link = &partition->link;
        partition->flushing = ofr_link_online(link) && !ofr_connection_idle(&link->commands);
        if (partition->flushing)
            ofr_connection_say(&link->commands, OFR_WORDS("PING"), on_flushed, partition);
    }
    OFR_EACH_PARTITION (partition, tier)
        while (partition->flushing && ofr_wait_until(&context->changed, deadline))
            continue;
    OFR_EACH_PARTITION (partition, tier) {
        ofr_link_stop(&partition->link);
        ofr_outbox_stop(&partition->outbox);
        ofr_copies_stop(&partition->copies);
    }
    ofr_queue_drain(&context->queue);
    destroy_partitions(tier);
    ofr_queue_destroy(&context->queue);
    of_cond_destroy(&context->changed);
}

/* ---- Loads and stats ---- */

static struct ofr_jobs *jobs_for(oneflight_redis *tier, const oneflight_load *load)
{
    struct ofr_bytes key;
    key.data = oneflight_load_key(load, &key.size);
    return &ofr_tier_partition(tier, key)->jobs;
}

/* The loads that are to run alone do so from here, on the caller's thread. Without memory their
 * batch falls apart. */
void ofr_tier_intercept(oneflight_load *const *loads, size_t count, void *context)
{
    oneflight_redis *tier = context;
    oneflight_load *single, **several = count > 1 ? malloc(count * sizeof *several) : NULL;
    oneflight_load **alone = count > 1 ? several : &single;
    if (!alone) {
        for (size_t i = 0; i < count; i++)
            ofr_tier_intercept(loads + i, 1, tier);
        return;
    }
    size_t alone_count = 0;
    struct ofr_batch *batch = count > 1 ? ofr_batch_begin() : NULL;
    ofr_lock();
    bool started = !tier->context.closing && ofr_tier_start(tier);
    for (size_t i = 0; i < count; i++) {
        bool shared = !oneflight_load_is_private(loads[i]);
        if (shared && started && ofr_lease_begin(jobs_for(tier, loads[i]), loads[i], batch))
            continue;
        alone[alone_count++] = loads[i];
        tier->context.stats.fallbacks += shared;
        ofr_copies_note_load(jobs_for(tier, loads[i])->copies);
    }
    ofr_batch_end(batch);
    ofr_unlock();

    for (size_t i = 0; i < alone_count; i++)
        ofr_load_alone(jobs_for(tier, alone[i]), alone[i]);
    OF_CLEANUP_PUSH(free, several); /* a loader may throw */
    if (alone_count > 0)
        oneflight_load_proceed(alone, alone_count);
    OF_CLEANUP_POP(false);
    free(several);
}

oneflight_redis_stats ofr_tier_stats(oneflight_redis *tier)
{
    oneflight_redis_stats stats = tier->context.stats;
    stats.struct_size = sizeof stats;
    if (!tier->started)
        return stats;
    stats.connected = 1;
    OFR_EACH_PARTITION (partition, tier) {
        if (!partition->copies.hearing || partition->copies.unfinished)
            stats.connected = 0;
        stats.invalidations_pending += partition->outbox.pending;
    }
    return stats;
}
