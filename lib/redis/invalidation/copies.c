/* Limits the life of a partition's local copies, and removes them on an invalidation. */
#include "redis/invalidation/copies.h"

enum { MAX_BACKLOG = 65536, SLICES = 32 };

oneflight_status ofr_invalidate_locally(oneflight_cache *cache, const struct ofr_notice *notice)
{
    oneflight_write write = {.kind = notice->soft ? ONEFLIGHT_WRITE_EXPIRE
                                                  : ONEFLIGHT_WRITE_INVALIDATE};
    if (notice->scope == OFR_KEY) {
        write.key = notice->name.data;
        write.key_size = notice->name.size;
    } else if (notice->scope == OFR_TAG) {
        char digest[OFR_DIGEST_SIZE];
        ofr_tag_digest(digest, notice->name.data);
        struct ofr_alias alias = ofr_alias_of(digest);
        write.tag = alias.text;
        oneflight_apply_write(cache, &write);
        write.tag = notice->name.data;
    }
    return oneflight_apply_write(cache, &write);
}

/* ---- Slices of the partition ---- */

struct selection {
    const struct ofr_names *names;
    uint32_t slices;
};

static unsigned slice_of(struct ofr_bytes key)
{
    return (unsigned)(ofr_hash(key) >> 32) % SLICES;
}

static bool is_selected(const char *data, size_t size, void *context)
{
    const struct selection *selection = context;
    struct ofr_bytes key = {data, size};
    return selection->slices >> slice_of(key) & 1 &&
           ofr_partition_of(key, selection->names->partitions) == selection->names->partition;
}

static void end_slices(const struct ofr_copies *copies, uint32_t slices, bool soft)
{
    struct selection selection = {copies->names, slices};
    bool all = slices == UINT32_MAX && copies->names->partitions == 1;
    oneflight_write write = {soft ? ONEFLIGHT_WRITE_EXPIRE : ONEFLIGHT_WRITE_INVALIDATE,
                             .matches = all ? NULL : is_selected, .matches_context = &selection};
    oneflight_apply_write(copies->context->cache, &write);
}

OFR_LOCKED static void note_finished(struct ofr_copies *copies)
{
    if (--copies->unfinished == 0)
        of_cond_broadcast(&copies->context->changed);
}

/* ---- Sweeps ---- */

static int64_t slice_time(const struct ofr_sweep *sweep, unsigned slice)
{
    return sweep->end - (sweep->end - sweep->begin) / SLICES * (SLICES - 1 - slice);
}

static void run_sweep(struct ofr_task *task)
{
    struct ofr_sweep *sweep = OF_CONTAINER(task, struct ofr_sweep, task);
    ofr_lock();
    uint32_t slices = sweep->due;
    sweep->due = 0;
    ofr_unlock();
    end_slices(sweep->copies, slices, sweep->soft);
    ofr_lock();
    note_finished(sweep->copies);
    ofr_unlock();
}

OFR_LOCKED static void advance_sweep(struct ofr_timer *timer)
{
    struct ofr_sweep *sweep = OF_CONTAINER(timer, struct ofr_sweep, timer);
    struct ofr_context *context = sweep->copies->context;
    if (context->closing)
        return;
    bool posted = sweep->due;
    for (int64_t now = ofr_now(); sweep->next < SLICES && slice_time(sweep, sweep->next) <= now;)
        sweep->due |= UINT32_C(1) << sweep->next++;
    ofr_timer_set(timer, sweep->next < SLICES ? slice_time(sweep, sweep->next) : ONEFLIGHT_FOREVER);
    if (sweep->due && !posted) {
        sweep->copies->unfinished++;
        ofr_post(&context->queue, &sweep->task, run_sweep);
    }
}

OFR_LOCKED static void start_sweep(struct ofr_sweep *sweep, int64_t begin, int64_t end)
{
    sweep->begin = of_earlier(begin, end);
    sweep->end = end;
    sweep->next = 0;
    advance_sweep(&sweep->timer);
}

/* A sweep that is under way starts over, but ends no later for that. */
OFR_LOCKED static void drop_by(struct ofr_copies *copies, int64_t end)
{
    struct ofr_sweep *doubt = &copies->doubt;
    start_sweep(doubt, ofr_now(), doubt->next < SLICES ? of_earlier(end, doubt->end) : end);
}

/* ---- Trust ---- */

/* Without a grace period the copies last as long as one that is loaded now, at most. With one, they
 * expire in the course of its last quarter. */
