/* The names of a fleet's keys, channels, processes, leases and tags. docs/redis-format.md has the
 * rules, which every release has to follow alike. */
#ifndef OF_REDIS_NAMES_H
#define OF_REDIS_NAMES_H

#include "redis/protocol/record.h"

enum {
    OFR_MAX_PREFIX = 200,
    OFR_MAX_PARTITIONS = 64,
    OFR_TOKEN_SIZE = 32,
    OFR_NAME_SIZE = OFR_MAX_PREFIX + 48
};

struct ofr_names {
    size_t partition, partitions;
    char keys[OFR_NAME_SIZE];     /* "{prefix}:", whose braces put all keys in one hash slot */
    char channels[OFR_NAME_SIZE]; /* "{prefix}:<database>:", for channels span the databases */
};

/* Partition 0 has the same names whatever the number of partitions, so a process with the wrong
 * number is found out there. */
void ofr_names_init(struct ofr_names *names, const char *prefix, int database, size_t partition,
                    size_t partitions);

size_t ofr_partition_of(struct ofr_bytes key, size_t partitions);

/* 128 bits in hex, which name a lease or a connected process. */
struct ofr_token {
    char text[OFR_TOKEN_SIZE + 1];
};

struct ofr_token ofr_token_new(void);

/* A local entry carries this in place of a shared value's tag of which only the digest is known. */
struct ofr_alias {
    char text[32];
};

struct ofr_alias ofr_alias_of(const char *digest);

bool ofr_has_tag(struct ofr_bytes digests, const char *digest);

/* An alias has the digest that it stands for. */
void ofr_tag_digest(char *digest, const char *tag);

#endif
