/* The calls that change something for the whole fleet. Each does so in Redis first and in the local
 * cache last, whatever Redis has said. */
#include "redis/failure.h"
#include "sys/sized.h"
#include "redis/tier.h"

/* So that one call of the script keeps Redis from its other clients for about a millisecond. */
enum { KEYS_PER_CALL = 128 };

static const char bad_name[] = "the key or tag is NULL, or longer than 65535 bytes";

static bool is_key(const void *data, size_t size)
{
    return (data || !size) && size <= ONEFLIGHT_MAX_KEY_SIZE;
}

static bool is_tag(const char *tag)
{
    return tag && strnlen(tag, ONEFLIGHT_MAX_KEY_SIZE + 1) <= ONEFLIGHT_MAX_KEY_SIZE;
}

static struct ofr_bytes bytes_of(oneflight_key_part part)
{
    return (struct ofr_bytes){part.size ? part.data : "", part.size};
}

OFR_LOCKED static oneflight_status unavailable(const oneflight_redis *tier)
{
    const char *why = tier->context.stats.last_error;
    return ofr_fail(ONEFLIGHT_EUNAVAILABLE, *why ? why : "not yet connected to Redis");
}

/* ---- Invalidating ---- */

/* Keys on their way into one outbox. */
struct bundle {
    struct ofr_outbox *outbox;
    enum ofr_audience audience;
    struct ofr_bytes keys[KEYS_PER_CALL];
    size_t count;
};

/* Partition 0 is told of the other partitions' keys too, for processes that keep them there. */
OFR_LOCKED static bool post_keys(oneflight_redis *tier, const oneflight_key_part *keys,
                                 size_t count, const struct ofr_partition *owner,
                                 struct bundle *bundle, struct ofr_confirmation *confirmation)
{
    bool posted = true;
    for (size_t i = 0; i < count; i++) {
        struct ofr_bytes key = bytes_of(keys[i]);
        const struct ofr_partition *partition = ofr_tier_partition(tier, key);
        if (owner ? partition == owner : partition != tier->partitions)
            bundle->keys[bundle->count++] = key;
        if (bundle->count == KEYS_PER_CALL || (bundle->count > 0 && i == count - 1)) {
            posted &= ofr_outbox_add(bundle->outbox, OFR_KEYS, bundle->audience, bundle->keys,
                                     bundle->count, confirmation);
            bundle->count = 0;
        }
    }
    return posted;
}

OFR_LOCKED static bool post(oneflight_redis *tier, enum ofr_scope scope,
                            const oneflight_key_part *names, size_t count,
                            struct ofr_confirmation *confirmation)
{
    bool posted = true;
    struct bundle bundle;
    bundle.audience = OFR_TO_ALL;
    bundle.count = 0;
    OFR_EACH_PARTITION (partition, tier) {
        bundle.outbox = &partition->outbox;
        if (scope == OFR_KEYS) {
            posted &= post_keys(tier, names, count, partition, &bundle, confirmation);
        } else {
            struct ofr_bytes name = bytes_of(*names);
            posted &= ofr_outbox_add(bundle.outbox, scope, OFR_TO_ALL, &name, 1, confirmation);
        }
    }
    if (scope == OFR_KEYS && tier->context.options.partitions > 1) {
        bundle.outbox = &tier->partitions->outbox;
        bundle.audience = OFR_TO_STRANGERS;
        posted &= post_keys(tier, names, count, NULL, &bundle, confirmation);
    }
    return posted;
}

OFR_LOCKED static oneflight_status broadcast(oneflight_redis *tier, enum ofr_scope scope,
                                             const oneflight_key_part *names, size_t count,
                                             int64_t deadline)
{
    struct ofr_confirmation confirmation;
    ofr_confirmation_init(&confirmation, deadline);
    ofr_tier_start(tier);
    bool posted = post(tier, scope, names, count, &confirmation);
    bool confirmed = ofr_confirmation_wait(&confirmation);
    return !posted ? ofr_fail(ONEFLIGHT_ENOMEM, "") : confirmed ? ONEFLIGHT_OK : unavailable(tier);
}

OFR_LOCKED static void count_call(oneflight_redis *tier, oneflight_status status, size_t count)
{
    oneflight_redis_stats *stats = &tier->context.stats;
    *(status == ONEFLIGHT_OK ? &stats->invalidations_sent : &stats->invalidations_failed) += count;
}

