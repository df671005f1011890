/* The lists of queued loads, from which the next one to start or to shed is picked. */
#include "origin/lanes.h"

#include "sys/clock.h"

void of_lanes_init(struct of_lanes *lanes)
{
    *lanes = (struct of_lanes){0};
    for (int lane = 0; lane < OF_LANES; lane++)
        of_list_init(&lanes->lanes[lane]);
}

OF_UNCHECKED_LOCKING static struct of_ticket *ticket_at(struct of_lanes *lanes, int lane,
                                                        struct of_link *link)
{
    return link == &lanes->lanes[lane] ? NULL : OF_CONTAINER(link, struct of_ticket, link);
}

static struct of_ticket *oldest_in(struct of_lanes *lanes, int lane)
{
    return ticket_at(lanes, lane, lanes->lanes[lane].next);
}

static enum of_lane lane_for(struct of_ticket *ticket, const struct of_outlook *outlook)
{
    if (of_atomic_load(&ticket->nested, seq_cst))
        return OF_NESTED;
    bool awaited = of_atomic_load(&ticket->waiters, seq_cst) &&
                   of_time_add(outlook->now, outlook->needed) <= atomic_load(&ticket->wanted_until);
    return awaited ? OF_AWAITED : OF_BACKGROUND;
}

/* The heap puts the least first. A ticket whose rank is 0 does not belong in it. */
static int64_t rank_for(struct of_ticket *ticket) OF_REQUIRES(of_gate_lock)
{
    size_t waiters = ticket->lane == OF_AWAITED ? atomic_load(&ticket->waiters) : 0;
    return waiters > 1 ? -(int64_t)waiters : 0;
}

static int64_t rank_of(const struct of_ticket *ticket) OF_REQUIRES(of_gate_lock)
{
    return ticket->rank.from ? ticket->rank.time : 0;
}

/* Returns whether anything has changed. */
static bool rank_anew(struct of_lanes *lanes, struct of_ticket *ticket) OF_REQUIRES(of_gate_lock)
{
    int64_t rank = rank_for(ticket);
    if (rank == rank_of(ticket))
        return false;
    of_heap_remove(&lanes->popular, &ticket->rank);
    if (rank)
        of_heap_add(&lanes->popular, &ticket->rank, rank);
    return true;
}

static void enter_lane(struct of_lanes *lanes, struct of_ticket *ticket, enum of_lane lane)
    OF_REQUIRES(of_gate_lock)
{
    ticket->lane = (uint8_t)lane;
    ticket->rank.from = NULL;
    of_list_append(&lanes->lanes[lane], &ticket->link);
    lanes->counts[lane]++;
    rank_anew(lanes, ticket);
}

void of_lanes_add(struct of_lanes *lanes, struct of_ticket *ticket,
                  const struct of_outlook *outlook)
{
    enter_lane(lanes, ticket, lane_for(ticket, outlook));
}

void of_lanes_remove(struct of_lanes *lanes, struct of_ticket *ticket)
{
    of_unlink(&ticket->link);
    of_heap_remove(&lanes->popular, &ticket->rank);
    lanes->counts[ticket->lane]--;
}

/* Returns whether the ticket was out of place. */
static bool put_in_place(struct of_lanes *lanes, struct of_ticket *ticket,
                         const struct of_outlook *outlook) OF_REQUIRES(of_gate_lock)
{
    enum of_lane lane = lane_for(ticket, outlook);
    if (lane == ticket->lane)
        return rank_anew(lanes, ticket);
    of_lanes_remove(lanes, ticket);
    enter_lane(lanes, ticket, lane);
    return true;
}

void of_lanes_update(struct of_lanes *lanes, struct of_ticket *ticket,
                     const struct of_outlook *outlook)
{
    put_in_place(lanes, ticket, outlook);
}

/* The queue is behind if its oldest load has spent a quarter of its time waiting, or if the loads
 * that are waiting would take half of that time to serve. */
static bool is_behind(const struct of_lanes *lanes, struct of_ticket *oldest,
                      const struct of_outlook *outlook) OF_REQUIRES(of_gate_lock)
{
    int64_t due = of_earlier(of_ticket_deadline(oldest), atomic_load(&oldest->wanted_until));
    oneflight_duration allowed = of_time_until(due, oldest->queued_at);
    double backlog =
        (double)lanes->counts[OF_AWAITED] * (double)outlook->mean / (double)outlook->width;
    return of_time_until(outlook->now, oldest->queued_at) > allowed / 4 ||
           2 * backlog > (double)allowed;
}

static struct of_ticket *next_awaited(struct of_lanes *lanes, const struct of_outlook *outlook)
    OF_REQUIRES(of_gate_lock)
{
    struct of_ticket *oldest;
    while ((oldest = oldest_in(lanes, OF_AWAITED)) && put_in_place(lanes, oldest, outlook)) {
    }
    if (!oldest || !lanes->popular.first || !is_behind(lanes, oldest, outlook))
        return oldest;
    while (lanes->popular.first) {
        struct of_ticket *most = OF_CONTAINER(lanes->popular.first, struct of_ticket, rank);
        if (!put_in_place(lanes, most, outlook))
            return most;
    }
    return oldest_in(lanes, OF_AWAITED);
}

struct of_ticket *of_lanes_next(struct of_lanes *lanes, const struct of_outlook *outlook)
{
    struct of_ticket *awaited = lanes->counts[OF_NESTED] ? NULL : next_awaited(lanes, outlook);
    if (lanes->counts[OF_NESTED])
        return oldest_in(lanes, OF_NESTED);
    return awaited ? awaited : oldest_in(lanes, OF_BACKGROUND);
}

/* A load that has only just come is never hopeless: it is not the queue that has cost it its time.
 */
static bool is_hopeless(struct of_ticket *ticket, const struct of_outlook *outlook)
    OF_REQUIRES(of_gate_lock)
{
    return ticket && outlook->now > ticket->queued_at && !atomic_load(&ticket->renews) &&
           of_time_until(of_ticket_deadline(ticket), outlook->now) < outlook->needed;
}

struct of_ticket *of_lanes_hopeless(struct of_lanes *lanes, const struct of_outlook *outlook)
{
    if (!outlook->needed)
        return NULL;
    struct of_ticket *next = of_lanes_next(lanes, outlook);
    for (int lane = 0; lane < OF_LANES; lane++)
        if (is_hopeless(oldest_in(lanes, lane), outlook))
            return oldest_in(lanes, lane);
    return is_hopeless(next, outlook) ? next : NULL;
}
