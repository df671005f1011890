/* Admits loads, queues those that lack a permit, and takes the permits back. */
#include "origin/line.h"

/* Waiting for the second load of a pair would idle half of their permits to save one call. */
enum { FEWEST_TO_GATHER = 3 };

/* How long a batch waits at least for the next permit of the batch before it. */
#define LEAST_PATIENCE (10 * ONEFLIGHT_MILLISECOND)

OF_UNCHECKED_LOCKING void of_line_init(struct of_line *line, const oneflight_options *options,
                                       unsigned generation)
{
    bool diverts = options->batch_delay || options->interceptor;
    *line = (struct of_line){.options = options,
                             .gate = options->origin ? &options->origin->gate : &line->own_gate,
                             .limited = options->max_loads || options->origin,
                             .regulates_leaders = options->max_loads || options->origin || diverts,
                             .allows_plain_misses =
                                 !(options->max_loads && options->origin) && !diverts,
                             .wake_at = ONEFLIGHT_FOREVER,
                             .rise_at = ONEFLIGHT_FOREVER,
                             .merge_at = ONEFLIGHT_FOREVER,
                             .gather_until = ONEFLIGHT_FOREVER};
    of_permits_init(&line->loads, options->max_loads ? options->max_loads : OF_UNLIMITED);
    of_permits_init(&line->threads, options->max_loader_threads);
    of_list_init(&line->link);
    for (int to = 0; to < OF_DESTINATIONS; to++)
        of_lanes_init(&line->lanes[to]);
    of_gate_init(&line->own_gate, generation);
}

void of_line_destroy(struct of_line *line)
{
    of_mutex_destroy(&line->own_gate.lock);
}

static void lock_line(struct of_line *line) OF_ACQUIRES(of_gate_lock)
{
    OF_LOCK(&line->gate->lock, of_gate_lock);
}

static void unlock_line(struct of_line *line) OF_RELEASES(of_gate_lock)
{
    OF_UNLOCK(&line->gate->lock, of_gate_lock);
}

