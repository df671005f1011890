/* Runs a job's loader, and publishes its outcome to the fleet. */
#include "redis/load/holder.h"

#include <errno.h>

/* How often a holder looks whether it has been beaten or is out of time, as others wait for that.
 */
#define HOLDER_TICK (20 * ONEFLIGHT_MILLISECOND)

/* ---- Holding the lease ---- */

void ofr_lose_lease(struct ofr_job *job)
{
    job->jobs->link->context->stats.lost_leases += job->leased;
    job->leased = false;
}

OFR_LOCKED static void release(struct ofr_job *job)
{
    if (job->leased)
        ofr_call_release(&job->jobs->link->session, &job->claim);
    ofr_lose_lease(job);
}

/* Renews the lease when that is due, and gives it up when the load has no time left. A beaten load
 * renews at once, since that is how Redis finds out that a tag has overtaken the lease. */
OFR_LOCKED static void tend_lease(struct ofr_timer *timer)
{
    struct ofr_job *job = OF_CONTAINER(timer, struct ofr_job, timer);
    if (oneflight_load_time_left(job->load) <= 0)
        release(job);
    if (!job->leased)
        return;
    if (!job->beaten && oneflight_load_beaten(job->load)) {
        job->beaten = true;
        job->due = 0;
    }
    if (ofr_now() >= job->due) {
        ofr_call_renew(&job->jobs->link->session, &job->claim);
        job->due = ofr_now() + job->claim.lease / 3;
    }
    ofr_job_remind(job, job->due, HOLDER_TICK);
}

/* ---- Publishing ---- */

static oneflight_status refuse_object(oneflight_load *load, oneflight_status status)
{
    if (status != ONEFLIGHT_OK || !oneflight_load_is_object(load))
        return status;
    return oneflight_load_fail(load, ENOTSUP,
                               "an object cannot be shared through Redis: the loader must set "
                               "bytes, with oneflight_load_set");
}

void ofr_describe_value(const struct ofr_context *context, struct ofr_record *record,
                        struct ofr_bytes value, oneflight_duration ttl,
                        struct ofr_publication *publication)
{
    bool oversized = value.size > context->options.max_value_size;
    record->kind = oversized ? OFR_KIND_UNSHARED : OFR_KIND_VALUE;
    record->payload = oversized ? ofr_text("") : value;
    publication->lifetime =
        oversized || ttl == ONEFLIGHT_NO_CACHE || context->cache_nothing ? OFR_DROP_VALUE : ttl;
    if (publication->lifetime == OFR_DROP_VALUE || ttl == ONEFLIGHT_FOREVER)
        return;

    /* The jitter has to be in the shared expiry, as that is the one that leads to a query. */
    double jitter = context->ttl_jitter;
    double cut = jitter > 0 ? jitter * (double)(ofr_random() >> 12) / 0x1p52 : 0;
    record->ttl_ms = (uint64_t)ofr_to_ms(ttl);
    publication->lifetime -= of_earlier((int64_t)((double)ttl * cut), ttl - 1);
    publication->stale_for = of_earlier(
        record->stale_limit, of_later(context->stale_if_error, context->stale_while_revalidate));
}

/* Fills in the job's record and expiry from its load, and says how long Redis is to keep it. */
static struct ofr_publication describe_outcome(struct ofr_job *job)
{
    const struct ofr_context *context = job->jobs->link->context;
    struct ofr_record *record = &job->record;
    struct ofr_publication publication = {.lifetime = OFR_LEAVE_VALUE};
    oneflight_duration ttl = oneflight_load_ttl(job->load);
    record->stale_limit = of_later(0, oneflight_load_stale_limit(job->load));
    if (oneflight_load_is_private(job->load)) {
        record->kind = OFR_KIND_UNSHARED;
    } else if (job->status == ONEFLIGHT_NOT_FOUND) {
        record->kind = OFR_KIND_NOT_FOUND;
        publication.missing = true;
        publication.lifetime =
            ttl > 0 && !context->cache_nothing ? context->not_found_ttl : OFR_DROP_VALUE;
    } else if (job->status != ONEFLIGHT_OK) {
        int code;
        record->kind = OFR_KIND_ERROR;
        record->payload = ofr_text(oneflight_load_error(job->load, &code));
        record->payload.size++;
        record->error_code = code;
    } else {
        struct ofr_bytes value;
        value.data = oneflight_load_value(job->load, &value.size);
        ofr_describe_value(context, record, value, ttl, &publication);
    }
    if (publication.lifetime > 0)
        job->expires_at = of_time_add(oneflight_now(context->cache), publication.lifetime);
    return publication;
}

/* Gives the record the request's tags and those that the loader added. They lie in the result,
 * which is from malloc, or NULL. */
static char *describe_tags(struct ofr_job *job)
{
    struct ofr_record *record = &job->record;
    size_t first = job->claim.tags.size / OFR_DIGEST_SIZE, end = first, names_size = 0;
    for (const char *tag; (tag = oneflight_load_tag(job->load, end)); end++)
        names_size += strlen(tag) + 1;
    char *block = malloc(end * OFR_DIGEST_SIZE + names_size + 1);
    if (!block)
        return NULL;
    char *name = block + end * OFR_DIGEST_SIZE;
    record->tags = (struct ofr_bytes){block, end * OFR_DIGEST_SIZE};
    record->names = (struct ofr_bytes){name, names_size};
    record->name_count = end - first;
    memcpy(block, job->tags, job->claim.tags.size);
    for (size_t i = first; i < end; i++) {
        const char *tag = oneflight_load_tag(job->load, i);
        ofr_tag_digest(block + i * OFR_DIGEST_SIZE, tag);
        name = stpcpy(name, tag) + 1;
    }
    return block;
}

