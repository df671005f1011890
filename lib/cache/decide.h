/* The one place that decides, under the shard's lock, whether a get hits, joins or leads. */
#ifndef OF_CACHE_DECIDE_H
#define OF_CACHE_DECIDE_H

#include "cache/get.h"

/*
 * Does one of these, and returns any flight that it has led for the caller to launch:
 *
 * - It fills the result, for a hit or a refusal. A hit may lead a refresh.
 * - It attaches the waiter, to a flight that it joins or leads.
 * - It does neither, and leads a flight with terms.leader_loads.
 */
oneflight_load *of_decide(const struct of_get *get);

/* Does the last of those for a plain miss (get.c), which needs no waiter. If the get turns out to
 * be none, or cannot lead, this does nothing and returns NULL. */
oneflight_load *of_decide_plain(oneflight_cache *cache, const oneflight_request *request,
                                const struct of_key *key);

/* Fails a get that has reached no entry and no load. */
oneflight_status of_refuse(oneflight_cache *cache, oneflight_status status,
                           oneflight_result *result);

#endif
