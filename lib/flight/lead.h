/* How a key comes to have a joinable flight. All of it happens under the shard's lock. */
#ifndef OF_FLIGHT_LEAD_H
#define OF_FLIGHT_LEAD_H

#include "flight/flight.h"

/* A get or a refresh that needs a load. */
struct of_lead {
    const oneflight_request *request;
    struct of_entry *entry; /* the key's, or NULL */
    oneflight_queue *queue; /* where the load starts if it cannot start at once */
    int64_t now;
    enum of_cause cause;
    bool batched;  /* it goes to the batch loader */
    bool grouped;  /* with the other loads of its get_many */
    bool can_load; /* the leader has no reason to leave, and so may as well run the loader */
    bool within_call;
    bool nested;
    bool solo;
    bool others; /* the key has flights of any state */
};

/*
 * Makes a flight, admits it to the line, and lists it. The caller has the flight, and is to launch
 * it. With terms.leader_loads the caller has a second reference, and otherwise the flight is
 * shared. Gives EBUSY, after which the caller has to serve the queue, or ENOMEM.
 */
oneflight_status of_flight_lead(struct of_loads *loads, struct of_shard *shard,
                                const struct of_key *key, const struct of_lead *lead,
                                oneflight_load **led) OF_REQUIRES(of_shard_lock);
/* The same for a plain miss (cache/get.c). */
oneflight_status of_flight_lead_plain(struct of_loads *loads, struct of_shard *shard,
                                      const struct of_key *key, const struct of_lead *lead,
                                      oneflight_load **led) OF_REQUIRES(of_shard_lock);

/*
 * Makes a beaten flight that is still waiting joinable again. It has read nothing, so it can serve
 * the gets that came after the write as well as those before, and any number of writes cost one
 * query. It takes the TTL and tags that a new flight would have had, and keeps its loader and
 * input.
 *
 * False without memory. *outdated is the value that it held before, for the caller to release.
 */
bool of_flight_revive(oneflight_load *flight, const struct of_lead *lead,
                      struct of_entry **outdated) OF_REQUIRES(of_shard_lock);

#endif
