/* Asks Redis for a key's value or lease, and waits while another process has that lease. */
#include "redis/load/lease.h"

enum { MAX_BAD_RECORDS = 3, MAX_LEASES_AWAITED = 4 };

/* How often a job looks whether its load has run out of time. Its callers do not wait for that. */
#define WAITER_TICK (200 * ONEFLIGHT_MILLISECOND)

static const struct ofr_bytes nothing = {"", 0};

OFR_LOCKED static void route(struct ofr_job *job, struct ofr_bytes damaged);

/* ---- Batches ---- */

static bool is_undecided(enum ofr_phase phase)
{
    return phase == OFR_PARKED || phase == OFR_ASKING;
}

OFR_LOCKED static void set_phase(struct ofr_job *job, enum ofr_phase phase)
{
    struct ofr_batch *batch = job->batch;
    if (batch)
        batch->undecided = batch->undecided + is_undecided(phase) - is_undecided(job->phase);
    job->phase = phase;
    if (phase == OFR_LOADING)
        ofr_start_loader(job);
    if (batch && batch->undecided == 0)
        ofr_start_batch(batch);
}

struct ofr_batch *ofr_batch_begin(void)
{
    struct ofr_batch *batch = malloc(sizeof *batch);
    if (batch) {
        batch->references = batch->undecided = 1;
        of_list_init(&batch->ready);
    }
    return batch;
}

void ofr_batch_end(struct ofr_batch *batch)
{
    if (batch && --batch->undecided == 0)
        ofr_start_batch(batch);
    ofr_batch_release(batch);
}

OFR_LOCKED static void conclude(struct ofr_job *job, bool cache)
{
    set_phase(job, OFR_PUBLISHING);
    ofr_job_conclude(job, cache);
}

/* ---- Answers ---- */

/* Whether this process had made an invalidation for the load that Redis had not yet applied when it
 * answered. The process must not read what it has invalidated, so such a load runs alone. */
OFR_LOCKED static bool is_outdated(const struct ofr_job *job, struct ofr_bytes more_tags)
{
    const struct ofr_outbox *outbox = job->jobs->outbox;
    return outbox->pending &&
           (ofr_outbox_owes(outbox, job->writes_before, &job->claim.key, job->claim.tags) ||
            ofr_outbox_owes(outbox, job->writes_before, &job->claim.key, more_tags));
}

OFR_LOCKED static void keep_stale(struct ofr_job *job, const struct ofr_answer *answer,
                                  redisReply *reply)
{
    struct ofr_record record;
    if (!ofr_record_decode(&record, job->claim.key, answer->extra) ||
        record.kind != OFR_KIND_VALUE || is_outdated(job, record.tags))
        return;
    job->stale = ofr_take_answer_bytes(reply, true);
    job->stale_since = of_time_add(job->asked_at, -answer->expired_for);
    job->takes_stale = answer->kind == OFR_TAKEN && !oneflight_load_is_refresh(job->load, NULL) &&
                       answer->expired_for < job->jobs->link->context->stale_while_revalidate;
}

OFR_LOCKED static void reject_record(struct ofr_job *job, struct ofr_bytes stored)
{
    job->jobs->link->context->stats.bad_records++;
    job->record = (struct ofr_record){0};
    job->awaited.text[0] = '\0';
    if (++job->bad_records < MAX_BAD_RECORDS && stored.size >= OFR_CHECKSUM_SIZE)
        route(job,
              (struct ofr_bytes){stored.data + stored.size - OFR_CHECKSUM_SIZE, OFR_CHECKSUM_SIZE});
    else
        set_phase(job, OFR_LOADING);
}