/* Only Redis's word that the lease was overtaken keeps the outcome out of the cache. If the lease
 * has vanished, or there is no answer, the outcome is as good as one that was loaded without. */
OFR_LOCKED static void on_published(redisReply *reply, void *context)
{
    struct ofr_job *job = context;
    bool answered = reply && reply->type == REDIS_REPLY_INTEGER;
    if (!answered)
        release(job);
    else if (reply->integer != OFR_PUBLISHED)
        ofr_lose_lease(job);
    ofr_job_conclude(job, !answered || reply->integer != OFR_OVERTAKEN);
}

static void on_loaded_with_lease(oneflight_load *load, oneflight_status status, void *context)
{
    struct ofr_job *job = context;
    struct ofr_link *link = job->jobs->link;
    job->status = refuse_object(load, status);

    struct ofr_publication publication = describe_outcome(job);
    /* This process's lack of memory is no answer for the others. */
    char *tags = status == ONEFLIGHT_ENOMEM ? NULL : describe_tags(job);
    char *record =
        tags ? ofr_record_encode(&job->record, job->claim.key, &publication.record.size) : NULL;
    publication.record.data = record;
    if (tags)
        publication.added_tags = (struct ofr_bytes){tags + job->claim.tags.size,
                                                    job->record.name_count * OFR_DIGEST_SIZE};

    ofr_lock();
    link->context->stats.oversized +=
        job->record.kind == OFR_KIND_UNSHARED && !oneflight_load_is_private(load);
    job->phase = OFR_PUBLISHING;
    ofr_timer_set(&job->timer, ONEFLIGHT_FOREVER);
    bool sent = job->leased && record && oneflight_load_time_left(load) > 0 &&
                ofr_call_publish(&link->session, &job->claim, &publication, on_published, job);
    if (!sent) {
        release(job);
        job->lifetime = ofr_copies_lifetime(job->jobs->copies, job->claim.key);
        ofr_job_unlist(job);
    }
    ofr_unlock();
    free(record);
    free(tags);
    if (!sent)
        ofr_job_finish(job);
}

/* ---- Starting loaders ---- */

static void on_loaded_alone(oneflight_load *load, oneflight_status status, void *context)
{
    const struct ofr_jobs *jobs = context;
    struct ofr_bytes key;
    key.data = oneflight_load_key(load, &key.size);
    ofr_lock();
    oneflight_duration lifetime = ofr_copies_lifetime(jobs->copies, key);
    ofr_unlock();
    ofr_limit_lifetime(jobs->link->context->cache, load, lifetime);
    oneflight_load_finish(load, refuse_object(load, status));
}

void ofr_load_alone(struct ofr_jobs *jobs, oneflight_load *load)
{
    oneflight_load_on_finish(load, on_loaded_alone, jobs);
}

/* Hooks the load and returns it. A job without a lease ends here. */
static oneflight_load *prepare_loader(struct ofr_job *job)
{
    oneflight_load *load = job->load;
    ofr_lock();
    bool leased = job->leased;
    job->beaten = oneflight_load_beaten(load);
    if (!leased)
        ofr_job_unlist(job);
    ofr_unlock();

    if (leased) {
        oneflight_load_on_finish(load, on_loaded_with_lease, job);
    } else {
        ofr_load_alone(job->jobs, load);
        ofr_job_free(job);
    }
    return load;
}

/* The task belongs to the first of a ring of jobs. Without memory the batch falls apart. */
static void start_loaders(struct ofr_task *task)
{
    struct of_link *next = &OF_CONTAINER(task, struct ofr_job, task)->ready;
    size_t count = 1;
    OF_LIST_EACH (other, next)
        count++;
    oneflight_load **loads = count > 1 ? malloc(count * sizeof *loads) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct ofr_job *job = OF_CONTAINER(next, struct ofr_job, ready);
        next = next->next;
        oneflight_load *load = prepare_loader(job);
        if (loads)
            loads[i] = load;
        else
            oneflight_load_proceed(&load, 1);
    }
    if (loads)
        oneflight_load_proceed(loads, count);
    free(loads);
}

void ofr_start_batch(struct ofr_batch *batch)
{
    if (of_list_empty(&batch->ready))
        return;
    struct ofr_job *first = OF_CONTAINER(batch->ready.next, struct ofr_job, ready);
    of_unlink(&batch->ready);
    ofr_post(&first->jobs->link->context->queue, &first->task, start_loaders);
}

void ofr_start_loader(struct ofr_job *job)
{
    struct ofr_context *context = job->jobs->link->context;
    job->timer.fire = tend_lease;
    ofr_copies_note_load(job->jobs->copies);
    if (job->leased) {
        context->stats.leases++;
        job->due = ofr_now() + job->claim.lease / 3;
        ofr_job_remind(job, job->due, HOLDER_TICK);
    } else {
        context->stats.fallbacks++;
        ofr_timer_set(&job->timer, ONEFLIGHT_FOREVER);
    }
    if (job->batch)
        of_list_append(&job->batch->ready, &job->ready);
    else
        ofr_post(&context->queue, &job->task, start_loaders);
}
