/* Asking Redis for a key, and acting on its answer. */
#include "job.h"

enum { MAX_BAD_RECORDS = 3, MAX_LEASES_AWAITED = 4 };

/* The first element of the script's answer to `ask`. */
enum answer { VALUE = 1, OUTCOME = 2, GRANTED = 3, TAKEN = 4 };

/* Notes the record's tags that the load lacks, and says whether there were any. */
static bool note_stray_tags_locked(struct ofr_job *job)
{
    struct ofr_bytes tags = job->record.tags;
    if (tags.size == job->tags_size && memcmp(tags.data, job->tags, tags.size) == 0)
        return false;
    bool any = false;
    for (const char *tag = tags.data; tag < tags.data + tags.size; tag += OFR_TAG_SIZE) {
        size_t at = 0;
        while (at < job->tags_size && memcmp(job->tags + at, tag, OFR_TAG_SIZE) != 0)
            at += OFR_TAG_SIZE;
        if (at == job->tags_size) {
            ofr_note_stray_tag_locked(job->tier, tag);
            any = true;
        }
    }
    return any;
}

/* Returns true if the job has taken over the reply. `left_ms` is negative for no expiry. */
static bool take_record_locked(struct ofr_job *job, redisReply *reply, enum answer answer,
                               struct ofr_bytes stored, long long left_ms)
{
    oneflight_redis *tier = job->tier;
    struct ofr_record *record = &job->record;
    if (!ofr_record_decode(record, job->key, stored) ||
        (answer == VALUE && record->kind != OFR_KIND_VALUE)) {
        tier->stats.bad_records++;
        *record = (struct ofr_record){0};
        job->awaited.text[0] = '\0';
        if (++job->bad_records < MAX_BAD_RECORDS && stored.size >= OFR_CHECKSUM_SIZE)
            ofr_ask_locked(job, (struct ofr_bytes){stored.data + stored.size - OFR_CHECKSUM_SIZE,
                                                   OFR_CHECKSUM_SIZE});
        else
            ofr_make_ready_locked(job);
        return false;
    }

    /* The invalidation of a stray tag may have overtaken this answer, and found nothing to beat. */
    bool doubtful =
        note_stray_tags_locked(job) && job->tag_invalidations != tier->tag_invalidations;
    if (record->kind == OFR_KIND_OVERSIZED) {
        ofr_make_ready_locked(job);
        return false;
    }
    job->keep = !doubtful && (answer == VALUE || record->kind != OFR_KIND_VALUE);
    /* Counted from the question, since the answer was true at some time after that. */
    if (answer == VALUE && left_ms >= 0)
        job->expires_at = ofr_after(job->asked_at, ofr_from_ms((uint64_t)left_ms));
    job->reply = reply;
    tier->stats.shared_hits++;
    ofr_post_finish_locked(job);
    return true;
}

/* A key that is invalidated faster than it loads is never published. Each invalidation then adds a
 * waiter in every process and lets only one of them load, so the others have to stop waiting. */
static void wait_locked(struct ofr_job *job, struct ofr_bytes holder, long long left_ms)
{
    job->tier->stats.waits += job->leases_awaited == 0;
    job->leases_awaited += memcmp(job->awaited.text, holder.data, OFR_TOKEN_SIZE) != 0;
    if (job->leases_awaited > MAX_LEASES_AWAITED) {
        ofr_make_ready_locked(job);
        return;
    }
    memcpy(job->awaited.text, holder.data, OFR_TOKEN_SIZE);
    job->phase = WAITING;
    job->due = ofr_now() + ofr_min(ofr_from_ms((uint64_t)left_ms + 1), OFR_POLL_INTERVAL);
    if (job->woken)
        ofr_ask_locked(job, ofr_text(""));
}

static void take_lease_locked(struct ofr_job *job, struct ofr_bytes epoch, long long stamp)
{
    memcpy(job->record.epoch, epoch.data, OFR_EPOCH_SIZE);
    job->record.stamp = (uint64_t)stamp;
    job->leased = job->tier->holding = true;
    job->due = ofr_now() + job->tier->options.lease / 3;
    ofr_make_ready_locked(job);
}

/* Every answer is {enum answer, bytes, a number, how many foreign records were deleted}. */
static bool is_answer(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 4 &&
           reply->element[1]->type == REDIS_REPLY_STRING;
}

/* Returns true if the job has taken over the reply. */
static bool follow_answer_locked(struct ofr_job *job, redisReply *reply)
{
    long long answer = reply->element[0]->integer, number = reply->element[2]->integer;
    struct ofr_bytes bytes = {reply->element[1]->str, reply->element[1]->len};
    job->tier->stats.bad_records += reply->element[3]->integer != 0;
    if (answer == VALUE || answer == OUTCOME)
        return take_record_locked(job, reply, (enum answer)answer, bytes, number);
    if (answer == GRANTED && bytes.size == OFR_EPOCH_SIZE)
        take_lease_locked(job, bytes, number);
    else if (answer == TAKEN && bytes.size == OFR_TOKEN_SIZE)
        wait_locked(job, bytes, number);
    else
        ofr_make_ready_locked(job);
    return false;
}

static void on_answer(redisReply *reply, void *context)
{
    struct ofr_job *job = context;
    oneflight_redis *tier = job->tier;
    tier->batch_goes_on = job->batch_goes_on;
    job->batch_goes_on = false;
    if (!is_answer(reply))
        ofr_make_ready_locked(job);
    else if (follow_answer_locked(job, reply))
        reply = NULL;
    freeReplyObject(reply);
    ofr_post_ready_locked(tier);
}

void ofr_ask_locked(struct ofr_job *job, struct ofr_bytes damaged)
{
    oneflight_redis *tier = job->tier;
    /* A refresh wants a value that is not itself due for one. In millionths, for the locale's
     * decimal mark must not get in. */
    double share = oneflight_load_is_refresh(job->load, NULL) ? tier->refresh_ahead : 0;
    struct ofr_number lease_ms, millionths;
    struct ofr_operation ask = {"ask",
                                job->key,
                                job->awaited.text,
                                {ofr_text(job->token.text),
                                 ofr_text(tier->id.text),
                                 ofr_number(&lease_ms, ofr_to_ms(tier->options.lease)),
                                 {job->tags, job->tags_size},
                                 ofr_text(job->awaited.text),
                                 ofr_number(&millionths, (int64_t)(share * 1e6)),
                                 damaged}};
    job->phase = ASKING;
    job->woken = false;
    job->asked_at = oneflight_now(tier->cache);
    job->tag_invalidations = tier->tag_invalidations;
    if (!ofr_call_locked(tier, &ask, on_answer, job))
        ofr_make_ready_locked(job);
}

void ofr_ask_in_batch_locked(struct ofr_job *job, struct ofr_job **previous)
{
    ofr_ask_locked(job, ofr_text(""));
    if (job->phase != ASKING)
        return;
    if (*previous)
        (*previous)->batch_goes_on = true;
    *previous = job;
}