OFR_LOCKED static void take_record(struct ofr_job *job, const struct ofr_answer *answer,
                                   redisReply *reply)
{
    struct ofr_record *record = &job->record;
    bool kept = answer->kind == OFR_VALUE;
    if (!ofr_record_decode(record, job->claim.key, answer->bytes) ||
        (kept && record->kind > OFR_KIND_NOT_FOUND)) {
        reject_record(job, answer->bytes);
        return;
    }
    if (record->kind == OFR_KIND_UNSHARED || is_outdated(job, record->tags)) {
        set_phase(job, OFR_LOADING);
        return;
    }
    /* The expiry is counted from the question, since the answer was true at some time after that. A
     * value with a TTL that is no longer kept has expired since the job was told to wait, and can
     * serve as a stale one. */
    bool expired = !kept && record->ttl_ms > 0;
    if (kept)
        job->expires_at = of_time_add(job->asked_at, ofr_from_ms((uint64_t)answer->number));
    else if (expired)
        job->expires_at = job->awaited_at;
    job->stored = ofr_take_answer_bytes(reply, false);
    job->jobs->link->context->stats.shared_hits++;
    conclude(job, kept || (answer->number && (expired || record->kind != OFR_KIND_VALUE)));
}

/* The second lease that a job waits for answers it even if it is overtaken. Holders that die or are
 * of release 0.2 give no such answer, so there is a limit too. */
OFR_LOCKED static void wait_for_holder(struct ofr_job *job, const struct ofr_answer *answer)
{
    const struct ofr_link *link = job->jobs->link;
    link->context->stats.waits += job->leases_awaited == 0;
    const char *latest = *job->awaited.text ? job->awaited.text : job->first.text;
    job->leases_awaited += memcmp(latest, answer->bytes.data, OFR_TOKEN_SIZE) != 0;
    if (job->leases_awaited > MAX_LEASES_AWAITED || is_outdated(job, nothing)) {
        set_phase(job, OFR_LOADING);
        return;
    }
    if (!*job->first.text)
        memcpy(job->first.text, answer->bytes.data, OFR_TOKEN_SIZE);
    if (answer->kind == OFR_TAKEN)
        memcpy(job->awaited.text, answer->bytes.data, OFR_TOKEN_SIZE);
    job->awaited_at = job->asked_at;
    if (job->woken) {
        route(job, nothing);
        return;
    }
    job->due = ofr_now() + of_earlier(ofr_from_ms((uint64_t)answer->number + 1), OFR_POLL_INTERVAL);
    ofr_job_remind(job, job->due, WAITER_TICK);
    set_phase(job, OFR_WAITING);
}

OFR_LOCKED static void on_answer(redisReply *reply, void *context)
{
    struct ofr_job *job = context;
    const struct ofr_link *link = job->jobs->link;
    struct ofr_answer answer = ofr_read_answer(reply);
    link->context->stats.bad_records += answer.deleted_foreign;
    if (answer.extra.data && !job->stale)
        keep_stale(job, &answer, reply);
    if (job->takes_stale) { /* another process is revalidating it */
        job->status = ONEFLIGHT_ELOAD;
        link->context->stats.shared_hits++;
        conclude(job, true);
    } else if (answer.kind == OFR_VALUE || answer.kind == OFR_OUTCOME) {
        take_record(job, &answer, reply);
    } else if (answer.kind == OFR_TAKEN || answer.kind == OFR_BARRED) {
        wait_for_holder(job, &answer);
    } else if (answer.kind == OFR_GRANTED) {
        memcpy(job->record.epoch, answer.bytes.data, OFR_EPOCH_SIZE);
        job->record.stamp = (uint64_t)answer.number;
        job->leased = true;
        set_phase(job, OFR_LOADING);
    } else if (ofr_link_online(link)) { /* it has refused this one */
        set_phase(job, OFR_LOADING);
    } else {
        route(job, nothing);
    }
}

/* ---- Asking ---- */

/* A refresh wants a value that is not itself due for one, or nearly so. Copies expire a little
 * ahead of the shared value, and a refresh that brought back the same value would be their last. */
static double refresh_share(const struct ofr_job *job)
{
    double share = job->jobs->link->context->refresh_ahead;
    if (!oneflight_load_is_refresh(job->load, NULL))
        return 0;
    return share + (share < 0.5 ? share : 1 - share) / 10;
}

