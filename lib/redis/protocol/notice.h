/*
 * An invalidation as it travels. The same bytes are its message and its entry in the log:
 *
 *   scope (1)  partitions (14)  '#', or '~' if soft (1)  id (8)  number (5)  mark (4)  key or tag
 *
 * The sender chooses the id, and Redis adds the number and the mark. The mark is a hash of all ids
 * up to this one, so a header identifies a whole history and serves as a process's position.
 * Release 0.2 reads bytes 1 to 32 as the sender's id, and sends messages that have no number.
 */
#ifndef OF_REDIS_NOTICE_H
#define OF_REDIS_NOTICE_H

#include "redis/protocol/names.h"

enum { OFR_NOTICE_HEADER = 33 };

/* DOUBT stands for invalidations that may have been made and that nobody can name. */
enum ofr_scope { OFR_KEY = 'k', OFR_TAG = 't', OFR_EVERYTHING = 'c', OFR_DOUBT = '?' };

struct ofr_notice {
    enum ofr_scope scope;
    struct ofr_bytes name; /* a tag has a NUL behind it */
    bool soft;             /* copies expire and keep their stale windows */
    bool missed;           /* it comes from the log, and not as its own message */
    bool stray;            /* it is out of sequence, so the journal has not taken it */
    uint64_t id, number;   /* the number is 0 if it has none */
    uint32_t mark;
};

/* The buffer takes the header, the name and a NUL. */
struct ofr_bytes ofr_write_notice(char *buffer, const struct ofr_notice *notice, size_t partitions);

/* What cannot be understood reads as an invalidation of everything. */
struct ofr_notice ofr_read_notice(struct ofr_bytes message);

bool ofr_notice_follows(const struct ofr_notice *notice, const struct ofr_notice *previous);

static inline uint64_t ofr_read_number(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

#endif
