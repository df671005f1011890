/* Where Redis is and how to log in, from a URL. */
#ifndef OF_REDIS_ADDRESS_H
#define OF_REDIS_ADDRESS_H

#include <oneflight/oneflight.h>

struct ofr_address {
    char *host; /* or the path of a Unix socket */
    int port;   /* 0 for a Unix socket */
    int database;
    char *user, *password; /* NULL if not given */
};

/* On EINVAL, *why is a constant sentence. The address needs freeing whatever the outcome. */
oneflight_status ofr_address_parse(struct ofr_address *address, const char *url, const char **why);
void ofr_address_free(struct ofr_address *address);

/* A decimal number from 0 to `max` that fills the range, or else -1. */
int ofr_parse_number(const char *first, const char *end, int max);

#endif
