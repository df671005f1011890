/* Searches the lines at a gate for the next call to start, or the next loads to refuse. */
#include "origin/turn.h"

/* This bounds the time for which shedding holds the lock. */
enum { MOST_SHED_AT_ONCE = 64 };

/* A call that could start. */
struct candidate {
    struct of_line *line;
    struct of_ticket *first;
    size_t most; /* loads */
    struct of_outlook outlook;
};

/* One pass over the lines of a gate. */
struct search {
    int64_t now;
    uint64_t group;
    struct candidate best;
    bool is_probe;
};

static bool may_take(const struct search *search, const struct of_ticket *first)
    OF_REQUIRES(of_gate_lock)
{
    return search->group == OF_ANY_GROUP || search->group == first->group;
}

OF_UNCHECKED_LOCKING static struct of_line *line_at(struct of_link *link)
{
    return OF_CONTAINER(link, struct of_line, link);
}

static size_t at_most(size_t count, size_t most)
{
    return count < most ? count : most;
}

static void refuse_ticket(struct of_line *line, struct of_ticket *ticket, oneflight_status why,
                          struct of_group *refused) OF_REQUIRES(of_gate_lock)
{
    of_line_remove(line, ticket);
    ticket->refusal = why;
    of_group_add(refused, ticket);
}

static struct of_ticket *shed_hopeless(struct of_line *line, enum of_destination to,
                                       const struct of_outlook *outlook) OF_REQUIRES(of_gate_lock)
{
    struct of_group shed = {0};
    struct of_ticket *ticket;
    for (int i = 0;
         i < MOST_SHED_AT_ONCE && (ticket = of_lanes_hopeless(&line->lanes[to], outlook)); i++)
        refuse_ticket(line, ticket, ONEFLIGHT_EBUSY, &shed);
    return shed.first;
}

static struct of_ticket *next_in_group(const struct of_ticket *ticket) OF_REQUIRES(of_gate_lock)
{
    return OF_CONTAINER(ticket->ring.next, struct of_ticket, ring);
}

/* How many loads would go in one call with this one if permits were no object. */
static size_t count_wanted(struct of_line *line, const struct of_ticket *first)
    OF_REQUIRES(of_gate_lock)
{
    struct of_lanes *lanes = &line->lanes[first->destination];
    if (first->destination != OF_TO_MERGE)
        return next_in_group(first) == first ? 1 : first->group_size;
    /* Only nested loads may use permits that are lent. */
    size_t waiting = first->lane == OF_NESTED ? lanes->counts[OF_NESTED] : of_lanes_count(lanes);
    return at_most(waiting, of_line_batch_size(line));
}

/* How many loads can start now in a call that begins with this one. */
static size_t count_startable(struct of_line *line, const struct of_ticket *first)
    OF_REQUIRES(of_gate_lock)
{
    bool nested = first->lane == OF_NESTED;
    size_t count = count_wanted(line, first);
    if (of_line_needs_load(line, first->destination)) {
        size_t needed = at_most(count, line->gather_size ? line->gather_size : 1);
        count = at_most(count, of_permits_ask(&line->loads, needed, nested));
    }
    if (count && !line->options->nonblocking_loader && !of_permits_ask(&line->threads, 1, nested))
        return 0;
    if (count && of_line_needs_call(line, first->destination) &&
        !of_permits_ask(&line->options->origin->permits, 1, nested))
        return 0;
    return count;
}

static bool waits_for_company(struct of_line *line, enum of_destination to)
    OF_REQUIRES(of_gate_lock)
{
    return to == OF_TO_MERGE && line->merge_at != INT64_MIN &&
           of_lanes_count(&line->lanes[to]) < of_line_batch_size(line);
}

/* Within a cache the older load wins a tie. Among caches it is the one whose turn it is, which
 * the search has met first. */
static bool is_more_pressing(const struct candidate *a, const struct candidate *b)
    OF_REQUIRES(of_gate_lock)
{
    if (!b->first || a->first->lane != b->first->lane)
        return !b->first || a->first->lane < b->first->lane;
    return a->line == b->line && a->first->group < b->first->group;
}

/* Returns tickets that are refused. Otherwise it may make `best` a call from these lanes. */
static struct of_ticket *consider_lanes(struct of_line *line, enum of_destination to,
                                        struct search *search) OF_REQUIRES(of_gate_lock)
{
    int64_t now = search->now;
    struct candidate candidate = {.line = line, .outlook = of_line_outlook(line, to, now)};
    struct of_ticket *shed =
        search->group == OF_ANY_GROUP ? shed_hopeless(line, to, &candidate.outlook) : NULL;
    if (shed)
        return shed;
    oneflight_origin *origin = line->options->origin;
    bool down = of_line_needs_call(line, to) && of_origin_is_down(origin, now);
    if (!down && waits_for_company(line, to))
        return NULL;
    candidate.first = of_lanes_next(&line->lanes[to], &candidate.outlook);
    if (down && !may_take(search, candidate.first))
        return NULL;
    candidate.most = count_startable(line, candidate.first);
    search->is_probe = down && candidate.most &&
                       of_breaker_take_probe(&origin->breaker, now, candidate.first->key_hash);
    if (down && !search->is_probe) {
        struct of_group refused = {0};
        refuse_ticket(line, candidate.first, ONEFLIGHT_EUNAVAILABLE, &refused);
        return refused.first;
    }
    if (search->is_probe || (candidate.most && is_more_pressing(&candidate, &search->best)))
        search->best = candidate;
    return NULL;
}

