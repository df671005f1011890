/* Decodes and checks the records of a recording. */
#include "decoder.h"

#include "cache.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* The rest of a block. Once it has run out, every further read gives nothing. */
struct bytes {
    const unsigned char *at, *end;
    bool ran_out;
};

static uint64_t take_number(struct bytes *bytes)
{
    uint64_t number = 0;
    for (unsigned shift = 0; bytes->at < bytes->end; shift += 7) {
        unsigned char byte = *bytes->at++;
        if (shift < 64)
            number |= (uint64_t)(byte & 0x7f) << shift;
        else
            shift = 64;
        if (byte < 0x80)
            return number;
    }
    bytes->ran_out = true;
    return 0;
}

static const char *take_text(struct bytes *bytes, uint64_t size)
{
    const unsigned char *text = bytes->at;
    bytes->ran_out |= size > (uint64_t)(bytes->end - text);
    bytes->at = bytes->ran_out ? bytes->end : text + size;
    return (const char *)text;
}

static oneflight_duration to_duration(uint64_t number)
{
    return number < LONGEST_TIME ? (oneflight_duration)number : LONGEST_TIME;
}

static bool are_valid_tags(const char *tags, size_t size)
{
    if (size && tags[size - 1])
        return false;
    for (const char *tag = tags; tag < tags + size; tag += strlen(tag) + 1)
        if (strlen(tag) > ONEFLIGHT_MAX_KEY_SIZE)
            return false;
    return true;
}

/* Reads what follows the kind, and advances *time. False if the record is incomplete or invalid. */
static bool take_record(struct bytes *bytes, uint64_t *time, struct decoded *record)
{
    uint64_t fields[OF_RECORDING_FIELDS] = {0};
    for (uint64_t mask = take_number(bytes); mask; mask &= mask - 1) {
        uint64_t number = take_number(bytes);
        if (__builtin_ctzll(mask) < OF_RECORDING_FIELDS) /* a later release may add others */
            fields[__builtin_ctzll(mask)] = number;
    }
    uint64_t key_size = take_number(bytes);
    const char *key = take_text(bytes, key_size);
    record->tags = take_text(bytes, fields[OF_FIELD_TAGS_SIZE]);
    record->tags_size = (size_t)fields[OF_FIELD_TAGS_SIZE];
    if (bytes->ran_out || key_size > ONEFLIGHT_MAX_KEY_SIZE ||
        !are_valid_tags(record->tags, record->tags_size))
        return false;
    *time += of_unzigzag(fields[OF_FIELD_TIME]);
    record->event = (struct of_event){
        .flags = (unsigned)fields[OF_FIELD_FLAGS],
        .status = (oneflight_status)(int8_t)of_unzigzag(fields[OF_FIELD_STATUS]),
        .detail = (unsigned)fields[OF_FIELD_DETAIL],
        .key = key,
        .key_size = (size_t)key_size,
        .size = fields[OF_FIELD_SIZE],
        .time = (int64_t)*time < 0 ? 0 : to_duration(*time),
        .duration = to_duration(fields[OF_FIELD_DURATION]),
        .loader_time = to_duration(fields[OF_FIELD_LOADER_TIME]),
        .place = (uint32_t)fields[OF_FIELD_PLACE],
        .cost = to_duration(fields[OF_FIELD_COST]),
        .ttl = fields[OF_FIELD_TTL] < LONGEST_TIME ? (oneflight_duration)fields[OF_FIELD_TTL]
                                                   : ONEFLIGHT_FOREVER};
    return true;
}

struct decoder {
    void (*take)(const struct decoded *record, void *context);
    void *context;
    uint64_t times[OF_RECORDING_STREAMS];
    unsigned char records[OF_RECORDING_BLOCK_SIZE];
};

/* Gives ENDING_CUT if more should follow. A block's last record may be incomplete, because the
 * limit of the file or a crash has cut it. */
static enum ending decode_records(struct decoder *decoder, uint32_t stream, size_t size)
{
    struct bytes bytes = {decoder->records, decoder->records + size, false};
    while (bytes.at < bytes.end) {
        unsigned kind = *bytes.at++;
        struct decoded record;
        if (kind == OF_RECORDING_PADDING)
            continue;
        if (!take_record(&bytes, &decoder->times[stream], &record))
            return bytes.ran_out ? ENDING_CUT : ENDING_DAMAGED;
        if (kind > OF_EVENT_END)
            continue;
        record.event.kind = (enum of_event_kind)kind;
        decoder->take(&record, decoder->context);
        if (kind == OF_EVENT_END)
            return record.event.flags & OF_EVENT_FULL ? ENDING_FULL : ENDING_STOPPED;
    }
    return ENDING_CUT;
}

static enum ending decode_blocks(struct decoder *decoder, FILE *file)
{
    enum ending ending = ENDING_CUT;
    struct of_recording_block block;
    while (ending == ENDING_CUT && fread(&block, sizeof block, 1, file) == 1) {
        uint32_t stream = be32toh(block.stream), size = be32toh(block.size);
        if (stream >= OF_RECORDING_STREAMS || !size || size > OF_RECORDING_BLOCK_SIZE)
            return ENDING_DAMAGED;
        /* A block that the end of the file has cut cannot be checked, and is taken as it is. */
        size_t present = fread(decoder->records, 1, size, file);
        if (present == size &&
            be64toh(block.checksum) != of_recording_checksum(stream, decoder->records, size))
            return ENDING_DAMAGED;
        ending = decode_records(decoder, stream, present);
    }
    return ending;
}

enum ending decode(FILE *file, void (*take)(const struct decoded *record, void *context),
                   void *context)
{
    struct of_recording_header header;
    if (fread(&header, sizeof header, 1, file) != 1 ||
        be64toh(header.signature) != OF_RECORDING_SIGNATURE)
        return ENDING_NO_RECORDING;
    if (be64toh(header.version) != OF_RECORDING_VERSION)
        return ENDING_LATER_VERSION;
    struct decoder *decoder = resize(NULL, 1, sizeof *decoder);
    decoder->take = take;
    decoder->context = context;
    memset(decoder->times, 0, sizeof decoder->times);
    enum ending ending = decode_blocks(decoder, file);
    free(decoder);
    return ending;
}
