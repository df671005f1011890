/*
 * An invalidation takes effect in Redis first and in the local caches afterwards. A value that was
 * read from Redis before it therefore belongs to an entry or a load that exists when the local
 * invalidation runs, and that removes the entry or beats the load. So it does not matter in which
 * order the two connections and the couriers deliver.
 */
#include "tier.h"

#include <stdlib.h>

/* A message is one of these, the sender's id, and the key or tag. */
enum { KEY = 'k', TAG = 't', EVERYTHING = 'c', NAME_OFFSET = 1 + OFR_TOKEN_SIZE };

enum { MAX_BACKLOG = 65536, MAX_UNSENT_BYTES = 1 << 20 };

struct ofr_notice {
    struct ofr_task task;
    STAILQ_ENTRY(ofr_notice) next;
    oneflight_redis *tier;
    size_t size;
    char message[]; /* with a NUL behind it */
};

static struct ofr_notice *new_notice(oneflight_redis *tier, char kind, struct ofr_bytes name)
{
    struct ofr_notice *notice = calloc(1, sizeof *notice + NAME_OFFSET + name.size + 1);
    if (!notice)
        return NULL;
    notice->tier = tier;
    notice->size = NAME_OFFSET + name.size;
    notice->message[0] = kind;
    memcpy(notice->message + NAME_OFFSET, name.data, name.size);
    return notice;
}

static struct ofr_bytes name_of(const struct ofr_notice *notice)
{
    return (struct ofr_bytes){notice->message + NAME_OFFSET, notice->size - NAME_OFFSET};
}

/* A tag has a NUL behind it. */
static oneflight_status apply(oneflight_cache *cache, char kind, struct ofr_bytes name)
{
    if (kind == KEY)
        return oneflight_invalidate(cache, name.data, name.size);
    return kind == TAG ? oneflight_invalidate_tag(cache, name.data) : oneflight_clear(cache);
}

/* ---- Stray tags ----
 *
 * A local entry carries the tags of the get that led its load, and a shared value those of the get
 * that published it. Where the latter has more, the cache cannot find the entry by them. Such tags
 * are kept in a Bloom filter, and invalidating one of them empties the cache. */

static size_t stray_bit(const char *digest)
{
    uint32_t bits;
    memcpy(&bits, digest, sizeof bits);
    return bits % OFR_STRAY_BITS;
}

void ofr_note_stray_tag_locked(oneflight_redis *tier, const char *digest)
{
    size_t bit = stray_bit(digest);
    tier->stray_tags[bit / 8] |= (uint8_t)(1U << bit % 8);
}

/* The kind of local invalidation that does the job. */
static char local_kind_locked(oneflight_redis *tier, char kind, struct ofr_bytes name)
{
    if (kind != TAG)
        return kind;
    tier->tag_invalidations++;
    char digest[OFR_TAG_SIZE];
    ofr_digest(digest, name);
    size_t bit = stray_bit(digest);
    return tier->stray_tags[bit / 8] >> bit % 8 & 1 ? EVERYTHING : TAG;
}

/* ---- Receiving ---- */

static void run_drop(struct ofr_task *task)
{
    oneflight_redis *tier = OFR_CONTAINER(task, oneflight_redis, drop);
    pthread_mutex_lock(&tier->mutex);
    tier->drop_posted = false;
    pthread_mutex_unlock(&tier->mutex);
    oneflight_clear(tier->cache);
    pthread_mutex_lock(&tier->mutex);
    tier->drops_unfinished--;
    pthread_mutex_unlock(&tier->mutex);
}

void ofr_drop_cache_locked(oneflight_redis *tier)
{
    if (tier->drop_posted || tier->closing)
        return;
    tier->drop_posted = true;
    tier->drops_unfinished++;
    tier->drop.run = run_drop;
    ofr_couriers_post_locked(&tier->couriers, &tier->drop);
}

static void run_notice(struct ofr_task *task)
{
    struct ofr_notice *notice = OFR_CONTAINER(task, struct ofr_notice, task);
    oneflight_redis *tier = notice->tier;
    apply(tier->cache, notice->message[0], name_of(notice));
    free(notice);
    pthread_mutex_lock(&tier->mutex);
    tier->stats.invalidations_received++;
    pthread_mutex_unlock(&tier->mutex);
}

/* Whatever cannot be understood, or kept up with, empties the cache. */
void ofr_receive_invalidation_locked(oneflight_redis *tier, struct ofr_bytes message)
{
    if (tier->closing)
        return;
    struct ofr_notice *notice = NULL;
    if (message.size >= NAME_OFFSET) {
        if (memcmp(message.data + 1, tier->id.text, OFR_TOKEN_SIZE) == 0)
            return; /* applied already; a second time would beat the reload */
        struct ofr_bytes name = {message.data + NAME_OFFSET, message.size - NAME_OFFSET};
        char kind = local_kind_locked(tier, message.data[0], name);
        if (tier->couriers.backlog < MAX_BACKLOG)
            notice = new_notice(tier, kind, name);
    }
    if (notice) {
        notice->task.run = run_notice;
        ofr_couriers_post_locked(&tier->couriers, &notice->task);
    } else {
        tier->stats.invalidations_received++;
        ofr_drop_cache_locked(tier);
    }
}

