#include "job.h"

#include <search.h>
#include <stdlib.h>

static int compare_tokens(const void *a, const void *b)
{
    return memcmp(a, b, OFR_TOKEN_SIZE);
}

static struct ofr_job *new_job_locked(oneflight_redis *tier, oneflight_load *load)
{
    size_t tag_count = 0;
    while (oneflight_load_tag(load, tag_count))
        tag_count++;
    struct ofr_job *job = calloc(1, sizeof *job + tag_count * OFR_TAG_SIZE);
    if (!job)
        return NULL;
    job->token = ofr_token_new();
    job->tier = tier;
    job->load = load;
    job->batch = tier->batches;
    job->key.data = oneflight_load_key(load, &job->key.size);
    job->phase = WAITING;
    job->due = job->expires_at = ONEFLIGHT_FOREVER;
    job->tags_size = tag_count * OFR_TAG_SIZE;
    for (size_t i = 0; i < tag_count; i++)
        ofr_digest(job->tags + i * OFR_TAG_SIZE, ofr_text(oneflight_load_tag(load, i)));
    if (!tsearch(job, &tier->jobs_by_token, compare_tokens)) {
        free(job);
        return NULL;
    }
    LIST_INSERT_HEAD(&tier->jobs, job, listed);
    return job;
}

void ofr_unlist_locked(struct ofr_job *job)
{
    oneflight_redis *tier = job->tier;
    tdelete(job, &tier->jobs_by_token, compare_tokens);
    LIST_REMOVE(job, listed);
    if (tier->closing)
        pthread_cond_broadcast(&tier->changed);
}

/* ---- Finishing ---- */

/* An outcome that merely expired at once could still be served as stale. */
void ofr_keep_out_of_cache(oneflight_redis *tier, oneflight_load *load)
{
    oneflight_load_set_ttl(load, ONEFLIGHT_NO_CACHE);
    oneflight_load_expire_by(load, oneflight_now(tier->cache));
}

/* The whole TTL with a cap, and not what remains of it, so that all processes agree on when a
 * refresh is due. */
static oneflight_status adopt(oneflight_load *load, const struct ofr_record *record)
{
    if (record->kind == OFR_KIND_NOT_FOUND)
        return ONEFLIGHT_NOT_FOUND;
    if (record->kind == OFR_KIND_ERROR)
        return oneflight_load_fail(load, record->error_code, record->payload.data);
    if (oneflight_load_ttl(load) != ONEFLIGHT_NO_CACHE)
        oneflight_load_set_ttl(load,
                               record->ttl_ms ? ofr_from_ms(record->ttl_ms) : ONEFLIGHT_FOREVER);
    return oneflight_load_set(load, record->payload.data, record->payload.size);
}

void ofr_finish_job(struct ofr_task *task)
{
    struct ofr_job *job = OFR_CONTAINER(task, struct ofr_job, task);
    oneflight_load *load = job->load;
    oneflight_status status = job->reply ? adopt(load, &job->record) : job->status;
    if (job->keep)
        oneflight_load_expire_by(load, job->expires_at);
    else
        ofr_keep_out_of_cache(job->tier, load);
    freeReplyObject(job->reply);
    free(job);
    oneflight_load_finish(load, status);
}

void ofr_post_finish_locked(struct ofr_job *job)
{
    ofr_unlist_locked(job);
    job->task.run = ofr_finish_job;
    ofr_couriers_post_locked(&job->tier->couriers, &job->task);
}

/* ---- Events ---- */

void ofr_intercept(oneflight_load *const *loads, size_t count, void *context)
{
    oneflight_redis *tier = context;
    size_t taken = 0;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&tier->mutex);
    if (!tier->closing && ofr_start_locked(tier) && tier->state != OFR_OFFLINE) {
        tier->batches++;
        struct ofr_job *job, *previous = NULL;
        for (; taken < count && (job = new_job_locked(tier, loads[taken])); taken++)
            if (tier->state == OFR_ONLINE)
                ofr_ask_in_batch_locked(job, &previous);
        ofr_post_ready_locked(tier);
    }
    tier->stats.fallbacks += count - taken;
    pthread_mutex_unlock(&tier->mutex);
    pthread_setcancelstate(cancellation, NULL);

    for (size_t i = taken; i < count; i++)
        oneflight_load_on_finish(loads[i], ofr_on_loaded_offline, tier);
    if (taken < count)
        oneflight_load_proceed(loads + taken, count - taken);
}

void ofr_wake_job_locked(oneflight_redis *tier, struct ofr_bytes token)
{
    if (token.size != OFR_TOKEN_SIZE)
        return;
    struct ofr_job **found = tfind(token.data, &tier->jobs_by_token, compare_tokens);
    if (!found)
        return;
    (*found)->woken = true;
    if ((*found)->phase == WAITING)
        ofr_ask_locked(*found, ofr_text(""));
}

void ofr_tend_jobs_locked(oneflight_redis *tier, int64_t now)
{
    tier->holding = false;
    for (struct ofr_job *job = LIST_FIRST(&tier->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, listed);
        if (job->phase == WAITING && oneflight_load_time_left(job->load) <= 0) {
            job->status = ONEFLIGHT_ELOAD; /* nobody sees it: the callers have been answered */
            ofr_post_finish_locked(job);
        } else if (job->phase == WAITING && now >= job->due) {
            ofr_ask_locked(job, ofr_text(""));
        } else if (job->phase == LOADING && job->leased) {
            tier->holding = true;
            ofr_tend_lease_locked(job, now);
        }
    }
    if (STAILQ_EMPTY(&tier->commands.calls))
        tier->batch_goes_on = false; /* its answers came out of order */
    ofr_post_ready_locked(tier);
}

/* A lease cannot outlive its connection: the cache is emptied, which beats its load, and in Redis
 * the next to ask finds that its holder is no longer subscribed. */
void ofr_reroute_jobs_locked(oneflight_redis *tier)
{
    struct ofr_job *job, *previous = NULL;
    LIST_FOREACH(job, &tier->jobs, listed)
    {
        if (job->phase == WAITING)
            ofr_ask_in_batch_locked(job, &previous);
        else
            ofr_lose_lease_locked(job);
    }
    ofr_post_ready_locked(tier);
}
