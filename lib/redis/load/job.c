/* Makes a job for each intercepted load, moves it between its phases and ends it. */
#include "redis/load/job.h"

#include <search.h>

static int compare_tokens(const void *a, const void *b)
{
    return memcmp(a, b, OFR_TOKEN_SIZE);
}

void ofr_jobs_init(struct ofr_jobs *jobs, struct ofr_link *link, struct ofr_copies *copies,
                   const struct ofr_outbox *outbox)
{
    *jobs = (struct ofr_jobs){.link = link, .copies = copies, .outbox = outbox};
    of_list_init(&jobs->all);
}

struct ofr_job *ofr_job_new(struct ofr_jobs *jobs, oneflight_load *load, struct ofr_batch *batch)
{
    size_t tag_count = 0;
    while (oneflight_load_tag(load, tag_count))
        tag_count++;
    struct ofr_job *job = calloc(1, sizeof *job + tag_count * OFR_DIGEST_SIZE);
    if (!job)
        return NULL;
    job->claim = (struct ofr_claim){.token = ofr_token_new(),
                                    .tags = {job->tags, tag_count * OFR_DIGEST_SIZE},
                                    .lease = jobs->link->context->options.lease};
    job->claim.key.data = oneflight_load_key(load, &job->claim.key.size);
    for (size_t i = 0; i < tag_count; i++)
        ofr_tag_digest(job->tags + i * OFR_DIGEST_SIZE, oneflight_load_tag(load, i));
    if (!tsearch(job, &jobs->by_token, compare_tokens)) {
        free(job);
        return NULL;
    }
    job->jobs = jobs;
    job->load = load;
    job->phase = OFR_WAITING;
    job->expires_at = ONEFLIGHT_FOREVER;
    job->batch = batch;
    if (batch)
        batch->references++;
    of_list_init(&job->ready);
    of_list_append(&jobs->all, &job->listed);
    return job;
}

struct ofr_job *ofr_job_find(struct ofr_jobs *jobs, struct ofr_bytes token)
{
    struct ofr_job **found =
        token.size == OFR_TOKEN_SIZE ? tfind(token.data, &jobs->by_token, compare_tokens) : NULL;
    return found ? *found : NULL;
}

void ofr_batch_release(struct ofr_batch *batch)
{
    if (batch && --batch->references == 0)
        free(batch);
}

void ofr_job_unlist(struct ofr_job *job)
{
    struct ofr_jobs *jobs = job->jobs;
    ofr_timer_set(&job->timer, ONEFLIGHT_FOREVER);
    tdelete(job, &jobs->by_token, compare_tokens);
    of_unlink(&job->listed);
    ofr_batch_release(job->batch);
    job->batch = NULL;
    if (jobs->link->context->closing)
        of_cond_broadcast(&jobs->link->context->changed);
}

void ofr_job_remind(struct ofr_job *job, int64_t time, oneflight_duration tick)
{
    ofr_timer_set(&job->timer, of_earlier(time, (ofr_now() / tick + 1) * tick));
}

/* ---- Finishing ---- */

/* A lifetime of 0 needs NO_CACHE, since an outcome that merely expired could be served as stale. */
void ofr_limit_lifetime(oneflight_cache *cache, oneflight_load *load, oneflight_duration lifetime)
{
    if (lifetime == 0)
        oneflight_load_set_ttl(load, ONEFLIGHT_NO_CACHE);
    if (lifetime != ONEFLIGHT_FOREVER)
        oneflight_load_expire_by(load, of_time_add(oneflight_now(cache), lifetime));
}

/* The local entry has to answer to all of the record's tags. The cache itself sees to one that was
 * invalidated while the record was on its way, and to a lack of memory. */
