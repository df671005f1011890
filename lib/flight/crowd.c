/* Counts a key's running loads, and holds back one that would be too many. */
#include "flight/crowd.h"

enum { MOST_LOADS_OF_A_KEY = 4, MOST_DOUBLINGS = 32 };

/* The other loads of a key that have their permits. */
struct crowd {
    size_t running, stuck;
    int64_t latest_stuck; /* the deadline of the one that became stuck last */
    int64_t next_stuck;   /* the first deadline of the others */
};

static oneflight_load *next_of_key(struct of_shard *shard, const oneflight_load *flight,
                                   const oneflight_load *after) OF_REQUIRES(of_shard_lock)
{
    return of_listed_flight(of_flight_table_next(&shard->flights, &flight->listing.key,
                                                 after ? &after->listing : NULL));
}

static bool is_stuck(const oneflight_load *flight, int64_t now)
{
    return !of_flight_is_queued(flight) && now >= of_flight_deadline(flight);
}

static struct crowd survey_crowd(oneflight_load *flight, struct of_shard *shard, int64_t now)
    OF_REQUIRES(of_shard_lock)
{
    struct crowd crowd = {.latest_stuck = INT64_MIN, .next_stuck = ONEFLIGHT_FOREVER};
    for (oneflight_load *other = NULL; (other = next_of_key(shard, flight, other));) {
        of_listing_mark(&other->listing, OF_CROWDED);
        if (other == flight || of_flight_is(other, OF_WAITING))
            continue;
        crowd.running++;
        if (is_stuck(other, now)) {
            crowd.stuck++;
            crowd.latest_stuck = of_later(crowd.latest_stuck, of_flight_deadline(other));
        } else if (now < of_flight_deadline(other)) {
            crowd.next_stuck = of_earlier(crowd.next_stuck, of_flight_deadline(other));
        }
    }
    return crowd;
}

static oneflight_duration pause_after(size_t stuck, oneflight_duration load_timeout)
{
    oneflight_duration pause;
    if (stuck < 2)
        return 0;
    if (stuck - 2 > MOST_DOUBLINGS ||
        __builtin_mul_overflow(load_timeout, INT64_C(1) << (stuck - 2), &pause))
        return ONEFLIGHT_FOREVER;
    return pause;
}

bool of_crowd_admits(oneflight_load *flight, struct of_shard *shard, int64_t now,
                     int64_t *resume_at)
{
    struct crowd crowd = survey_crowd(flight, shard, now);
    *resume_at = crowd.next_stuck;
    if (crowd.running >= MOST_LOADS_OF_A_KEY && crowd.running > crowd.stuck)
        return false;
    if (!crowd.stuck)
        return true;
    int64_t due = of_time_add(crowd.latest_stuck,
                              pause_after(crowd.stuck, of_flight_options(flight)->load_timeout));
    if (now < due) {
        *resume_at = due;
        return false;
    }
    return of_line_admit_retry(&flight->loads->line, &flight->ticket.grant, crowd.running);
}

bool of_crowd_let_go(oneflight_load *flight, struct of_shard *shard, int64_t now, bool regardless)
{
    if (of_flight_stage(flight) != OF_HELD_BACK)
        return false;
    if (regardless || of_crowd_admits(flight, shard, now, &flight->resume_at)) {
        flight->resume_at = ONEFLIGHT_FOREVER;
        of_flight_set_stage(flight, OF_QUEUED);
        return true;
    }
    if (flight->resume_at < flight->listing.deadline.time) {
        of_flight_table_reschedule(&shard->flights, &flight->listing, flight->resume_at);
        of_loads_wake_at(flight->loads, flight->resume_at);
    }
    return false;
}

bool of_crowd_hold_back(oneflight_load *flight)
{
    int64_t now = of_now(&of_flight_store(flight)->clock);
    struct of_shard *shard = of_flight_lock_shard(flight);
    of_flight_set_stage(flight, OF_HELD_BACK);
    bool held = !of_crowd_let_go(
        flight, shard, now, of_flight_is(flight, OF_ENDED) || atomic_load(&flight->ticket.nested));
    of_unlock_shard(shard);
    return held;
}

oneflight_load *of_crowd_leave(oneflight_load *flight, struct of_shard *shard, int64_t now,
                               bool succeeded)
{
    oneflight_load *held_back = NULL;
    for (oneflight_load *other = NULL; (other = next_of_key(shard, flight, other));) {
        if (of_flight_stage(other) == OF_HELD_BACK) {
            held_back = other;
        } else if (succeeded && is_stuck(other, now) && of_flight_is(other, OF_ENDED)) {
            of_flight_table_unchain(&shard->flights, &other->listing,
                                    &of_flight_store(flight)->allocator);
            other = NULL; /* the chains may have been rebuilt */
        }
    }
    return held_back && of_crowd_let_go(held_back, shard, now, false) ? held_back : NULL;
}
