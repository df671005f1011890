/* Encodes and decodes the header, blocks and records of a snapshot. */
#include "snapshot/format.h"

#include <endian.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SIGNATURE UINT64_C(0x8931464c54530d0a) /* "\x89" "1FLTS\r\n" */
#define VERSION 2

/* ---- Heads: three big-endian words and their checksum ---- */

enum { WORDS = 3 };

static uint64_t encode_head(char *head, const uint64_t words[WORDS], uint64_t seed)
{
    uint64_t stored[WORDS + 1];
    _Static_assert(sizeof stored == OF_SNAPSHOT_HEAD_SIZE, "a head is four words");
    for (int i = 0; i < WORDS; i++)
        stored[i] = htobe64(words[i]);
    uint64_t checksum = XXH3_64bits_withSeed(stored, WORDS * sizeof *stored, seed);
    stored[WORDS] = htobe64(checksum);
    memcpy(head, stored, sizeof stored);
    return checksum;
}

static bool decode_head(const char *head, uint64_t words[WORDS + 1], uint64_t seed)
{
    memcpy(words, head, OF_SNAPSHOT_HEAD_SIZE);
    for (int i = 0; i <= WORDS; i++)
        words[i] = be64toh(words[i]);
    return words[WORDS] == XXH3_64bits_withSeed(head, WORDS * sizeof *words, seed);
}

void of_snapshot_encode_header(char *head, struct of_snapshot_header *header)
{
    const uint64_t words[] = {SIGNATURE, VERSION, (uint64_t)header->saved_at};
    header->version = VERSION;
    header->checksum = encode_head(head, words, 0);
}

bool of_snapshot_decode_header(const char *head, struct of_snapshot_header *header)
{
    uint64_t words[WORDS + 1];
    if (!decode_head(head, words, 0) || words[0] != SIGNATURE || words[1] < 1 || words[1] > VERSION)
        return false;
    *header = (struct of_snapshot_header){(unsigned)words[1], (int64_t)words[2], words[WORDS]};
    return true;
}

void of_snapshot_encode_block(char *head, const struct of_snapshot_block *block,
                              const struct of_snapshot_header *header, uint64_t offset)
{
    const uint64_t words[] = {block->rank, block->size, block->checksum};
    encode_head(head, words, header->checksum + offset);
}

bool of_snapshot_decode_block(const char *head, struct of_snapshot_block *block,
                              const struct of_snapshot_header *header, uint64_t offset)
{
    uint64_t words[WORDS + 1];
    if (!decode_head(head, words, header->checksum + offset))
        return false;
    *block = (struct of_snapshot_block){words[0], words[1], words[2]};
    if (block->rank == OF_SNAPSHOT_END)
        return block->size == 0 && block->checksum == 0;
    return block->rank < OF_SNAPSHOT_RANKS && block->size > 0;
}

uint64_t of_snapshot_checksum(const void *first, size_t first_size, const void *second,
                              size_t second_size)
{
    if (!second_size)
        return XXH3_64bits(first, first_size);
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    XXH3_64bits_update(&state, first, first_size);
    XXH3_64bits_update(&state, second, second_size);
    return XXH3_64bits_digest(&state);
}

/* ---- Records: numbers below 2^63 in LEB128, then the key, the tags and the data ---- */

enum number {
    KEY_SIZE,
    DATA_SIZE,
    TAG_COUNT,
    ADDED_TAG_COUNT,
    EXPIRES_IN,
    EXPIRE_WITHIN,
    STALE_LIMIT,
    COST,
    NUMBERS_IN_VERSION_1,
    EXPIRED_FOR = NUMBERS_IN_VERSION_1,
    REFRESH_IN,
    USED_AFTER,
    BACKOFF,
    IS_MISSING_ROW,
    NUMBERS
};

enum { LONGEST_NUMBER = 9, MORE = 0x80, MOST_BACKOFF = 63 };

static char *encode_number(char *to, uint64_t number)
{
    for (; number >= MORE; number >>= 7)
        *to++ = (char)(number | MORE);
    *to++ = (char)number;
    return to;
}

static const char *decode_number(const char *from, const char *end, uint64_t *number)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 7 * LONGEST_NUMBER && from < end; shift += 7) {
        unsigned char byte = (unsigned char)*from++;
        value |= (uint64_t)(byte & ~MORE) << shift;
        if (!(byte & MORE)) {
            *number = value;
            return from;
        }
    }
    return NULL;
}

/* FOREVER is common, so it gets the shortest form. */
static uint64_t from_duration(oneflight_duration duration)
{
    return duration == ONEFLIGHT_FOREVER ? 0 : (uint64_t)duration + 1;
}

static oneflight_duration to_duration(uint64_t number)
{
    return number == 0 ? ONEFLIGHT_FOREVER : (oneflight_duration)(number - 1);
}