static size_t fewer(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* ---- Starting at once ---- */

OF_HOT bool of_line_take(struct of_line *line, struct of_grant *grant, struct of_demand demand)
{
    oneflight_origin *origin = line->options->origin;
    bool nested = demand.nested, has_turn = demand.has_turn;
    if (demand.call && !has_turn && of_atomic_load(&origin->down, relaxed))
        return false;
    if (demand.loads && !of_permits_take(&line->loads, demand.loads, nested, has_turn))
        return false;
    if (!demand.thread || of_permits_take(&line->threads, 1, nested, has_turn)) {
        size_t running = demand.call ? of_permits_take(&origin->permits, 1, nested, has_turn) : 0;
        if (running || !demand.call) {
            grant->running = running;
            grant->full = line->options->max_batch_size <= 1;
            of_grant_add(grant, (demand.loads ? OF_HOLDS_LOAD : 0U) |
                                    (demand.thread ? OF_HOLDS_THREAD : 0U) |
                                    (demand.call ? OF_HOLDS_CALL : 0U));
            return true;
        }
        if (demand.thread)
            of_permits_give_back(&line->threads, 1);
    }
    if (demand.loads)
        of_permits_give_back(&line->loads, demand.loads);
    return false;
}

static bool origin_is_full(oneflight_origin *origin)
{
    return !atomic_load_explicit(&origin->down, memory_order_relaxed) &&
           (of_permits_wanted(&origin->permits) || !of_permits_room(&origin->permits, false));
}

/* A place is taken when the load is led, so that a get which is refused leaves no trace. */
OF_NOINLINE static bool take_place(struct of_line *line, struct of_grant *grant, bool refresh)
{
    const oneflight_options *options = line->options;
    lock_line(line);
    size_t ahead = line->places + (refresh ? line->spares : 0);
    bool full = ahead >= options->max_queued_loads &&
                (ahead - options->max_queued_loads >= of_permits_room(&line->loads, false) ||
                 (options->origin && !options->interceptor && origin_is_full(options->origin)));
    if (!full) {
        ++*(refresh ? &line->spares : &line->places);
        of_grant_add(grant, refresh ? OF_HOLDS_SPARE : OF_HOLDS_PLACE);
    }
    unlock_line(line);
    return !full;
}

static struct of_demand demand_at_lead(const oneflight_options *options, struct of_applicant load)
{
    return (struct of_demand){.loads = options->max_loads != 0,
                              .thread = load.needs_thread,
                              .call = options->origin && !options->interceptor,
                              .nested = load.nested};
}

bool of_line_admit_or_refuse(struct of_line *line, struct of_ticket *ticket,
                             struct of_applicant load, uint64_t key_hash, int64_t now)
{
    oneflight_origin *origin = line->options->origin;
    struct of_demand demand = demand_at_lead(line->options, load);
    ticket->cohort = 1;
    if (demand.call && of_atomic_load(&origin->down, relaxed)) {
        lock_line(line);
        demand.has_turn = of_origin_is_down(origin, now) &&
                          of_breaker_take_probe(&origin->breaker, now, key_hash);
        unlock_line(line);
    }
    return of_line_take(line, &ticket->grant, demand);
}

oneflight_status of_line_admit(struct of_line *line, struct of_ticket *ticket,
                               struct of_applicant load)
{
    const oneflight_options *options = line->options;
    struct of_demand demand = demand_at_lead(options, load);
    ticket->cohort = 1;
    if (of_likely(load.can_start && of_line_take(line, &ticket->grant, demand)))
        return ONEFLIGHT_OK;
    /* A nested load is never refused, since its loader's own load has already been admitted. */
    bool bounded = line->limited && options->max_queued_loads && !load.nested;
    return !bounded || take_place(line, &ticket->grant, load.refresh) ? ONEFLIGHT_PENDING
                                                                      : ONEFLIGHT_EBUSY;
}

OF_HOT bool of_line_admit_plain(struct of_line *line, struct of_ticket *ticket)
{
    ticket->cohort = 1;
    return line->options->origin
               ? of_line_take(line, &ticket->grant, (struct of_demand){.call = true})
               : of_line_take(line, &ticket->grant, (struct of_demand){.loads = 1});
}

/* ---- Retries ---- */

static bool count_retry(_Atomic size_t *retries, size_t limit)
{
    size_t count = of_atomic_load(retries, seq_cst);
    do {
        if (count >= limit / 2)
            return false;
    } while (!of_atomic_compare_exchange(retries, &count, count + 1));
    return true;
}

bool of_line_admit_retry(struct of_line *line, struct of_grant *grant, size_t running)
{
    oneflight_origin *origin = line->options->origin;
    size_t own_limit = of_permits_limit(&line->loads);
    /* A load that its leader runs holds no thread, so one thread does not rule out a retry. */
    if (!line->options->nonblocking_loader && running > 1)
        own_limit = fewer(own_limit, of_permits_limit(&line->threads));
    size_t limit = origin ? fewer(own_limit, origin->max_calls) : own_limit;
    if (running + 1 >= limit || (running > 1 && running + 1 > limit / 2) ||
        !count_retry(&line->retries, own_limit))
        return false;
    if (origin && !count_retry(&origin->retries, of_permits_limit(&origin->permits))) {
        atomic_fetch_sub(&line->retries, 1);
        return false;
    }
    of_grant_add(grant, OF_HOLDS_RETRY);
    return true;
}

/* ---- Waiting ---- */

size_t of_line_batch_size(struct of_line *line)
{
    const oneflight_options *options = line->options;
    size_t most = fewer(options->max_batch_size, of_permits_limit(&line->loads));
    return options->origin
               ? of_controller_batch_size(&options->origin->controller, most, options->load_timeout)
               : most;
}

struct of_outlook of_line_outlook(struct of_line *line, enum of_destination to, int64_t now)
{
    const oneflight_options *options = line->options;
    struct of_pace *pace = to == OF_TO_INTERCEPTOR ? &line->interceptor_pace : &line->loader_pace;
    size_t calls = options->nonblocking_loader ? OF_UNLIMITED : of_permits_limit(&line->threads);
    if (of_line_needs_call(line, to))
        calls = fewer(calls, of_permits_limit(&options->origin->permits));
    size_t width;
    if (__builtin_mul_overflow(calls, to == OF_TO_MERGE ? of_line_batch_size(line) : 1, &width))
        width = OF_UNLIMITED;
    return (struct of_outlook){now, of_pace_mean(pace), of_pace_needed(pace, options->load_timeout),
                               fewer(width, of_permits_limit(&line->loads))};
}

void of_line_update_waits(struct of_line *line, int64_t now)
{
    if (!of_lanes_count(&line->lanes[OF_TO_MERGE]))
        line->merge_at = ONEFLIGHT_FOREVER;
    else if (line->merge_at <= now)
        line->merge_at = INT64_MIN;
    if (line->gather_until <= now || !line->queued) {
        line->gather_size = 0;
        line->gather_until = ONEFLIGHT_FOREVER;
    }
    int64_t merge_at = line->merge_at == INT64_MIN ? ONEFLIGHT_FOREVER : line->merge_at;
    of_atomic_store(&line->wake_at, of_earlier(merge_at, line->gather_until), seq_cst);
}

/* However long it may wait for others, a load keeps at least half of the time that it can spare. */
static void plan_merge(struct of_line *line, const struct of_ticket *ticket,
                       const struct of_outlook *outlook, oneflight_duration linger)
    OF_REQUIRES(of_gate_lock)
{
    oneflight_duration left = of_time_until(of_ticket_deadline(ticket), outlook->now);
    oneflight_duration delay = of_earlier(of_later(line->options->batch_delay, linger),
                                          of_time_until(left, outlook->needed) / 2);
    line->merge_at = of_earlier(line->merge_at, of_time_add(outlook->now, delay));
}

/* A load that has passed the interceptor was admitted before it needed the origin. */
static bool is_full_past_interceptor(struct of_line *line, struct of_ticket *ticket,
                                     enum of_destination to) OF_REQUIRES(of_gate_lock)
{
    const oneflight_options *options = line->options;
    return options->interceptor && options->max_queued_loads && of_line_needs_call(line, to) &&
           line->queued - of_lanes_count(&line->lanes[OF_TO_INTERCEPTOR]) >=
               options->max_queued_loads &&
           !atomic_load(&ticket->nested) && origin_is_full(options->origin);
}

uint64_t of_line_enter(struct of_line *line, struct of_ticket *first, enum of_destination to,
                       int64_t now, oneflight_duration linger, struct of_group *refused)
{
    size_t size = 0;
    for (const struct of_ticket *ticket = first; ticket; ticket = ticket->sibling)
        size++;
    lock_line(line);
    struct of_outlook outlook = of_line_outlook(line, to, now);
    struct of_link *ring = NULL;
    uint64_t group = ++line->gate->groups;
    /* The loads ahead are being refused, and any probe is theirs. A newcomer that waited for that
     * could be replaced by its own callback, and the queue would never be empty. */
    oneflight_origin *origin = line->options->origin;
    bool down = of_line_needs_call(line, to) && origin->queued && of_origin_is_down(origin, now);
    for (struct of_ticket *ticket = first, *next; ticket; ticket = next) {
        next = ticket->sibling;
        if (ticket->grant.generation != line->gate->generation)
            of_grant_init(&ticket->grant, line->gate->generation);
        if (down || ticket->withdrawn || is_full_past_interceptor(line, ticket, to)) {
            ticket->refusal = down ? ONEFLIGHT_EUNAVAILABLE : ONEFLIGHT_EBUSY;
            of_group_add(refused, ticket);
            continue;
        }
        ticket->destination = (uint8_t)to;
        ticket->queued_at = now;
        ticket->group = group;
        ticket->group_size = size;
        of_list_init(&ticket->ring);
        if (ring)
            of_list_append(ring, &ticket->ring);
        else
            ring = &ticket->ring;
        /* This comes before the lanes read its waiters, as of_line_reconsider expects. */
        of_atomic_store(&ticket->queued, true, seq_cst);
        of_lanes_add(&line->lanes[to], ticket, &outlook);
        if (!line->queued++)
            of_list_append(&line->gate->lines, &line->link);
        if (of_line_needs_call(line, to))
            origin->queued++;
        if (to == OF_TO_MERGE)
            plan_merge(line, ticket, &outlook, ticket->lane == OF_BACKGROUND ? linger : 0);
    }
    of_line_update_waits(line, now);
    unlock_line(line);
    return group;
}

static void give_up_place(struct of_line *line, unsigned flags) OF_REQUIRES(of_gate_lock)
{
    line->places -= (flags & OF_HOLDS_PLACE) != 0;
    line->spares -= (flags & OF_HOLDS_SPARE) != 0;
}

void of_line_remove(struct of_line *line, struct of_ticket *ticket)
{
    of_lanes_remove(&line->lanes[ticket->destination], ticket);
    of_unlink(&ticket->ring);
    atomic_store_explicit(&ticket->queued, false, memory_order_relaxed);
    ticket->sibling = NULL;
    give_up_place(line, of_grant_take(&ticket->grant, OF_HOLDS_PLACE | OF_HOLDS_SPARE));
    if (of_line_needs_call(line, ticket->destination))
        line->options->origin->queued--;
    if (--line->queued)
        return;
    of_unlink(&line->link);
    of_atomic_store(&line->rise_at, ONEFLIGHT_FOREVER, seq_cst);
    line->loads.lacking = line->threads.lacking = false;
    of_permits_settle(&line->loads);
    of_permits_settle(&line->threads);
    of_line_update_waits(line, INT64_MIN);
}

static bool is_queued(const struct of_line *line, struct of_ticket *ticket)
    OF_REQUIRES(of_gate_lock)
{
    return atomic_load_explicit(&ticket->queued, memory_order_relaxed) &&
           ticket->grant.generation == line->gate->generation;
}

bool of_line_reconsider(struct of_line *line, struct of_ticket *ticket, int64_t now)
{
    if (!of_atomic_load(&ticket->queued, seq_cst))
        return false;
    bool promoted = false;
    lock_line(line);
    if (is_queued(line, ticket)) {
        struct of_outlook outlook = of_line_outlook(line, ticket->destination, now);
        uint8_t lane = ticket->lane;
        of_lanes_update(&line->lanes[ticket->destination], ticket, &outlook);
        promoted = ticket->lane < lane || ticket->lane == OF_NESTED;
        if (promoted && ticket->destination == OF_TO_MERGE) {
            plan_merge(line, ticket, &outlook, 0);
            of_line_update_waits(line, now);
        }
        if (of_grant_take(&ticket->grant, OF_HOLDS_SPARE)) {
            line->spares--;
            line->places++;
            of_grant_add(&ticket->grant, OF_HOLDS_PLACE);
        }
    }
    unlock_line(line);
    return promoted;
}

bool of_line_withdraw(struct of_line *line, struct of_ticket *ticket)
{
    lock_line(line);
    ticket->withdrawn = true;
    bool queued = is_queued(line, ticket);
    if (queued)
        of_line_remove(line, ticket);
    unlock_line(line);
    return queued;
}

size_t of_line_count_queued(struct of_line *line)
{
    lock_line(line);
    size_t queued = line->queued;
    unlock_line(line);
    return queued;
}

/* ---- Giving back ---- */

/* The wait for the rest of a batch is announced before its permit can be seen to be free. */
OF_NOINLINE static void release_with_lock(struct of_line *line, const struct of_ticket *ticket,
                                          unsigned flags, int64_t now, oneflight_duration took)
{
    lock_line(line);
    give_up_place(line, flags);
    if (flags & OF_HOLDS_LOAD) {
        line->gather_size = ticket->cohort;
        line->gather_until = of_time_add(now, of_later(took / 2, LEAST_PATIENCE));
        of_line_update_waits(line, now);
    }
    unlock_line(line);
}

bool of_line_release(struct of_line *line, struct of_ticket *ticket, int64_t now,
                     oneflight_duration took)
{
    unsigned flags =
        of_grant_take(&ticket->grant, OF_HOLDS_LOAD | OF_LENDS_LOAD | OF_HOLDS_THREAD |
                                          OF_HOLDS_RETRY | OF_HOLDS_PLACE | OF_HOLDS_SPARE);
    if (!flags || ticket->grant.generation != line->gate->generation)
        return false;
    if (flags & (OF_HOLDS_PLACE | OF_HOLDS_SPARE) ||
        (flags & OF_HOLDS_LOAD && ticket->cohort >= FEWEST_TO_GATHER))
        release_with_lock(line, ticket, flags, now, took);
    if (flags & OF_HOLDS_RETRY) {
        atomic_fetch_sub(&line->retries, 1);
        if (line->options->origin)
            atomic_fetch_sub(&line->options->origin->retries, 1);
    }
    if (flags & OF_LENDS_LOAD)
        atomic_fetch_sub(&line->loads.lent, 1);
    bool to_serve = flags & OF_HOLDS_LOAD && of_permits_give_back(&line->loads, 1);
    return (flags & OF_HOLDS_THREAD && of_permits_give_back(&line->threads, 1)) || to_serve;
}

/* The count rises first, so that whoever sees the flag and lowers the count finds it raised. */
static void lend_permit(struct of_permits *permits, struct of_grant *grant, unsigned holds,
                        unsigned lends)
{
    atomic_fetch_add(&permits->lent, 1);
    unsigned flags = of_atomic_load(&grant->flags, seq_cst);
    while ((flags & (holds | lends)) == holds)
        if (of_atomic_compare_exchange(&grant->flags, &flags, flags | lends))
            return;
    atomic_fetch_sub(&permits->lent, 1);
}

bool of_line_has_lent(struct of_line *line)
{
    oneflight_origin *origin = line->options->origin;
    return atomic_load(&line->loads.lent) || (origin && atomic_load(&origin->permits.lent));
}

void of_line_lend(struct of_line *line, struct of_grant *grant)
{
    unsigned flags = atomic_load(&grant->flags);
    if (!flags || grant->generation != line->gate->generation)
        return;
    if ((flags & (OF_HOLDS_LOAD | OF_LENDS_LOAD)) == OF_HOLDS_LOAD)
        lend_permit(&line->loads, grant, OF_HOLDS_LOAD, OF_LENDS_LOAD);
    if ((flags & (OF_HOLDS_CALL | OF_LENDS_CALL)) == OF_HOLDS_CALL)
        lend_permit(&line->options->origin->permits, grant, OF_HOLDS_CALL, OF_LENDS_CALL);
}
