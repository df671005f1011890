/* Builds the names that a fleet uses in Redis. */
#include "redis/protocol/names.h"

#include <endian.h>
#include <inttypes.h>

enum { SLOTS = 16384, DIGEST_DIGITS = 2 * OFR_DIGEST_SIZE };

static const char alias_mark[] = "oneflight-tag:";

/* Redis Cluster's: CRC-16/XMODEM of what is between the braces. */
static size_t slot_of(const char *tag)
{
    unsigned crc = 0;
    for (; *tag; tag++) {
        crc ^= (unsigned)(unsigned char)*tag << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
    }
    return crc % SLOTS;
}

/* The slots are cut into as many equal ranges as there are partitions, and each partition gets one
 * in the middle half of a range of its own. So equal shards get equal shares, which mere hashing
 * would leave to luck. */
static void find_hash_tag(char *tag, size_t size, const char *prefix, size_t partition,
                          size_t partitions)
{
    size_t range = (slot_of(prefix) * partitions / SLOTS + partition) % partitions;
    for (unsigned candidate = 0;; candidate++) {
        snprintf(tag, size, "%s#%zu-%u", prefix, partitions, candidate);
        size_t quarter = slot_of(tag) * partitions * 4 / SLOTS;
        if (quarter == 4 * range + 1 || quarter == 4 * range + 2)
            return;
    }
}

void ofr_names_init(struct ofr_names *names, const char *prefix, int database, size_t partition,
                    size_t partitions)
{
    char tag[OFR_MAX_PREFIX + 24];
    if (partition == 0)
        snprintf(tag, sizeof tag, "%s", prefix);
    else
        find_hash_tag(tag, sizeof tag, prefix, partition, partitions);
    names->partition = partition;
    names->partitions = partitions;
    snprintf(names->keys, sizeof names->keys, "{%s}:", tag);
    snprintf(names->channels, sizeof names->channels, "{%s}:%d:", tag, database);
}

size_t ofr_partition_of(struct ofr_bytes key, size_t partitions)
{
    return partitions == 1 ? 0 : (size_t)(ofr_hash(key) % partitions);
}

struct ofr_token ofr_token_new(void)
{
    struct ofr_token token;
    snprintf(token.text, sizeof token.text, "%016" PRIx64 "%016" PRIx64, ofr_random(),
             ofr_random());
    return token;
}

struct ofr_alias ofr_alias_of(const char *digest)
{
    uint64_t bits;
    memcpy(&bits, digest, sizeof bits);
    struct ofr_alias alias;
    snprintf(alias.text, sizeof alias.text, "%s%016" PRIx64, alias_mark, be64toh(bits));
    return alias;
}

void ofr_tag_digest(char *digest, const char *tag)
{
    const char *digits = ofr_starts_with(tag, alias_mark) ? tag + strlen(alias_mark) : "";
    if (strspn(digits, "0123456789abcdef") == DIGEST_DIGITS && !digits[DIGEST_DIGITS]) {
        uint64_t bits = htobe64(strtoull(digits, NULL, 16));
        memcpy(digest, &bits, sizeof bits);
    } else {
        ofr_digest(digest, ofr_text(tag));
    }
}

bool ofr_has_tag(struct ofr_bytes digests, const char *digest)
{
    for (size_t at = 0; at < digests.size; at += OFR_DIGEST_SIZE)
        if (memcmp(digests.data + at, digest, OFR_DIGEST_SIZE) == 0)
            return true;
    return false;
}