OFR_LOCKED static void stop_hearing(struct ofr_timer *timer)
{
    struct ofr_copies *copies = OF_CONTAINER(timer, struct ofr_copies, trust);
    const oneflight_redis_options *options = &copies->context->options;
    oneflight_duration grace = options->grace_period;
    int64_t end = of_time_add(ofr_now(), grace ? grace : options->offline_ttl);
    end = grace ? end : of_earlier(end, copies->trusted_until);
    copies->hearing = false;
    ofr_timer_set(timer, ONEFLIGHT_FOREVER);
    start_sweep(&copies->lapse, end - grace / 4, end);
}

void ofr_copies_trust(struct ofr_copies *copies, int64_t until)
{
    if (until > ofr_now()) {
        if (copies->unvouched)
            drop_by(copies, 0);
        copies->unvouched = false;
        copies->hearing = true;
        copies->trusted_until = until;
        ofr_timer_set(&copies->trust, until);
        ofr_timer_set(&copies->lapse.timer, ONEFLIGHT_FOREVER);
    } else if (copies->hearing) {
        stop_hearing(&copies->trust);
    }
}

void ofr_copies_note_load(struct ofr_copies *copies)
{
    copies->unvouched |= !copies->trusted_until;
}

oneflight_duration ofr_copies_lifetime(const struct ofr_copies *copies, struct ofr_bytes key)
{
    const oneflight_redis_options *options = &copies->context->options;
    oneflight_duration longest = options->local_ttl ? options->local_ttl : ONEFLIGHT_FOREVER;
    if (copies->hearing)
        return longest;
    oneflight_duration left = of_time_until(slice_time(&copies->lapse, slice_of(key)), ofr_now());
    return of_earlier(longest, of_later(options->offline_ttl, left));
}

void ofr_copies_init(struct ofr_copies *copies, struct ofr_context *context,
                     const struct ofr_names *names)
{
    struct ofr_sweep idle = {copies, .next = SLICES, .timer.fire = advance_sweep};
    *copies = (struct ofr_copies){context, names, .trust.fire = stop_hearing, .lapse = idle,
                                  .doubt = idle};
    copies->lapse.soft = context->options.grace_period > 0;
}

void ofr_copies_stop(struct ofr_copies *copies)
{
    ofr_timer_set(&copies->trust, ONEFLIGHT_FOREVER);
    ofr_timer_set(&copies->lapse.timer, ONEFLIGHT_FOREVER);
    ofr_timer_set(&copies->doubt.timer, ONEFLIGHT_FOREVER);
}

/* ---- Invalidations ---- */

struct removal {
    struct ofr_task task;
    struct ofr_copies *copies;
    struct ofr_notice notice;
    bool foreign;
    char name[]; /* with a NUL behind it */
};

static void run_removal(struct ofr_task *task)
{
    struct removal *removal = OF_CONTAINER(task, struct removal, task);
    struct ofr_copies *copies = removal->copies;
    if (removal->notice.scope == OFR_EVERYTHING)
        end_slices(copies, UINT32_MAX, removal->notice.soft);
    else
        ofr_invalidate_locally(copies->context->cache, &removal->notice);
    ofr_lock();
    copies->context->stats.invalidations_received += removal->foreign;
    if (removal->notice.missed)
        note_finished(copies);
    ofr_unlock();
    free(removal);
}

/* A doubt may use what is left of the grace period, so that the database sees no peak. A process
 * that cannot keep up with the invalidations drops all of its copies. */
void ofr_copies_invalidate(struct ofr_copies *copies, const struct ofr_notice *notice, bool foreign)
{
    struct ofr_context *context = copies->context;
    oneflight_duration grace = context->options.grace_period;
    if (notice->scope == OFR_DOUBT) {
        drop_by(copies, !grace            ? 0
                        : copies->hearing ? of_time_add(ofr_now(), grace)
                                          : copies->lapse.end);
        return;
    }
    struct removal *removal = !context->closing && context->queue.waiting < MAX_BACKLOG
                                  ? calloc(1, sizeof *removal + notice->name.size + 1)
                                  : NULL;
    if (!removal) {
        context->stats.invalidations_received += foreign;
        drop_by(copies, 0);
        return;
    }
    *removal = (struct removal){.copies = copies, .notice = *notice, .foreign = foreign};
    removal->notice.name.data = memcpy(removal->name, notice->name.data, notice->name.size);
    copies->unfinished += notice->missed;
    ofr_post(&context->queue, &removal->task, run_removal);
}
