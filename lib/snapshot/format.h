/* The bytes of a snapshot, as docs/snapshot.md lays them out: a header, blocks of records, and an
 * end mark. Version 2 is written, and both versions are read. Neither can ever change. */
#ifndef OF_SNAPSHOT_FORMAT_H
#define OF_SNAPSHOT_FORMAT_H

#include <oneflight/oneflight.h>

enum {
    OF_SNAPSHOT_HEAD_SIZE = 32, /* of the file, and of each block */
    OF_SNAPSHOT_RANKS = 8,
    OF_SNAPSHOT_END = 255, /* the rank of the end mark */
    /* Blocks gather records up to this size, and a larger record has a block to itself. */
    OF_SNAPSHOT_BLOCK_SIZE = 128 << 10,
};

/* Functions that use a file return 0, an errno value, or this. */
enum { OF_SNAPSHOT_DAMAGED = -1 };

struct of_snapshot_header {
    unsigned version;
    int64_t saved_at; /* nanoseconds since 1970 */
    uint64_t checksum;
};

struct of_snapshot_block {
    uint64_t rank;
    uint64_t size; /* of the records behind the head */
    uint64_t checksum;
};

/* A value or a missing row. Only used_after can be negative, and any other duration can be
 * FOREVER. */
struct of_snapshot_record {
    const void *key;
    size_t key_size;
    const void *data;
    size_t size;
    const char *const *tags;
    size_t tag_count, added_tag_count;
    oneflight_duration expires_in, expire_within; /* both from saved_at */
    oneflight_duration stale_limit, cost;
    unsigned rank; /* stored in the head of its block */

    /* Version 1 lacks the rest, and is read as if it had zeros and a refresh_in of FOREVER. */
    oneflight_duration expired_for; /* at saved_at; if it is above 0, expires_in is 0 */
    oneflight_duration refresh_in;  /* from saved_at; FOREVER if no refresh was planned */
    oneflight_duration used_after;  /* from saved_at to the last use; 0 if that is unknown */
    uint8_t backoff;                /* 0, or 1 plus the logarithm of the pause in nanoseconds */
    bool is_missing_row;
};

/* Sets the version and the checksum of the header. */
void of_snapshot_encode_header(char *head, struct of_snapshot_header *header);
bool of_snapshot_decode_header(const char *head, struct of_snapshot_header *header);

/* The head of a block is valid only at its own offset in its own file. */
void of_snapshot_encode_block(char *head, const struct of_snapshot_block *block,
                              const struct of_snapshot_header *header, uint64_t offset);
bool of_snapshot_decode_block(const char *head, struct of_snapshot_block *block,
                              const struct of_snapshot_header *header, uint64_t offset);

/* The checksum of a block's records, which may lie in two parts. */
uint64_t of_snapshot_checksum(const void *first, size_t first_size, const void *second,
                              size_t second_size);

/* A record is a prefix and then its data. The first function gives the most room that the prefix
 * can need. The second writes the prefix and returns its end. */
size_t of_snapshot_prefix_bound(const struct of_snapshot_record *record);
char *of_snapshot_encode_prefix(char *to, const struct of_snapshot_record *record);

/* Returns the end of the record at `from`, or NULL unless a valid one lies before `end`. It sets
 * neither `rank` nor `tags`. The tags are the tag_count strings that follow the key. */
const char *of_snapshot_decode_record(const char *from, const char *end, unsigned version,
                                      struct of_snapshot_record *record);

#endif
