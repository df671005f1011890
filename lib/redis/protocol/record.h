/* The stored form of a load's outcome. docs/redis-format.md gives the layout, which script.lua
 * reads as well. What a release has written can never change its meaning. */
#ifndef OF_REDIS_RECORD_H
#define OF_REDIS_RECORD_H

#include "redis/runtime/base.h"

enum { OFR_EPOCH_SIZE = 16, OFR_DIGEST_SIZE = 8, OFR_CHECKSUM_SIZE = 8 };

enum ofr_kind {
    OFR_KIND_VALUE = 0,
    OFR_KIND_NOT_FOUND = 1,
    OFR_KIND_ERROR = 2,   /* the payload is the message and a NUL */
    OFR_KIND_UNSHARED = 3 /* too large, or private: each waiter is to load for itself */
};

struct ofr_record {
    enum ofr_kind kind;
    char epoch[OFR_EPOCH_SIZE]; /* with `stamp`: which invalidations came before the load */
    uint64_t stamp;
    uint64_t ttl_ms; /* the whole TTL; 0 for no expiry, or for a value that is not cached */
    int32_t error_code;
    struct ofr_bytes tags; /* their digests */
    /* The names of the last `name_count` tags, each with a NUL behind it. */
    struct ofr_bytes names;
    size_t name_count;
    oneflight_duration stale_limit; /* or FOREVER */
    struct ofr_bytes payload;
};

/* Returns memory from malloc, or NULL. Names that the format has no room for are left out. */
char *ofr_record_encode(const struct ofr_record *record, struct ofr_bytes key, size_t *size);

/* False unless `stored` is an intact record for this key. *record points into `stored`. */
bool ofr_record_decode(struct ofr_record *record, struct ofr_bytes key, struct ofr_bytes stored);

uint64_t ofr_hash(struct ofr_bytes bytes);

/* Writes the eight bytes by which Redis knows a tag or a server. */
void ofr_digest(char *digest, struct ofr_bytes name);

#endif