static void adopt_tags(const struct ofr_job *job, const struct ofr_record *record)
{
    const char *name = record->names.data;
    for (size_t i = 0; i < record->name_count; i++, name += strlen(name) + 1)
        oneflight_load_add_tag(job->load, name);

    struct ofr_bytes own = job->claim.tags;
    size_t unnamed = record->tags.size - record->name_count * OFR_DIGEST_SIZE;
    if (unnamed == own.size && memcmp(record->tags.data, own.data, own.size) == 0)
        return;
    for (size_t at = 0; at < unnamed; at += OFR_DIGEST_SIZE) {
        if (!ofr_has_tag(own, record->tags.data + at)) {
            struct ofr_alias alias = ofr_alias_of(record->tags.data + at);
            oneflight_load_add_tag(job->load, alias.text);
        }
    }
}

/* Gives the load the record's outcome. It gets the whole TTL and not what remains of it, so that
 * all processes agree on when a refresh is due. Its cost is one fetch, however long the query took.
 */
static oneflight_status adopt(const struct ofr_job *job, const struct ofr_record *record)
{
    oneflight_load *load = job->load;
    oneflight_cache *cache = job->jobs->link->context->cache;
    adopt_tags(job, record);
    if (record->kind == OFR_KIND_NOT_FOUND)
        return ONEFLIGHT_NOT_FOUND;
    if (record->kind == OFR_KIND_ERROR)
        return oneflight_load_fail(load, record->error_code, record->payload.data);
    if (oneflight_load_ttl(load) != ONEFLIGHT_NO_CACHE)
        oneflight_load_set_ttl(load,
                               record->ttl_ms ? ofr_from_ms(record->ttl_ms) : ONEFLIGHT_FOREVER);
    if (record->stale_limit != ONEFLIGHT_FOREVER)
        oneflight_load_limit_stale(load, record->stale_limit);
    oneflight_load_set_cost(load, of_time_until(oneflight_now(cache), job->asked_at));
    return oneflight_load_set(load, record->payload.data, record->payload.size);
}

/* Replaces a failure with the expired value from Redis, unless that is past its window or has been
 * invalidated meanwhile. */
static oneflight_status fall_back(struct ofr_job *job, oneflight_status status)
{
    const struct ofr_context *context = job->jobs->link->context;
    struct ofr_record record;
    if (!ofr_record_decode(&record, job->claim.key,
                           (struct ofr_bytes){job->stale->str, job->stale->len}))
        return status;
    oneflight_duration window = of_earlier(context->stale_if_error, record.stale_limit);
    if (!job->takes_stale) {
        adopt_tags(job, &record);
        if (oneflight_load_beaten(job->load) ||
            oneflight_now(context->cache) >= of_time_add(job->stale_since, window))
            return status;
    }
    job->expires_at = job->stale_since;
    status = adopt(job, &record);
    oneflight_load_set_stale(job->load);
    return status;
}

void ofr_job_free(struct ofr_job *job)
{
    freeReplyObject(job->stored);
    freeReplyObject(job->stale);
    free(job);
}

void ofr_job_finish(struct ofr_job *job)
{
    oneflight_cache *cache = job->jobs->link->context->cache;
    oneflight_load *load = job->load;
    oneflight_status status = job->stored ? adopt(job, &job->record) : job->status;
    if (job->stale && status == ONEFLIGHT_ELOAD)
        status = fall_back(job, status);
    oneflight_load_expire_by(load, job->expires_at);
    ofr_limit_lifetime(cache, load, job->lifetime);
    ofr_job_free(job);
    oneflight_load_finish(load, status);
}

static void run_finish(struct ofr_task *task)
{
    ofr_job_finish(OF_CONTAINER(task, struct ofr_job, task));
}

void ofr_job_conclude(struct ofr_job *job, bool cache)
{
    job->lifetime = cache ? ofr_copies_lifetime(job->jobs->copies, job->claim.key) : 0;
    ofr_job_unlist(job);
    ofr_post(&job->jobs->link->context->queue, &job->task, run_finish);
}
