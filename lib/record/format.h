/*
 * The bytes of a recording, as docs/recording.md lays them out. The recorder writes them, and
 * oneflight-replay reads them. Version 1 can never change, but it may gain kinds of record and
 * fields, which readers pass over.
 */
#ifndef OF_RECORD_FORMAT_H
#define OF_RECORD_FORMAT_H

#include "store/event.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* No log of text begins with a NUL, so the first byte tells a recording from one. */
#define OF_RECORDING_SIGNATURE UINT64_C(0x0031464c54520d0a) /* "\0" "1FLTR\r\n" */

enum {
    OF_RECORDING_VERSION = 1,
    OF_RECORDING_STREAMS = 256, /* the blocks of one stream continue each other's times */
    OF_RECORDING_BLOCK_SIZE = 1 << 20,
    OF_RECORDING_PADDING = 0 /* a byte that may stand in place of a record */
};

/* The numbers in these two are big-endian. */
struct of_recording_header {
    uint64_t signature, version;
};

struct of_recording_block {
    uint32_t stream, size;
    uint64_t checksum;
};

static inline uint64_t of_recording_checksum(uint32_t stream, const void *records, uint32_t size)
{
    return XXH3_64bits_withSeed(records, size, stream);
}

/* A record has a mask with a bit for each of these, and leaves out those that are zero. */
enum of_recording_field {
    OF_FIELD_TIME, /* signed, and relative to the stream's previous record */
    OF_FIELD_DETAIL,
    OF_FIELD_FLAGS,
    OF_FIELD_STATUS, /* signed */
    OF_FIELD_SIZE,
    OF_FIELD_DURATION,
    OF_FIELD_LOADER_TIME,
    OF_FIELD_COST,
    OF_FIELD_TTL,
    OF_FIELD_TAGS_SIZE,
    OF_FIELD_PLACE,
    OF_RECORDING_FIELDS
};

/* Signed fields are stored as 0, -1, 1, -2 and so on, so that small ones are short. */
static inline uint64_t of_zigzag(uint64_t number)
{
    return number << 1 ^ -(number >> 63);
}

static inline uint64_t of_unzigzag(uint64_t stored)
{
    return stored >> 1 ^ -(stored & 1);
}

#endif