/* The sign goes into the lowest bit, which leaves room for 146 years either way. */
static uint64_t from_signed(oneflight_duration duration)
{
    const uint64_t most = (UINT64_C(1) << 62) - 1;
    uint64_t magnitude = duration < 0 ? ~(uint64_t)duration : (uint64_t)duration;
    return 2 * (magnitude < most ? magnitude : most) + (duration < 0);
}

static oneflight_duration to_signed(uint64_t number)
{
    oneflight_duration magnitude = (oneflight_duration)(number / 2);
    return number % 2 ? -magnitude - 1 : magnitude;
}

size_t of_snapshot_prefix_bound(const struct of_snapshot_record *record)
{
    size_t bound = NUMBERS * LONGEST_NUMBER + record->key_size;
    for (size_t i = 0; i < record->tag_count; i++)
        bound += strlen(record->tags[i]) + 1;
    return bound;
}

char *of_snapshot_encode_prefix(char *to, const struct of_snapshot_record *record)
{
    const uint64_t numbers[NUMBERS] = {
        [KEY_SIZE] = record->key_size,
        [DATA_SIZE] = record->size,
        [TAG_COUNT] = record->tag_count,
        [ADDED_TAG_COUNT] = record->added_tag_count,
        [EXPIRES_IN] = from_duration(record->expires_in),
        [EXPIRE_WITHIN] = from_duration(record->expire_within),
        [STALE_LIMIT] = from_duration(record->stale_limit),
        [COST] = from_duration(record->cost),
        [EXPIRED_FOR] = (uint64_t)record->expired_for,
        [REFRESH_IN] = from_duration(record->refresh_in),
        [USED_AFTER] = from_signed(record->used_after),
        [BACKOFF] = record->backoff,
        [IS_MISSING_ROW] = record->is_missing_row,
    };
    for (int i = 0; i < NUMBERS; i++)
        to = encode_number(to, numbers[i]);
    if (record->key_size)
        to = mempcpy(to, record->key, record->key_size);
    for (size_t i = 0; i < record->tag_count; i++)
        to = stpcpy(to, record->tags[i]) + 1;
    return to;
}

static const char *skip_tags(const char *from, const char *end, uint64_t count)
{
    for (; count; count--) {
        const char *nul = memchr(from, '\0', (size_t)(end - from));
        if (!nul || nul - from > ONEFLIGHT_MAX_KEY_SIZE)
            return NULL;
        from = nul + 1;
    }
    return from;
}

static bool are_valid(const uint64_t numbers[NUMBERS])
{
    return numbers[KEY_SIZE] <= ONEFLIGHT_MAX_KEY_SIZE &&
           numbers[ADDED_TAG_COUNT] <= numbers[TAG_COUNT] &&
           (!numbers[EXPIRED_FOR] || to_duration(numbers[EXPIRES_IN]) == 0) &&
           numbers[BACKOFF] <= MOST_BACKOFF && numbers[IS_MISSING_ROW] <= !numbers[DATA_SIZE];
}

const char *of_snapshot_decode_record(const char *from, const char *end, unsigned version,
                                      struct of_snapshot_record *record)
{
    uint64_t numbers[NUMBERS] = {0};
    for (int i = 0; i < (version == 1 ? NUMBERS_IN_VERSION_1 : NUMBERS); i++) {
        from = decode_number(from, end, &numbers[i]);
        if (!from)
            return NULL;
    }
    if (!are_valid(numbers) || numbers[KEY_SIZE] > (size_t)(end - from))
        return NULL;
    const char *data = skip_tags(from + numbers[KEY_SIZE], end, numbers[TAG_COUNT]);
    if (!data || numbers[DATA_SIZE] > (size_t)(end - data))
        return NULL;

    record->key = from;
    record->key_size = (size_t)numbers[KEY_SIZE];
    record->data = data;
    record->size = (size_t)numbers[DATA_SIZE];
    record->tag_count = (size_t)numbers[TAG_COUNT];
    record->added_tag_count = (size_t)numbers[ADDED_TAG_COUNT];
    record->expires_in = to_duration(numbers[EXPIRES_IN]);
    record->expire_within = to_duration(numbers[EXPIRE_WITHIN]);
    record->stale_limit = to_duration(numbers[STALE_LIMIT]);
    record->cost = to_duration(numbers[COST]);
    record->expired_for = (oneflight_duration)numbers[EXPIRED_FOR];
    record->refresh_in = to_duration(numbers[REFRESH_IN]);
    record->used_after = to_signed(numbers[USED_AFTER]);
    record->backoff = (uint8_t)numbers[BACKOFF];
    record->is_missing_row = numbers[IS_MISSING_ROW];
    return data + record->size;
}
