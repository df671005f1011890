/* Encodes and decodes the record in which Redis keeps a load's outcome. */
#include "redis/protocol/record.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char magic[4] = {'1', 'F', 'L', 'T'};

/* Versions 1 and 2 have the same layout. Records are written as version 2. */
enum { FIRST_VERSION = 1, VERSION = 2 };

/* Numbers are big-endian. */
struct header {
    char magic[sizeof magic];
    uint8_t version, kind;
    uint16_t extension_words; /* the last of `words` */
    char epoch[OFR_EPOCH_SIZE];
    uint64_t stamp;
    uint64_t ttl_ms;
    uint32_t error_code;
    uint32_t words;
};
_Static_assert(sizeof(struct header) == 48, "the header has no padding");

/* The names follow, and zeros up to a whole word. */
struct extension {
    uint64_t stale_limit_ns;
    uint64_t name_count;
};

enum { WORD = OFR_DIGEST_SIZE, MAX_NAMES_SIZE = UINT16_MAX * WORD - sizeof(struct extension) };

uint64_t ofr_hash(struct ofr_bytes bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

void ofr_digest(char *digest, struct ofr_bytes name)
{
    uint64_t hash = htobe64(ofr_hash(name));
    memcpy(digest, &hash, sizeof hash);
}

/* Seeded by the key, so that a record under the wrong name is damaged too. */
static uint64_t checksum(struct ofr_bytes key, const char *data, size_t size)
{
    return htobe64(XXH3_64bits_withSeed(data, size, ofr_hash(key)));
}

static char *append(char *end, const void *data, size_t size)
{
    return size ? mempcpy(end, data, size) : end;
}

char *ofr_record_encode(const struct ofr_record *record, struct ofr_bytes key, size_t *size)
{
    bool limited = record->stale_limit != ONEFLIGHT_FOREVER;
    bool named = record->name_count > 0 && record->names.size <= MAX_NAMES_SIZE;
    size_t names_size = named ? record->names.size : 0;
    struct extension extension = {htobe64((uint64_t)record->stale_limit),
                                  htobe64(named ? record->name_count : 0)};
    size_t extension_words =
        limited || named ? (sizeof extension + names_size + WORD - 1) / WORD : 0;
    size_t words = record->tags.size / WORD + extension_words;
    struct header header = {
        .version = VERSION,
        .kind = (uint8_t)record->kind,
        .extension_words = htobe16((uint16_t)extension_words),
        .stamp = htobe64(record->stamp),
        .ttl_ms = htobe64(record->ttl_ms),
        .error_code = htobe32((uint32_t)record->error_code),
        .words = htobe32((uint32_t)words),
    };
    memcpy(header.magic, magic, sizeof magic);
    memcpy(header.epoch, record->epoch, sizeof header.epoch);

    size_t head = sizeof header + words * WORD, body = head + record->payload.size;
    *size = body + OFR_CHECKSUM_SIZE;
    char *stored = malloc(*size);
    if (!stored)
        return NULL;
    memset(stored, 0, head);
    char *end =
        append(append(stored, &header, sizeof header), record->tags.data, record->tags.size);
    if (extension_words)
        append(append(end, &extension, sizeof extension), record->names.data, names_size);
    append(stored + head, record->payload.data, record->payload.size);
    uint64_t sum = checksum(key, stored, body);
    memcpy(stored + body, &sum, sizeof sum);
    return stored;
}

/* It lies behind the record's tags. */
static bool decode_extension(struct ofr_record *record, size_t size)
{
    struct extension extension;
    const char *start = record->tags.data + record->tags.size;
    if (size < sizeof extension)
        return false;
    memcpy(&extension, start, sizeof extension);
    uint64_t limit = be64toh(extension.stale_limit_ns), count = be64toh(extension.name_count);
    if (limit > INT64_MAX || count > record->tags.size / WORD)
        return false;
    record->stale_limit = (oneflight_duration)limit;
    record->name_count = (size_t)count;
    record->names.data = start + sizeof extension;
    size_t room = size - sizeof extension;
    for (; count > 0; count--) {
        size_t left = room - record->names.size;
        size_t length = strnlen(record->names.data + record->names.size, left);
        if (length == left || length > ONEFLIGHT_MAX_KEY_SIZE)
            return false;
        record->names.size += length + 1;
    }
    return true;
}

bool ofr_record_decode(struct ofr_record *record, struct ofr_bytes key, struct ofr_bytes stored)
{
    struct header header;
    if (stored.size < sizeof header + OFR_CHECKSUM_SIZE)
        return false;
    size_t body = stored.size - OFR_CHECKSUM_SIZE;
    uint64_t sum = checksum(key, stored.data, body);
    memcpy(&header, stored.data, sizeof header);
    size_t rest = body - sizeof header, words = be32toh(header.words);
    size_t extension_words = be16toh(header.extension_words);
    if (memcmp(header.magic, magic, sizeof magic) != 0 ||
        (header.version != FIRST_VERSION && header.version != VERSION) ||
        memcmp(stored.data + body, &sum, sizeof sum) != 0 || header.kind > OFR_KIND_UNSHARED ||
        words > rest / WORD || extension_words > words)
        return false;

    const char *tags = stored.data + sizeof header;
    *record = (struct ofr_record){
        .kind = (enum ofr_kind)header.kind,
        .stamp = be64toh(header.stamp),
        .ttl_ms = be64toh(header.ttl_ms),
        .error_code = (int32_t)be32toh(header.error_code),
        .tags = {tags, (words - extension_words) * WORD},
        .stale_limit = ONEFLIGHT_FOREVER,
        .payload = {tags + words * WORD, rest - words * WORD},
    };
    memcpy(record->epoch, header.epoch, sizeof header.epoch);
    if (extension_words && !decode_extension(record, extension_words * WORD))
        return false;
    return record->kind != OFR_KIND_ERROR ||
           (record->payload.size > 0 && stored.data[body - 1] == '\0');
}
