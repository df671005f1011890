/* Running a loader, with or without the lease, and publishing its outcome. */
#include "job.h"

#include <stdlib.h>

/* ---- Holding the lease ---- */

void ofr_lose_lease_locked(struct ofr_job *job)
{
    job->tier->stats.lost_leases += job->leased;
    job->leased = false;
}

static void release_locked(struct ofr_job *job)
{
    struct ofr_operation release = {"release", job->key, NULL, {ofr_text(job->token.text)}};
    ofr_call_locked(job->tier, &release, NULL, NULL);
    ofr_lose_lease_locked(job);
}

static void renew_locked(struct ofr_job *job, int64_t now)
{
    oneflight_duration lease = job->tier->options.lease;
    struct ofr_number ms;
    struct ofr_operation renew = {
        "renew", job->key, NULL, {ofr_text(job->token.text), ofr_number(&ms, ofr_to_ms(lease))}};
    ofr_call_locked(job->tier, &renew, NULL, NULL);
    job->due = now + lease / 3;
}

/* A write that came before the loader started is no reason to withhold what it read. If it were,
 * invalidating a key would make each of its waiters load in turn. */
static bool is_overtaken(const struct ofr_job *job)
{
    return oneflight_load_time_left(job->load) <= 0 ||
           (job->watched && oneflight_load_beaten(job->load));
}

void ofr_tend_lease_locked(struct ofr_job *job, int64_t now)
{
    if (is_overtaken(job))
        release_locked(job);
    else if (now >= job->due)
        renew_locked(job, now);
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

/* Fills in the job's record and expiry from its load. Returns the `keep` of the script's `publish`.
 */
static struct ofr_bytes describe_outcome(struct ofr_job *job, struct ofr_number *lifetime_ms)
{
    oneflight_redis *tier = job->tier;
    struct ofr_record *record = &job->record;
    record->tags = (struct ofr_bytes){job->tags, job->tags_size};
    record->payload = ofr_text("");
    if (job->status == ONEFLIGHT_NOT_FOUND) {
        record->kind = OFR_KIND_NOT_FOUND;
        return ofr_text("drop");
    }
    if (job->status != ONEFLIGHT_OK) {
        int code;
        record->kind = OFR_KIND_ERROR;
        record->payload = ofr_text(oneflight_load_error(job->load, &code));
        record->payload.size++;
        record->error_code = code;
        return ofr_text("leave");
    }

    struct ofr_bytes value;
    value.data = oneflight_load_value(job->load, &value.size);
    if (value.size > tier->options.max_value_size) {
        record->kind = OFR_KIND_OVERSIZED;
        return ofr_text("drop");
    }
    record->kind = OFR_KIND_VALUE;
    record->payload = value;
    oneflight_duration ttl = oneflight_load_ttl(job->load);
    if (ttl == ONEFLIGHT_NO_CACHE || tier->cache_nothing)
        return ofr_text("drop");
    if (ttl == ONEFLIGHT_FOREVER)
        return ofr_text("forever");

    /* The jitter has to be in the shared expiry, as that is the one that leads to a query. */
    double cut =
        tier->ttl_jitter > 0 ? tier->ttl_jitter * (double)(ofr_random() >> 12) / 0x1p52 : 0;
    oneflight_duration lifetime = ttl - ofr_min((int64_t)((double)ttl * cut), ttl - 1);
    record->ttl_ms = (uint64_t)ofr_to_ms(ttl);
    job->expires_at = ofr_after(oneflight_now(tier->cache), lifetime);
    return ofr_number(lifetime_ms, ofr_to_ms(lifetime));
}

static void on_published(redisReply *reply, void *context)
{
    struct ofr_job *job = context;
    job->keep = reply && reply->type == REDIS_REPLY_INTEGER && reply->integer == 1;
    if (!reply)
        release_locked(job);
    else if (!job->keep)
        ofr_lose_lease_locked(job);
    freeReplyObject(reply);
    ofr_post_finish_locked(job);
}

static void on_loaded_with_lease(oneflight_load *load, oneflight_status status, void *context)
{
    struct ofr_job *job = context;
    oneflight_redis *tier = job->tier;
    job->status = refuse_object(load, status);

    struct ofr_number lifetime, linger;
    struct ofr_bytes keep = describe_outcome(job, &lifetime);
    size_t size = 0;
    /* This process's lack of memory is no answer for the others. */
    char *record =
        status == ONEFLIGHT_ENOMEM ? NULL : ofr_record_encode(&job->record, job->key, &size);
    struct ofr_operation publish = {
        "publish",
        job->key,
        job->token.text,
        {ofr_text(job->token.text),
         {record, size},
         keep,
         ofr_number(&linger, ofr_to_ms(OFR_POLL_INTERVAL + 2 * tier->options.timeout))}};

    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&tier->mutex);
    tier->stats.oversized += job->record.kind == OFR_KIND_OVERSIZED;
    job->phase = PUBLISHING;
    bool sent = job->leased && record && !is_overtaken(job) &&
                ofr_call_locked(tier, &publish, on_published, job);
    if (!sent) {
        if (job->leased)
            release_locked(job);
        ofr_unlist_locked(job);
    }
    pthread_mutex_unlock(&tier->mutex);
    pthread_setcancelstate(cancellation, NULL);
    free(record);
    if (!sent)
        ofr_finish_job(&job->task);
}

