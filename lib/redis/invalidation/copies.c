#include "redis/invalidation/copies.h"

enum { MAX_BACKLOG = 65536 };

void ofr_invalidate_locally(oneflight_cache *cache, enum ofr_scope scope, struct ofr_bytes name)
{
    if (scope == OFR_KEYS) {
        oneflight_invalidate(cache, name.data, name.size);
    } else if (scope == OFR_TAG) {
        char digest[OFR_DIGEST_SIZE];
        ofr_tag_digest(digest, name.data);
        struct ofr_alias alias = ofr_alias_of(digest);
        oneflight_invalidate_tag(cache, name.data);
        oneflight_invalidate_tag(cache, alias.text);
    } else {
        oneflight_clear(cache);
    }
}

/* ---- All of them ---- */

static bool is_in_partition(const char *key, size_t key_size, void *context)
{
    const struct ofr_names *names = ((const struct ofr_copies *)context)->names;
    return ofr_partition_of((struct ofr_bytes){key, key_size}, names->partitions) ==
           names->partition;
}

/* Partition 0 answers for the whole cache, since it alone hears processes with other partitions. */
static void run_drop(struct ofr_task *task)
{
    struct ofr_copies *copies = OF_CONTAINER(task, struct ofr_copies, drop);
    ofr_lock();
    copies->drop_posted = false;
    ofr_unlock();
    if (copies->names->partition == 0)
        oneflight_clear(copies->context->cache);
    else
        oneflight_invalidate_matching(copies->context->cache, is_in_partition, copies);
    ofr_lock();
    copies->drops_unfinished--;
    of_cond_broadcast(&copies->context->changed);
    ofr_unlock();
}

OFR_LOCKED static void drop(struct ofr_copies *copies)
{
    if (copies->drop_posted || copies->context->closing)
        return;
    copies->drop_posted = true;
    copies->drops_unfinished++;
    ofr_post(&copies->context->queue, &copies->drop, run_drop);
}

static void run_expire(struct ofr_task *task)
{
    struct ofr_copies *copies = OF_CONTAINER(task, struct ofr_copies, expire);
    ofr_lock();
    copies->expire_posted = false;
    ofr_unlock();
    oneflight_expire_all(copies->context->cache);
}

OFR_LOCKED static void on_grace_over(struct ofr_timer *timer)
{
    struct ofr_copies *copies = OF_CONTAINER(timer, struct ofr_copies, grace);
    if (copies->expire_posted || copies->context->closing)
        return;
    copies->expire_posted = true;
    ofr_post(&copies->context->queue, &copies->expire, run_expire);
}

void ofr_copies_init(struct ofr_copies *copies, struct ofr_context *context,
                     const struct ofr_names *names)
{
    *copies = (struct ofr_copies){.context = context, .names = names, .grace.fire = on_grace_over};
}

void ofr_copies_stop(struct ofr_copies *copies)
{
    ofr_timer_set(&copies->grace, ONEFLIGHT_FOREVER);
}

void ofr_copies_update(struct ofr_copies *copies, bool hearing)
{
    oneflight_duration grace = copies->context->options.grace_period;
    if (hearing && !copies->hearing) {
        ofr_timer_set(&copies->grace, ONEFLIGHT_FOREVER);
        if (copies->suspect)
            drop(copies);
    } else if (!hearing && copies->hearing && grace > 0) {
        copies->grace_until = of_time_add(ofr_now(), grace);
        ofr_timer_set(&copies->grace, copies->grace_until);
    } else if (!hearing && copies->hearing) {
        drop(copies);
    }
    copies->suspect = !hearing && (copies->suspect || copies->hearing);
    copies->hearing = hearing;
}

void ofr_copies_note_load(struct ofr_copies *copies)
{
    copies->suspect |= !copies->hearing;
}

oneflight_duration ofr_copies_lifetime(const struct ofr_copies *copies)
{
    const oneflight_redis_options *options = &copies->context->options;
    oneflight_duration longest = options->local_ttl ? options->local_ttl : ONEFLIGHT_FOREVER;
    if (copies->hearing)
        return longest;
    oneflight_duration grace_left = of_time_until(copies->grace_until, ofr_now());
    return of_earlier(longest, of_later(options->offline_ttl, grace_left));
}

/* ---- Some of them ---- */

struct removal {
    struct ofr_task task;
    struct ofr_context *context;
    enum ofr_scope scope;
    bool received;
    size_t size;
    char name[]; /* with a NUL behind it */
};

static void run_removal(struct ofr_task *task)
{
    struct removal *removal = OF_CONTAINER(task, struct removal, task);
    ofr_invalidate_locally(removal->context->cache, removal->scope,
                           (struct ofr_bytes){removal->name, removal->size});
    ofr_lock();
    removal->context->stats.invalidations_received += removal->received;
    ofr_unlock();
    free(removal);
}

/* What cannot be kept up with drops them all. */
void ofr_copies_invalidate(struct ofr_copies *copies, enum ofr_scope scope, struct ofr_bytes name,
                           bool received)
{
    struct ofr_context *context = copies->context;
    if (context->closing)
        return;
    bool whole_partition = scope == OFR_EVERYTHING && copies->names->partition > 0;
    struct removal *removal = !whole_partition && context->queue.waiting < MAX_BACKLOG
                                  ? calloc(1, sizeof *removal + name.size + 1)
                                  : NULL;
    if (!removal) {
        context->stats.invalidations_received += received;
        drop(copies);
        return;
    }
    removal->context = context;
    removal->scope = scope;
    removal->received = received;
    removal->size = name.size;
    memcpy(removal->name, name.data, name.size);
    ofr_post(&context->queue, &removal->task, run_removal);
}
