/* Makes a tier's two connections. It blocks, for at most `timeout` in each step. */
#ifndef OF_REDIS_DIAL_H
#define OF_REDIS_DIAL_H

#include "address.h"
#include "script.h"

struct ofr_dial {
    /* Given. */
    const struct ofr_address *address;
    oneflight_duration timeout;
    const char *inbox;
    struct ofr_script script; /* its `names`; the rest is filled in */

    /* On success. `messages` has subscribed to the fleet's channel and to the inbox. */
    redisContext *commands, *messages;

    /* On failure. */
    char problem[OFR_PROBLEM_SIZE];
    bool refused; /* the URL or the server's configuration is at fault, so waiting will not help */
};

bool ofr_dial(struct ofr_dial *dial);

#endif
