/* Reads and patches the bytes of a snapshot, and computes its checksums anew. */
#include "bytes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { RECORDS_CHECKSUM_AT = 16, HEAD_CHECKSUM_AT = 24 };

uint64_t word_at(const char *bytes)
{
    uint64_t word = 0;
    for (int i = 0; i < 8; i++)
        word = word << 8 | (unsigned char)bytes[i];
    return word;
}

void set_word(char *bytes, uint64_t word)
{
    for (int i = 8; i-- > 0; word >>= 8)
        bytes[i] = (char)word;
}

static uint64_t seal_head(char *head, uint64_t seed)
{
    uint64_t checksum = XXH3_64bits_withSeed(head, HEAD_CHECKSUM_AT, seed);
    set_word(head + HEAD_CHECKSUM_AT, checksum);
    return checksum;
}

void reseal(char *bytes, size_t size)
{
    if (size < HEAD)
        return;
    uint64_t file_checksum = seal_head(bytes, 0);
    for (size_t offset = HEAD; size - offset >= HEAD;) {
        char *head = bytes + offset;
        uint64_t length = word_at(head + SIZE_AT);
        if (length > size - offset - HEAD)
            length = 0;
        if (length)
            set_word(head + RECORDS_CHECKSUM_AT, XXH3_64bits(head + HEAD, (size_t)length));
        seal_head(head, file_checksum + offset);
        offset += HEAD + (size_t)length;
    }
}
