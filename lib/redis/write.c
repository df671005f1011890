/* The calls that change something for the whole fleet. Each sends its invalidation first and
 * applies it to the local cache last, whatever Redis has said. */
#include "redis/write.h"

#include "redis/failure.h"
#include "redis/tier.h"
#include "sys/sized.h"

/* A call of the script keeps Redis from its other clients, so it must take about a millisecond at
 * most. */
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

/* ---- Invalidating ---- */

/* Sends an invalidation like `model` for each name. A key goes to its own partition, and anything
 * else to all. False without memory. */
OFR_LOCKED static bool post(oneflight_redis *tier, struct ofr_notice model,
                            const oneflight_key_part *names, size_t count,
                            struct ofr_confirmation *confirmation)
{
    bool posted = true;
    ofr_tier_start(tier);
    OFR_EACH_PARTITION (partition, tier) {
        struct ofr_bytes bundle[KEYS_PER_CALL];
        for (size_t i = 0, size = 0; i < count; i++) {
            bundle[size] = bytes_of(names[i]);
            size += model.scope != OFR_KEY || ofr_tier_partition(tier, bundle[size]) == partition;
            if (size == KEYS_PER_CALL || (size > 0 && i == count - 1)) {
                posted &= ofr_outbox_add(&partition->outbox, model, bundle, size, confirmation);
                size = 0;
            }
        }
    }
    return posted;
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
    struct ofr_notice notice = {.scope = scope};
    struct ofr_confirmation confirmation;
    ofr_confirmation_init(&confirmation, ofr_now() + tier->context.options.timeout);
    bool posted = post(tier, notice, names, count, &confirmation);
    bool confirmed = ofr_confirmation_wait(&confirmation);
    oneflight_status status = !posted     ? ofr_fail(ONEFLIGHT_ENOMEM, "")
                              : confirmed ? ONEFLIGHT_OK
                                          : ofr_unavailable(&tier->context);
    count_call(tier, status, count);
    ofr_unlock();
    for (size_t i = 0; i < count; i++) {
        notice.name = bytes_of(names[i]);
        ofr_invalidate_locally(tier->context.cache, &notice);
    }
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
    return invalidate(tier, OFR_KEY, keys, count);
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

oneflight_status oneflight_redis_forget_copies(oneflight_redis *tier)
{
    oneflight_status status = ofr_invalidate_locally(tier ? tier->context.cache : NULL,
                                                     &(struct ofr_notice){.scope = OFR_EVERYTHING});
    return status == ONEFLIGHT_OK ? status : ofr_fail(status, oneflight_strerror(status));
}

/* A row gets the lifetime of its load, which says nothing about another partition. If the row's
 * partition ceases to hear after this, its sweep keeps the row out. */
static oneflight_status judge_row(oneflight_redis *tier, struct ofr_bytes key)
{
    if (tier->context.options.partitions == 1)
        return ONEFLIGHT_OK;
    ofr_lock();
    bool hearing = ofr_tier_partition(tier, key)->copies.hearing;
    ofr_unlock();
    return hearing ? ONEFLIGHT_OK : ONEFLIGHT_EUNAVAILABLE;
}

/* A set invalidates the key for the others. A filter cannot see their keys, so it clears them all.
 * The cache applies the write itself afterwards, but does not know a tag's alias. */
oneflight_status ofr_hear_write(oneflight_write *write, void *context)
{
    oneflight_redis *tier = context;
    if (write->kind == ONEFLIGHT_WRITE_OFFER)
        return judge_row(tier, (struct ofr_bytes){write->key, write->key_size});
    if (write->kind == ONEFLIGHT_WRITE_AMEND)
        return ofr_fail(
            ONEFLIGHT_EINVAL,
            "a touch, or a set with a flag or a condition, would hold for this process alone");
    struct ofr_notice notice = {write->key   ? OFR_KEY
                                : write->tag ? OFR_TAG
                                             : OFR_EVERYTHING,
                                write->key ? (struct ofr_bytes){write->key, write->key_size}
                                           : ofr_text(write->tag ? write->tag : ""),
                                .soft = write->kind == ONEFLIGHT_WRITE_EXPIRE};
    ofr_lock();
    post(tier, notice, &(oneflight_key_part){notice.name.data, notice.name.size}, 1, NULL);
    count_call(tier, ONEFLIGHT_OK, 1);
    if (write->kind == ONEFLIGHT_WRITE_SET) {
        struct ofr_copies *copies = &ofr_tier_partition(tier, notice.name)->copies;
        ofr_copies_note_load(copies);
        write->max_ttl = ofr_copies_lifetime(copies, notice.name);
    }
    ofr_unlock();
    if (write->tag)
        ofr_invalidate_locally(tier->context.cache, &notice);
    return ONEFLIGHT_OK;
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
    struct ofr_invalidation *invalidation;
    redisReply *tags; /* NULL unless the lease was granted */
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
    if (answer.kind == OFR_GRANTED && answer.extra.data) {
        memcpy(writer->record.epoch, answer.bytes.data, OFR_EPOCH_SIZE);
        writer->record.stamp = (uint64_t)answer.number;
        writer->record.tags = answer.extra;
        writer->tags = ofr_take_answer_bytes(reply, true);
    }
    ofr_outbox_answered(reply, writer->invalidation);
    on_answer(reply, writer);
}

/* The connection fails a call that is late, so this needs no limit. */
OFR_LOCKED static bool await_answer(struct writer *writer)
{
    for (writer->call = AWAITED; writer->call == AWAITED;)
        ofr_wait_until(&writer->answered, ONEFLIGHT_FOREVER);
    return writer->call == DONE;
}

/* Returns false if the call was not made. A failed call leaves its invalidation in the outbox. */
OFR_LOCKED static bool seize(struct writer *writer, bool can_load)
{
    struct ofr_link *link = &writer->partition->link;
    struct ofr_outbox *outbox = &writer->partition->outbox;
    int64_t deadline = ofr_now() + link->context->options.timeout;
    while (link->recovering && ofr_wait_until(&link->context->changed, deadline))
        continue;
    writer->invalidation =
        ofr_link_online(link) ? ofr_outbox_lend(outbox, writer->claim.key) : NULL;
    if (!writer->invalidation)
        return false;
    uint64_t id = can_load ? (outbox->first_id + (uintptr_t)pthread_self()) | 1 : 0;
    if (ofr_call_seize(&link->session, &writer->claim, writer->invalidation->entries[0], id,
                       on_seized, writer))
        await_answer(writer);
    else
        on_seized(NULL, writer);
    return true;
}

OFR_LOCKED static oneflight_status publish(struct writer *writer)
{
    struct ofr_link *link = &writer->partition->link;
    struct ofr_publication *publication = &writer->publication;
    ofr_unlock();
    char *record = ofr_record_encode(&writer->record, writer->claim.key, &publication->record.size);
    ofr_lock();
    publication->record.data = record;
    bool sent = record && ofr_link_online(link) &&
                ofr_call_publish(&link->session, &writer->claim, publication, on_answer, writer);
    oneflight_status status = record ? ONEFLIGHT_EUNAVAILABLE : ofr_fail(ONEFLIGHT_ENOMEM, "");
    free(record);
    if (sent && await_answer(writer))
        return ONEFLIGHT_OK;
    if (ofr_link_online(link))
        ofr_call_release(&link->session, &writer->claim);
    return status == ONEFLIGHT_ENOMEM ? status : ofr_unavailable(link->context);
}

OFR_LOCKED static oneflight_status write_through(oneflight_redis *tier, struct writer *writer,
                                                 bool can_load)
{
    struct ofr_bytes key = writer->claim.key;
    if (!ofr_tier_start(tier) || !seize(writer, can_load))
        post(tier, (struct ofr_notice){.scope = OFR_KEY}, &(oneflight_key_part){key.data, key.size},
             1, NULL);
    oneflight_status status = writer->call == DONE ? ONEFLIGHT_OK : ofr_unavailable(&tier->context);
    count_call(tier, status, 1);
    return writer->tags ? publish(writer) : status;
}

static const char *check_write(oneflight_request *request, const oneflight_request *given,
                               const void *data, size_t size)
{
    *request = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
    if (!given || !of_sized_read(request, given, offsetof(oneflight_request, flags)))
        return "the request must be set up with ONEFLIGHT_REQUEST_INIT";
    if (request->flags || request->if_same)
        return "a write for the fleet can have no flag or condition";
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
    ofr_describe_value(context, &writer.record, (struct ofr_bytes){data, size}, ttl,
                       &writer.publication);
    bool stores = writer.publication.lifetime != OFR_DROP_VALUE;
    char *tags = calloc(checked.tag_count + 1, OFR_DIGEST_SIZE);
    if (!tags) {
        invalidate(tier, OFR_KEY, &key, 1);
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    }
    for (size_t i = 0; i < checked.tag_count; i++)
        ofr_tag_digest(tags + i * OFR_DIGEST_SIZE, checked.tags[i]);
    writer.record.tags = (struct ofr_bytes){tags, checked.tag_count * OFR_DIGEST_SIZE};

    int cancellation = of_cancellation_disable();
    writer.claim = (struct ofr_claim){ofr_token_new(), bytes_of(key), writer.record.tags,
                                      stores ? context->options.lease : 0};
    of_cond_init(&writer.answered);
    ofr_lock();
    oneflight_status status = write_through(tier, &writer, context->can_load || checked.loader);
    ofr_unlock();
    of_cond_destroy(&writer.answered);
    freeReplyObject(writer.tags);
    free(tags);
    ofr_invalidate_locally(context->cache,
                           &(struct ofr_notice){OFR_KEY, bytes_of(key), .soft = false});
    of_cancellation_restore(cancellation);
    return status;
}