static oneflight_status invalidate(oneflight_redis *tier, enum ofr_scope scope,
                                   const oneflight_key_part *names, size_t count)
{
    if (!tier)
        return ofr_fail(ONEFLIGHT_EINVAL, "tier is NULL");
    int cancellation = of_cancellation_disable();
    ofr_lock();
    oneflight_status status =
        broadcast(tier, scope, names, count, ofr_now() + tier->context.options.timeout);
    count_call(tier, status, count);
    ofr_unlock();
    for (size_t i = 0; i < count; i++) /* a closed cache has nothing to drop */
        ofr_invalidate_locally(tier->context.cache, scope, bytes_of(names[i]));
    of_cancellation_restore(cancellation);
    return status;
}

oneflight_status oneflight_redis_invalidate_many(oneflight_redis *tier,
                                                 const oneflight_key_part *keys, size_t count)
{
    if (count > 0 && !keys)
        return ofr_fail(ONEFLIGHT_EINVAL, "keys is NULL");
    for (size_t i = 0; i < count; i++)
        if (!is_key(keys[i].data, keys[i].size))
            return ofr_fail(ONEFLIGHT_EINVAL, bad_name);
    return invalidate(tier, OFR_KEYS, keys, count);
}

oneflight_status oneflight_redis_invalidate(oneflight_redis *tier, const void *key, size_t key_size)
{
    return oneflight_redis_invalidate_many(tier, &(oneflight_key_part){key, key_size}, 1);
}

oneflight_status oneflight_redis_invalidate_tag(oneflight_redis *tier, const char *tag)
{
    return is_tag(tag) ? invalidate(tier, OFR_TAG, &(oneflight_key_part){tag, strlen(tag)}, 1)
                       : ofr_fail(ONEFLIGHT_EINVAL, bad_name);
}

oneflight_status oneflight_redis_clear(oneflight_redis *tier)
{
    return invalidate(tier, OFR_EVERYTHING, &(oneflight_key_part){"", 0}, 1);
}

/* ---- Writing through ----
 *
 * The writer invalidates the key and takes its lease in one step, and then publishes as a loader
 * would. So processes that miss in between wait for its value, and a later write beats it. It keeps
 * no copy itself: the invalidation of that later write might already have passed. */

struct writer {
    struct ofr_partition *partition;
    struct ofr_claim claim;
    struct ofr_record record;
    struct ofr_publication publication;
    struct of_cond answered;
    enum { AWAITED, DONE, FAILED } call;
};

OFR_LOCKED static void on_answer(redisReply *reply, void *context)
{
    struct writer *writer = context;
    writer->call = reply && !ofr_is_error(reply) ? DONE : FAILED;
    of_cond_broadcast(&writer->answered);
}

OFR_LOCKED static void on_seized(redisReply *reply, void *context)
{
    struct writer *writer = context;
    struct ofr_answer answer = ofr_read_answer(reply);
    if (answer.kind == OFR_GRANTED) {
        memcpy(writer->record.epoch, answer.bytes.data, OFR_EPOCH_SIZE);
        writer->record.stamp = (uint64_t)answer.number;
        ofr_outbox_remember(&writer->partition->outbox, writer->claim.key);
    }
    on_answer(answer.kind == OFR_GRANTED ? reply : NULL, writer);
}

/* The connection fails a call that is late, so this needs no limit. */
OFR_LOCKED static bool await_answer(struct writer *writer)
{
    for (writer->call = AWAITED; writer->call == AWAITED;)
        ofr_wait_until(&writer->answered, ONEFLIGHT_FOREVER);
    return writer->call == DONE;
}

OFR_LOCKED static bool seize(struct writer *writer, int64_t deadline)
{
    struct ofr_link *link = &writer->partition->link;
    do {
        while (link->recovering && ofr_wait_until(&link->context->changed, deadline))
            continue;
        if (ofr_link_takes_calls(link) &&
            ofr_call_seize(&link->session, &writer->claim, on_seized, writer) &&
            await_answer(writer))
            return true;
    } while (link->recovering && ofr_now() < deadline);
    return false;
}