OFR_LOCKED static bool ask(struct ofr_job *job, struct ofr_bytes damaged)
{
    struct ofr_link *link = job->jobs->link;
    bool wants_stale = (link->context->stale_if_error || link->context->stale_while_revalidate) &&
                       !job->stale && !oneflight_load_previous(job->load, NULL);
    struct ofr_question question = {ofr_probe_position(&link->probe),
                                    job->first.text,
                                    job->awaited.text,
                                    wants_stale,
                                    refresh_share(job),
                                    damaged};
    job->writes_before = job->jobs->outbox->issued;
    job->woken = false;
    job->asked_at = oneflight_now(link->context->cache);
    ofr_timer_set(&job->timer, ONEFLIGHT_FOREVER);
    return ofr_call_ask(&link->session, &job->claim, &question, on_answer, job);
}

/* However often the link fails it, a job is parked for one `timeout`, and leaves its loader half of
 * the time that it has. */
OFR_LOCKED static bool park(struct ofr_job *job, oneflight_duration time_left)
{
    int64_t now = ofr_now();
    if (!job->parked_until)
        job->parked_until =
            now + of_earlier(job->jobs->link->context->options.timeout, time_left / 2);
    job->due = job->parked_until;
    ofr_job_remind(job, job->due, WAITER_TICK);
    return now < job->parked_until;
}

/* Has the job ask Redis, wait for the link, or load alone, as the link's state allows. */
static void route(struct ofr_job *job, struct ofr_bytes damaged)
{
    const struct ofr_link *link = job->jobs->link;
    oneflight_duration time_left = oneflight_load_time_left(job->load);
    if (time_left <= 0) {
        job->status = ONEFLIGHT_ELOAD; /* nobody sees it: the callers have been answered */
        conclude(job, false);
    } else if (ofr_link_online(link)) {
        set_phase(job, ask(job, damaged) ? OFR_ASKING : OFR_LOADING);
    } else {
        set_phase(job, link->recovering && park(job, time_left) ? OFR_PARKED : OFR_LOADING);
    }
}

/* ---- Events ---- */

OFR_LOCKED static void on_timer(struct ofr_timer *timer)
{
    struct ofr_job *job = OF_CONTAINER(timer, struct ofr_job, timer);
    if (ofr_now() >= job->due || oneflight_load_time_left(job->load) <= 0)
        route(job, nothing);
    else
        ofr_job_remind(job, job->due, WAITER_TICK);
}

bool ofr_lease_begin(struct ofr_jobs *jobs, oneflight_load *load, struct ofr_batch *batch)
{
    bool hopeful = ofr_link_online(jobs->link) || jobs->link->recovering;
    struct ofr_job *job = hopeful ? ofr_job_new(jobs, load, batch) : NULL;
    if (job) {
        job->timer.fire = on_timer;
        route(job, nothing);
    }
    return job;
}

void ofr_lease_wake(struct ofr_jobs *jobs, struct ofr_bytes token)
{
    struct ofr_job *job = ofr_job_find(jobs, token);
    if (job && job->phase == OFR_WAITING)
        route(job, nothing);
    else if (job)
        job->woken = true;
}

/* A lease cannot outlive its session: in Redis the next to ask finds that its holder is no longer
 * subscribed. Waiters are all parked before any moves on, to keep their batches whole. */
void ofr_lease_update(struct ofr_jobs *jobs)
{
    OF_LIST_EACH (listed, &jobs->all) {
        struct ofr_job *job = OF_CONTAINER(listed, struct ofr_job, listed);
        /* On another server, a lease that differs from the first need not be a later one. */
        if (!jobs->link->in_session)
            job->first.text[0] = job->awaited.text[0] = '\0';
        if (job->phase == OFR_WAITING)
            set_phase(job, OFR_PARKED);
        else if (!jobs->link->in_session)
            ofr_lose_lease(job);
    }
    for (struct of_link *listed = jobs->all.next, *next; listed != &jobs->all; listed = next) {
        struct ofr_job *job = OF_CONTAINER(listed, struct ofr_job, listed);
        next = listed->next;
        if (job->phase == OFR_PARKED)
            route(job, nothing);
    }
}
