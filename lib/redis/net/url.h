/* Where Redis is and how to log in, from a URL. */
#ifndef OF_REDIS_URL_H
#define OF_REDIS_URL_H

#include "redis/net/node.h"

struct ofr_password {
    char *user, *secret; /* from malloc; each NULL if not given */
};

/* Wipes it, too. */
void ofr_password_free(struct ofr_password *password);

struct ofr_url {
    bool tls;
    struct ofr_node *seeds; /* the host, and then each `addr` */
    size_t seed_count;
    char *master_name; /* if the seeds are sentinels */
    int database;
    struct ofr_password password, sentinel_password;
};

/* On EINVAL, *why is a constant sentence. The url needs freeing whatever the outcome. */
oneflight_status ofr_url_parse(struct ofr_url *url, const char *text, const char **why);
void ofr_url_free(struct ofr_url *url);

/* Reads "host:port". An IPv6 address may be in brackets, as in a URL, or bare, as Redis has it.
 * `default_host`, unless NULL, stands for an empty one. */
bool ofr_node_parse(struct ofr_node *node, const char *text, const char *default_host);

#endif