OFR_LOCKED static oneflight_status publish(struct writer *writer)
{
    struct ofr_link *link = &writer->partition->link;
    struct ofr_publication *publication = &writer->publication;
    ofr_unlock();
    char *record = ofr_record_encode(&writer->record, writer->claim.key, &publication->record.size);
    ofr_lock();
    publication->record.data = record;
    bool sent = record && ofr_link_takes_calls(link) &&
                ofr_call_publish(&link->session, &writer->claim, publication, on_answer, writer);
    oneflight_status status = record ? ONEFLIGHT_EUNAVAILABLE : ofr_fail(ONEFLIGHT_ENOMEM, "");
    free(record);
    if (sent && await_answer(writer))
        return ONEFLIGHT_OK;
    if (ofr_link_takes_calls(link))
        ofr_call_release(&link->session, &writer->claim);
    return status == ONEFLIGHT_ENOMEM ? status : unavailable(writer->partition->tier);
}

OFR_LOCKED static oneflight_status write_through(oneflight_redis *tier, struct writer *writer)
{
    int64_t deadline = ofr_now() + tier->context.options.timeout;
    if (!ofr_tier_start(tier) || !seize(writer, deadline)) {
        oneflight_status status = unavailable(tier);
        oneflight_key_part key = {writer->claim.key.data, writer->claim.key.size};
        count_call(tier, broadcast(tier, OFR_KEYS, &key, 1, deadline), 1);
        return status;
    }
    struct ofr_confirmation strangers;
    ofr_confirmation_init(&strangers, deadline);
    bool posted = writer->partition == tier->partitions ||
                  ofr_outbox_add(&tier->partitions->outbox, OFR_KEYS, OFR_TO_STRANGERS,
                                 &writer->claim.key, 1, &strangers);
    oneflight_status status = publish(writer);
    bool told = ofr_confirmation_wait(&strangers) && posted;
    count_call(tier, told ? ONEFLIGHT_OK : ONEFLIGHT_EUNAVAILABLE, 1);
    return told || status != ONEFLIGHT_OK ? status : unavailable(tier);
}

static const char *check_write(oneflight_request *request, const oneflight_request *given,
                               const void *data, size_t size)
{
    *request = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
    if (!given || !of_sized_read(request, given, offsetof(oneflight_request, flags)))
        return "the request must be set up with ONEFLIGHT_REQUEST_INIT";
    if (request->flags || request->if_same)
        return "a write for the fleet can have no condition";
    if (!data && size)
        return "data is NULL";
    bool named = is_key(request->key, request->key_size) && (request->tags || !request->tag_count);
    for (size_t i = 0; named && i < request->tag_count; i++)
        named = is_tag(request->tags[i]);
    return named ? NULL : bad_name;
}

oneflight_status oneflight_redis_set(oneflight_redis *tier, const oneflight_request *request,
                                     const void *data, size_t size)
{
    oneflight_request checked;
    const char *why = tier ? check_write(&checked, request, data, size) : "tier is NULL";
    if (why)
        return ofr_fail(ONEFLIGHT_EINVAL, why);
    const struct ofr_context *context = &tier->context;
    oneflight_key_part key = {checked.key, checked.key_size};
    oneflight_duration ttl = checked.ttl < 0 ? ONEFLIGHT_NO_CACHE
                             : checked.ttl   ? checked.ttl
                                             : context->default_ttl;
    struct writer writer = {.partition = ofr_tier_partition(tier, bytes_of(key)),
                            .record.stale_limit = ONEFLIGHT_FOREVER,
                            .publication.added_tags = {"", 0}};
    writer.publication.lifetime =
        ofr_describe_value(context, &writer.record, (struct ofr_bytes){data, size}, ttl);
    if (writer.publication.lifetime == OFR_DROP_VALUE)
        return invalidate(tier, OFR_KEYS, &key, 1);
    char *tags = calloc(checked.tag_count + 1, OFR_DIGEST_SIZE);
    if (!tags) {
        invalidate(tier, OFR_KEYS, &key, 1);
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    }
    for (size_t i = 0; i < checked.tag_count; i++)
        ofr_tag_digest(tags + i * OFR_DIGEST_SIZE, checked.tags[i]);
    writer.record.tags = (struct ofr_bytes){tags, checked.tag_count * OFR_DIGEST_SIZE};

    int cancellation = of_cancellation_disable();
    writer.claim = (struct ofr_claim){ofr_token_new(), bytes_of(key), writer.record.tags,
                                      context->options.lease};
    of_cond_init(&writer.answered);
    ofr_lock();
    oneflight_status status = write_through(tier, &writer);
    ofr_unlock();
    of_cond_destroy(&writer.answered);
    free(tags);
    ofr_invalidate_locally(context->cache, OFR_KEYS, bytes_of(key));
    of_cancellation_restore(cancellation);
    return status;
}