/* ---- Starting loaders ---- */

/* Invalidations reach this process, so the outcome can be cached as usual. */
static void on_loaded_alone(oneflight_load *load, oneflight_status status, void *context)
{
    (void)context;
    oneflight_load_finish(load, refuse_object(load, status));
}

void ofr_on_loaded_offline(oneflight_load *load, oneflight_status status, void *context)
{
    oneflight_redis *tier = context;
    oneflight_duration ttl = tier->options.offline_ttl;
    if (ttl > 0)
        oneflight_load_expire_by(load, ofr_after(oneflight_now(tier->cache), ttl));
    else
        ofr_keep_out_of_cache(tier, load);
    on_loaded_alone(load, status, NULL);
}

/* Hooks the load and returns it. A job without a lease ends here. */
static oneflight_load *prepare_loader(struct ofr_job *job)
{
    oneflight_redis *tier = job->tier;
    oneflight_load *load = job->load;
    pthread_mutex_lock(&tier->mutex);
    bool leased = job->leased;
    job->watched = !oneflight_load_beaten(load);
    if (!leased)
        ofr_unlist_locked(job);
    pthread_mutex_unlock(&tier->mutex);

    if (leased) {
        oneflight_load_on_finish(load, on_loaded_with_lease, job);
    } else {
        oneflight_load_on_finish(load, job->offline ? ofr_on_loaded_offline : on_loaded_alone,
                                 tier);
        free(job);
    }
    return load;
}

/* The task belongs to the first of a chain of jobs. Without memory the batch falls apart. */
static void start_loaders(struct ofr_task *task)
{
    struct ofr_job *first = OFR_CONTAINER(task, struct ofr_job, task);
    size_t count = 1;
    for (struct ofr_job *job = first; (job = STAILQ_NEXT(job, ready));)
        count++;
    oneflight_load **loads = count > 1 ? malloc(count * sizeof *loads) : NULL;
    count = 0;
    for (struct ofr_job *job = first, *next; job; job = next) {
        next = STAILQ_NEXT(job, ready);
        oneflight_load *load = prepare_loader(job);
        if (loads)
            loads[count++] = load;
        else
            oneflight_load_proceed(&load, 1);
    }
    if (loads)
        oneflight_load_proceed(loads, count);
    free(loads);
}

static void post_batch_locked(oneflight_redis *tier, struct ofr_job *first)
{
    STAILQ_INIT(&tier->ready_jobs);
    first->task.run = start_loaders;
    ofr_couriers_post_locked(&tier->couriers, &first->task);
}

void ofr_post_ready_locked(oneflight_redis *tier)
{
    if (!STAILQ_EMPTY(&tier->ready_jobs) && !tier->batch_goes_on)
        post_batch_locked(tier, STAILQ_FIRST(&tier->ready_jobs));
}

void ofr_make_ready_locked(struct ofr_job *job)
{
    oneflight_redis *tier = job->tier;
    job->phase = LOADING;
    job->offline = tier->state != OFR_ONLINE;
    if (job->leased)
        tier->stats.leases++;
    else
        tier->stats.fallbacks++;
    /* A batch loader is promised the keys of one oneflight_get_many. */
    struct ofr_job *first = STAILQ_FIRST(&tier->ready_jobs);
    if (first && first->batch != job->batch)
        post_batch_locked(tier, first);
    STAILQ_INSERT_TAIL(&tier->ready_jobs, job, ready);
}