/* ---- Sending ---- */

static bool send_locked(struct ofr_notice *notice, ofr_reply_handler *handler, void *context)
{
    memcpy(notice->message + 1, notice->tier->id.text, OFR_TOKEN_SIZE);
    struct ofr_operation operation = {"clear", .arguments = {{notice->message, notice->size}}};
    char digest[OFR_TAG_SIZE];
    if (notice->message[0] == KEY) {
        operation.name = "key";
        operation.key = name_of(notice);
    } else if (notice->message[0] == TAG) {
        operation.name = "tag";
        ofr_digest(digest, name_of(notice));
        operation.arguments[1] = (struct ofr_bytes){digest, sizeof digest};
    }
    return ofr_call_locked(notice->tier, &operation, handler, context);
}

/* They go ahead of this connection's first load, and the cache is being emptied, so there is
 * nothing to do locally. */
void ofr_resend_invalidations_locked(oneflight_redis *tier)
{
    struct ofr_notice *notice;
    STAILQ_FOREACH(notice, &tier->unsent, next)
    send_locked(notice, NULL, NULL);
    ofr_forget_invalidations_locked(tier);
}

void ofr_forget_invalidations_locked(oneflight_redis *tier)
{
    for (struct ofr_notice *notice = STAILQ_FIRST(&tier->unsent), *next; notice; notice = next) {
        next = STAILQ_NEXT(notice, next);
        free(notice);
    }
    STAILQ_INIT(&tier->unsent);
    tier->unsent_bytes = 0;
}

/* Takes over the notice, and keeps it for the next connection if there is room. */
static void keep_unsent_locked(oneflight_redis *tier, struct ofr_notice *notice)
{
    size_t bytes = tier->unsent_bytes + sizeof *notice + notice->size;
    if (tier->state == OFR_ONLINE || bytes > MAX_UNSENT_BYTES) {
        free(notice);
        return;
    }
    tier->unsent_bytes = bytes;
    STAILQ_INSERT_TAIL(&tier->unsent, notice, next);
}

struct sender {
    oneflight_redis *tier;
    struct ofr_notice *notice;
    oneflight_status status;
};

static void on_confirmed(redisReply *reply, void *context)
{
    struct sender *sender = context;
    sender->status = reply ? ONEFLIGHT_OK : ONEFLIGHT_EUNAVAILABLE;
    if (reply)
        free(sender->notice);
    else
        keep_unsent_locked(sender->tier, sender->notice);
    freeReplyObject(reply);
    pthread_cond_broadcast(&sender->tier->changed);
}

/* Takes over the notice. The pump fails a call that is late, so the wait for it needs no limit. */
static oneflight_status broadcast_locked(oneflight_redis *tier, struct ofr_notice *notice)
{
    ofr_start_locked(tier);
    int64_t deadline = ofr_now() + tier->options.timeout;
    while (tier->state == OFR_STARTING && ofr_wait_until(&tier->changed, &tier->mutex, deadline))
        continue;

    struct sender sender = {tier, notice, ONEFLIGHT_PENDING};
    if (!send_locked(notice, on_confirmed, &sender))
        on_confirmed(NULL, &sender);
    while (sender.status == ONEFLIGHT_PENDING)
        pthread_cond_wait(&tier->changed, &tier->mutex);
    if (sender.status != ONEFLIGHT_OK)
        ofr_fail(sender.status, tier->state == OFR_STARTING ? "not yet connected to Redis"
                                                            : tier->stats.last_error);
    return sender.status;
}

static oneflight_status invalidate(oneflight_redis *tier, char kind, struct ofr_bytes name)
{
    if (!tier)
        return ofr_fail(ONEFLIGHT_EINVAL, "tier is NULL");
    if (!name.data || name.size > ONEFLIGHT_MAX_KEY_SIZE)
        return ofr_fail(ONEFLIGHT_EINVAL, "the key or tag is NULL, or longer than 65535 bytes");

    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    struct ofr_notice *notice = new_notice(tier, kind, name);
    pthread_mutex_lock(&tier->mutex);
    oneflight_status status =
        notice ? broadcast_locked(tier, notice) : ofr_fail(ONEFLIGHT_ENOMEM, "");
    if (status == ONEFLIGHT_OK)
        tier->stats.invalidations_sent++;
    else
        tier->stats.invalidations_failed++;
    kind = local_kind_locked(tier, kind, name);
    pthread_mutex_unlock(&tier->mutex);
    apply(tier->cache, kind, name); /* a closed cache has nothing to drop */
    pthread_setcancelstate(cancellation, NULL);
    return status;
}

oneflight_status oneflight_redis_invalidate(oneflight_redis *tier, const void *key, size_t key_size)
{
    return invalidate(tier, KEY, (struct ofr_bytes){key_size ? key : "", key_size});
}

oneflight_status oneflight_redis_invalidate_tag(oneflight_redis *tier, const char *tag)
{
    return invalidate(tier, TAG, tag ? ofr_text(tag) : (struct ofr_bytes){0});
}

oneflight_status oneflight_redis_clear(oneflight_redis *tier)
{
    return invalidate(tier, EVERYTHING, ofr_text(""));
}