/* Returns tickets that are refused. Otherwise it sets `best`, unless no call can start. */
static struct of_ticket *search_gate(struct of_gate *gate, struct search *search)
    OF_REQUIRES(of_gate_lock)
{
    OF_LIST_EACH (link, &gate->lines) {
        struct of_line *line = line_at(link);
        line->loads.lacking = line->threads.lacking = false;
        of_line_update_waits(line, search->now);
        for (enum of_destination to = 0; to < OF_DESTINATIONS; to++) {
            if (!of_lanes_count(&line->lanes[to]))
                continue;
            struct of_ticket *refused = consider_lanes(line, to, search);
            if (refused || search->is_probe)
                return refused;
        }
    }
    return NULL;
}

/* The size of a group is only an upper bound, since its loads leave one by one. */
static size_t count_exactly(const struct candidate *call) OF_REQUIRES(of_gate_lock)
{
    if (call->first->destination == OF_TO_MERGE)
        return call->most;
    size_t count = 1;
    for (const struct of_ticket *ticket = call->first;
         count < call->most && (ticket = next_in_group(ticket)) != call->first;)
        count++;
    return count;
}

/* This can fail, because loads that start at once take permits without the lock. */
static bool take_permits(const struct candidate *call, size_t count) OF_REQUIRES(of_gate_lock)
{
    struct of_line *line = call->line;
    struct of_ticket *first = call->first;
    struct of_demand demand = {
        .loads = of_line_needs_load(line, first->destination) ? count : 0,
        .thread = !line->options->nonblocking_loader,
        .call = of_line_needs_call(line, first->destination),
        .nested = first->lane == OF_NESTED,
        .has_turn = true,
    };
    return of_line_take(line, &first->grant, demand);
}

static struct of_ticket *take_call(const struct candidate *call, size_t count)
    OF_REQUIRES(of_gate_lock)
{
    struct of_line *line = call->line;
    enum of_destination to = call->first->destination;
    struct of_group taken = {0};
    struct of_ticket *ticket = call->first;
    for (size_t i = 1;; i++) {
        struct of_ticket *companion = next_in_group(ticket);
        of_line_remove(line, ticket);
        of_group_add(&taken, ticket);
        if (of_line_needs_load(line, to)) {
            of_grant_add(&ticket->grant, OF_HOLDS_LOAD);
            ticket->cohort = count;
        }
        if (i == count)
            break;
        ticket = to == OF_TO_MERGE ? of_lanes_next(&line->lanes[to], &call->outlook) : companion;
    }
    taken.first->grant.full = to != OF_TO_MERGE || count >= of_line_batch_size(line);
    line->gather_until = INT64_MIN;
    of_line_update_waits(line, call->outlook.now);
    if (line->queued) {
        of_unlink(&line->link);
        of_list_append(&line->gate->lines, &line->link);
    }
    return taken.first;
}

/* Records what the queue is waiting for, when no call can start. */
static void settle(struct of_gate *gate, oneflight_origin *origin, int64_t rise_at)
    OF_REQUIRES(of_gate_lock)
{
    OF_LIST_EACH (link, &gate->lines) {
        if (origin)
            of_atomic_store(&line_at(link)->rise_at, rise_at, seq_cst);
        of_permits_settle(&line_at(link)->loads);
        of_permits_settle(&line_at(link)->threads);
    }
    if (origin)
        of_permits_settle(&origin->permits);
}

static struct of_ticket *next_with_lock(struct of_gate *gate, oneflight_origin *origin, int64_t now,
                                        uint64_t group) OF_REQUIRES(of_gate_lock)
{
    for (;;) {
        struct search search = {.now = now, .group = group};
        const struct candidate *best = &search.best;
        if (origin)
            origin->permits.lacking = false;
        struct of_ticket *refused = search_gate(gate, &search);
        if (refused)
            return refused;
        if (!best->first) {
            int64_t rise_at =
                origin && origin->permits.lacking ? of_origin_wait(origin, now) : ONEFLIGHT_FOREVER;
            if (rise_at <= now)
                continue;
            settle(gate, origin, rise_at);
            return NULL;
        }
        if (!may_take(&search, best->first))
            return NULL;
        size_t count = count_exactly(best);
        if (take_permits(best, count))
            return take_call(best, count);
    }
}

struct of_ticket *of_gate_next(struct of_line *line, int64_t now, uint64_t group)
{
    OF_LOCK(&line->gate->lock, of_gate_lock);
    struct of_ticket *first = next_with_lock(line->gate, line->options->origin, now, group);
    OF_UNLOCK(&line->gate->lock, of_gate_lock);
    return first;
}
