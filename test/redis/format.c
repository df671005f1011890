/* The record and the names of docs/redis-format.md. These tests need no server. */
#include "redis/protocol/notice.h"
#include "samples.h"

#include <criterion/criterion.h>
#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

TestSuite(format, .timeout = 60);

#define SAMPLE(array) ((struct ofr_bytes){array, sizeof(array) - 1})

static const struct ofr_bytes key = {"key", 3};

enum { VERSION_OFFSET = 4 };

/* It is also written again, with the same bytes but for its version. */
static struct ofr_record open_sample(struct ofr_bytes sample)
{
    struct ofr_record record;
    cr_assert(ofr_record_decode(&record, key, sample));
    cr_assert(record.kind == OFR_KIND_VALUE && record.ttl_ms == 300000 && record.stamp == 0);
    cr_assert_arr_eq(record.epoch, "SERVERIDEPOCH-01", OFR_EPOCH_SIZE);
    cr_assert_eq(record.payload.size, 12);
    cr_assert_arr_eq(record.payload.data, "frozen\0value", 12);
    char digest[OFR_DIGEST_SIZE];
    ofr_tag_digest(digest, "tag");
    cr_assert_arr_eq(record.tags.data, digest, sizeof digest);

    size_t size;
    char *again = ofr_record_encode(&record, key, &size);
    cr_assert(size == sample.size && again[VERSION_OFFSET] == 2);
    again[VERSION_OFFSET] = sample.data[VERSION_OFFSET];
    cr_assert_arr_eq(again, sample.data,
                     sample.data == version_2 ? size : size - OFR_CHECKSUM_SIZE);
    free(again);
    return record;
}

Test(format, version_1_opens)
{
    struct ofr_record record = open_sample(SAMPLE(version_1));
    cr_assert(record.tags.size == OFR_DIGEST_SIZE && record.name_count == 0);
    cr_assert_eq(record.stale_limit, ONEFLIGHT_FOREVER);
}

Test(format, so_do_an_added_tag_and_a_stale_limit)
{
    struct ofr_record records[] = {open_sample(SAMPLE(with_added_tag)),
                                   open_sample(SAMPLE(version_2))};
    for (int i = 0; i < 2; i++) {
        cr_assert(records[i].tags.size == 2 * OFR_DIGEST_SIZE && records[i].name_count == 1);
        cr_assert_str_eq(records[i].names.data, "added");
        cr_assert_eq(records[i].stale_limit, i ? 5 * ONEFLIGHT_SECOND : ONEFLIGHT_FOREVER);
    }
}

/* Whatever is accepted has to lie within the record. A sanitizer sees the rest. */
static bool opens(const char *bytes, size_t size, bool with_right_checksum)
{
    char *copy = malloc(size + !size);
    memcpy(copy, bytes, size);
    if (with_right_checksum && size >= OFR_CHECKSUM_SIZE) {
        size_t body = size - OFR_CHECKSUM_SIZE;
        uint64_t sum = htobe64(XXH3_64bits_withSeed(copy, body, XXH3_64bits(key.data, key.size)));
        memcpy(copy + body, &sum, sizeof sum);
    }
    struct ofr_record record;
    bool opened = ofr_record_decode(&record, key, (struct ofr_bytes){copy, size});
    if (opened) {
        cr_assert_eq(record.payload.data + record.payload.size, copy + size - OFR_CHECKSUM_SIZE);
        cr_assert_leq(record.tags.size + record.names.size + record.payload.size, size);
        cr_assert(record.name_count * OFR_DIGEST_SIZE <= record.tags.size);
        cr_assert_geq(record.stale_limit, 0);
    }
    free(copy);
    return opened;
}

Test(format, a_damaged_record_is_refused_and_a_foreign_one_is_not_trusted)
{
    char bytes[sizeof version_2 - 1];
    int opened = 0;
    for (size_t i = 0; i < sizeof bytes; i++) {
        cr_assert_not(opens(version_2, i, false));
        opens(version_2, i, true);
        for (int bit = 0; bit < 8; bit++) {
            memcpy(bytes, version_2, sizeof bytes);
            bytes[i] ^= (char)(1 << bit);
            cr_assert_not(opens(bytes, sizeof bytes, false));
            opened += opens(bytes, sizeof bytes, true);
        }
    }
    cr_assert_gt(opened, 0, "the checksum was not put right");
}

Test(format, names_past_the_limit_are_left_out_and_their_digests_stay)
{
    enum { COUNT = 9, EACH = 60000 };
    static char names[COUNT * EACH], digests[COUNT * OFR_DIGEST_SIZE];
    for (size_t i = 0; i < COUNT; i++)
        memset(names + i * EACH, 'n', EACH - 1);
    for (size_t count = COUNT - 1; count <= COUNT; count++) {
        struct ofr_record read, record = {.tags = {digests, count * OFR_DIGEST_SIZE},
                                          .names = {names, count * EACH},
                                          .name_count = count};
        struct ofr_bytes stored;
        char *memory = ofr_record_encode(&record, key, &stored.size);
        stored.data = memory;
        cr_assert(ofr_record_decode(&read, key, stored));
        cr_assert_eq(read.tags.size, record.tags.size);
        cr_assert_eq(read.name_count, count < COUNT ? count : 0);
        free(memory);
    }
}

Test(format, partitions_have_these_names_and_keys)
{
    const char *expected[] = {"{t}:", "{t#4-2}:", "{t#4-3}:", "{t#4-0}:"};
    for (size_t i = 0; i < 4; i++) {
        struct ofr_names names;
        ofr_names_init(&names, "t", 0, i, 4);
        cr_assert_str_eq(names.keys, expected[i]);
    }
    cr_assert(ofr_partition_of(key, 4) == 3 && ofr_partition_of(key, 7) == 5);
}

Test(format, a_notice_has_these_bytes)
{
    char bytes[OFR_NOTICE_HEADER + 4];
    struct ofr_notice sent = {OFR_KEY, key, .soft = true, .id = 0x3132333435363738};
    struct ofr_bytes message = ofr_write_notice(bytes, &sent, 4);
    cr_assert_arr_eq(message.data, "k0f1197a2717104~12345678\0\0\0\0\0\0\0\0\0key", sizeof bytes);
    bytes[28] = 7;
    struct ofr_notice read = ofr_read_notice(message);
    cr_assert(read.scope == OFR_KEY && read.soft && read.id == sent.id && read.number == 7);
}

Test(format, an_alias_tells_its_digest)
{
    char digest[OFR_DIGEST_SIZE], again[OFR_DIGEST_SIZE];
    ofr_tag_digest(digest, "tag");
    struct ofr_alias alias = ofr_alias_of(digest);
    cr_assert_str_eq(alias.text, "oneflight-tag:857d5b2aa5836ac2");
    ofr_tag_digest(again, alias.text);
    cr_assert_arr_eq(again, digest, sizeof digest);
}
