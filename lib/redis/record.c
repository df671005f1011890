#include "record.h"

#include <endian.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char signature[5] = {'1', 'F', 'L', 'T', 1};

/* Numbers are big-endian. */
struct header {
    char signature[sizeof signature];
    uint8_t kind;
    uint8_t reserved[2];
    char epoch[OFR_EPOCH_SIZE];
    uint64_t stamp;
    uint64_t ttl_ms;
    uint32_t error_code;
    uint32_t tag_count;
};
_Static_assert(sizeof(struct header) == 48, "the header has no padding");

void ofr_digest(char *digest, struct ofr_bytes name)
{
    uint64_t hash = htobe64(XXH3_64bits(name.data, name.size));
    memcpy(digest, &hash, sizeof hash);
}

/* Seeded by the key, so that a record under the wrong name is damaged too. */
static uint64_t checksum(struct ofr_bytes key, const char *data, size_t size)
{
    return htobe64(XXH3_64bits_withSeed(data, size, XXH3_64bits(key.data, key.size)));
}

char *ofr_record_encode(const struct ofr_record *record, struct ofr_bytes key, size_t *size)
{
    struct header header = {
        .kind = (uint8_t)record->kind,
        .stamp = htobe64(record->stamp),
        .ttl_ms = htobe64(record->ttl_ms),
        .error_code = htobe32((uint32_t)record->error_code),
        .tag_count = htobe32((uint32_t)(record->tags.size / OFR_TAG_SIZE)),
    };
    memcpy(header.signature, signature, sizeof signature);
    memcpy(header.epoch, record->epoch, sizeof header.epoch);

    size_t body = sizeof header + record->tags.size + record->payload.size;
    *size = body + OFR_CHECKSUM_SIZE;
    char *stored = malloc(*size);
    if (!stored)
        return NULL;
    char *end = mempcpy(stored, &header, sizeof header);
    end = mempcpy(end, record->tags.data, record->tags.size);
    end = mempcpy(end, record->payload.data, record->payload.size);
    uint64_t sum = checksum(key, stored, body);
    memcpy(end, &sum, sizeof sum);
    return stored;
}

bool ofr_record_decode(struct ofr_record *record, struct ofr_bytes key, struct ofr_bytes stored)
{
    struct header header;
    if (stored.size < sizeof header + OFR_CHECKSUM_SIZE)
        return false;
    size_t body = stored.size - OFR_CHECKSUM_SIZE;
    uint64_t sum = checksum(key, stored.data, body);
    memcpy(&header, stored.data, sizeof header);
    size_t rest = body - sizeof header, tag_count = be32toh(header.tag_count);
    if (memcmp(header.signature, signature, sizeof signature) != 0 ||
        memcmp(stored.data + body, &sum, sizeof sum) != 0 || header.kind > OFR_KIND_OVERSIZED ||
        tag_count > rest / OFR_TAG_SIZE)
        return false;

    struct ofr_bytes tags = {stored.data + sizeof header, tag_count * OFR_TAG_SIZE};
    *record = (struct ofr_record){
        .kind = (enum ofr_kind)header.kind,
        .stamp = be64toh(header.stamp),
        .ttl_ms = be64toh(header.ttl_ms),
        .error_code = (int32_t)be32toh(header.error_code),
        .tags = tags,
        .payload = {tags.data + tags.size, rest - tags.size},
    };
    memcpy(record->epoch, header.epoch, sizeof header.epoch);
    return record->kind != OFR_KIND_ERROR ||
           (record->payload.size > 0 && stored.data[body - 1] == '\0');
}
