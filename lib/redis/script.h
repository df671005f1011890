/* The names of a fleet's keys and channels, and calls of script.lua. */
#ifndef OF_REDIS_SCRIPT_H
#define OF_REDIS_SCRIPT_H

#include "link.h"
#include "record.h"

enum { OFR_MAX_PREFIX = 200, OFR_TOKEN_SIZE = 32, OFR_NAME_SIZE = OFR_MAX_PREFIX + 64 };

/* 128 random bits in hex, which name a tier or a lease. */
struct ofr_token {
    char text[OFR_TOKEN_SIZE + 1];
};

struct ofr_names {
    char keys[OFR_NAME_SIZE];     /* "{prefix}:", whose braces put all keys in one hash slot */
    char channels[OFR_NAME_SIZE]; /* "{prefix}:<database>:", for channels span the databases */
};

/* What calls need to know of the server, found out anew on each connection. */
struct ofr_script {
    const struct ofr_names *names;
    char sha[41];
    char server[8]; /* the digest of its run_id, or zeros */
    uint64_t nonce;
};

struct ofr_operation {
    const char *name;
    struct ofr_bytes key;          /* .data is NULL for none */
    const char *outcome;           /* the token of the lease whose outcome is touched, or NULL */
    struct ofr_bytes arguments[7]; /* up to the first whose .data is NULL */
};

struct ofr_number {
    char text[24];
};

struct ofr_token ofr_token_new(void);
struct ofr_bytes ofr_number(struct ofr_number *buffer, int64_t number);
void ofr_names_init(struct ofr_names *names, const char *prefix, int database);
struct ofr_bytes ofr_script_source(void);

/* As ofr_link_call and ofr_blocking_call. */
bool ofr_script_call(struct ofr_script *script, struct ofr_link *link,
                     const struct ofr_operation *operation, ofr_reply_handler *handler,
                     void *context);
redisReply *ofr_script_blocking_call(struct ofr_script *script, redisContext *redis,
                                     const struct ofr_operation *operation);

#endif
