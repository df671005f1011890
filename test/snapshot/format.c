/* The stored format: the sample of each version, and files that must be refused. */
#include "bytes.h"
#include "scratch.h"
#include "snapshot/reader.h"
#include "snapshot/writer.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(format, .init = enter_scratch, .fini = leave_scratch, .timeout = 120);

#define NEVER ONEFLIGHT_FOREVER
#define CENTURY (36500 * 24 * ONEFLIGHT_HOUR)
#define SAMPLE_SAVED_AT (1767225600 * ONEFLIGHT_SECOND) /* the start of 2026 */
#define BYTES(text) text, sizeof(text) - 1

static const char *const tags[] = {"tenant:7", "", "row:42"};

/* What version-1.snapshot holds, the highest rank first. Neither may ever change. */
static const struct of_snapshot_record sample_1[] = {
    {BYTES("user:42"), BYTES("Ada"), tags, 3, 1, CENTURY, CENTURY + 1, 30 * ONEFLIGHT_SECOND,
     200 * ONEFLIGHT_MILLISECOND, 7, .refresh_in = NEVER},
    {BYTES("forever"), BYTES("and ever"), NULL, 0, 0, NEVER, NEVER, NEVER, 127, 7,
     .refresh_in = NEVER},
    {BYTES("\0\xff"), BYTES("\xfe\0\x01"), tags, 1, 0, NEVER - 1, NEVER, 0, 0, 3,
     .refresh_in = NEVER},
    {BYTES("expired"), BYTES("long ago"), NULL, 0, 0, 1, NEVER, NEVER, 1, 3, .refresh_in = NEVER},
    {BYTES(""), BYTES(""), NULL, 0, 0, NEVER, NEVER, NEVER, NEVER, 0, .refresh_in = NEVER},
};
enum { COUNT_1 = sizeof sample_1 / sizeof *sample_1 };

/* The same for version-2.snapshot. */
static const struct of_snapshot_record sample_2[] = {
    {BYTES("user:42"), BYTES("Ada"), tags, 3, 1, CENTURY, CENTURY + 1, 30 * ONEFLIGHT_SECOND,
     200 * ONEFLIGHT_MILLISECOND, 7, .refresh_in = CENTURY / 2, .used_after = -ONEFLIGHT_MINUTE},
    {BYTES("stale"), BYTES("but served"), NULL, 0, 0, 0, NEVER, NEVER, 127, 7,
     .expired_for = ONEFLIGHT_HOUR, .refresh_in = ONEFLIGHT_SECOND, .backoff = 31},
    {BYTES("\0\xff"), BYTES("\xfe\0\x01"), tags, 1, 0, NEVER - 1, NEVER, 0, 0, 3,
     .refresh_in = NEVER, .used_after = 64},
    {BYTES(""), BYTES(""), NULL, 0, 0, NEVER, NEVER, NEVER, NEVER, 0, .refresh_in = NEVER},
    {BYTES("missing"), BYTES(""), tags, 1, 0, CENTURY, NEVER, NEVER, 0, 0, .refresh_in = NEVER,
     .is_missing_row = true},
};
enum { COUNT_2 = sizeof sample_2 / sizeof *sample_2 };

static void write_records(const char *path, const struct of_snapshot_record *records, size_t count)
{
    struct of_snapshot_writer writer;
    cr_assert_eq(of_snapshot_writer_open(&writer, path, &heap_allocator), 0);
    int error = of_snapshot_write_header(&writer, SAMPLE_SAVED_AT);
    for (size_t i = 0; i < count && !error; i++)
        error = of_snapshot_write(&writer, &records[i]);
    cr_assert_eq(of_snapshot_writer_close(&writer, error), 0);
}

static bool same_record(const struct of_snapshot_record *a, const struct of_snapshot_record *b)
{
    bool same = a->key_size == b->key_size && memcmp(a->key, b->key, a->key_size) == 0 &&
                a->size == b->size && memcmp(a->data, b->data, a->size) == 0 &&
                a->tag_count == b->tag_count && a->added_tag_count == b->added_tag_count &&
                a->expires_in == b->expires_in && a->expire_within == b->expire_within &&
                a->stale_limit == b->stale_limit && a->cost == b->cost && a->rank == b->rank &&
                a->expired_for == b->expired_for && a->refresh_in == b->refresh_in &&
                a->used_after == b->used_after && a->backoff == b->backoff &&
                a->is_missing_row == b->is_missing_row;
    for (size_t i = 0; same && i < a->tag_count; i++)
        same = strcmp(a->tags[i], b->tags[i]) == 0;
    return same;
}

struct expectation {
    const struct of_snapshot_record *records;
    size_t count, seen;
};

static int match_next(const struct of_snapshot_record *record, void *context)
{
    struct expectation *expected = context;
    if (expected->seen == expected->count ||
        !same_record(record, &expected->records[expected->seen]))
        return EDOM;
    expected->seen++;
    return 0;
}

/* Returns the outcome of the check. The reader has to be closed in any case. */
static int open_checked(struct of_snapshot_reader *reader, const char *path)
{
    struct of_input_file file;
    cr_assert_eq(of_input_file_open(&file, path), 0);
    of_snapshot_reader_begin(reader, file, &heap_allocator);
    return of_snapshot_check(reader, NULL, NULL);
}

static void expect_records(const char *path, const struct of_snapshot_record *records, size_t count)
{
    struct of_snapshot_reader reader;
    cr_assert_eq(open_checked(&reader, path), 0);
    cr_expect_eq(reader.header.saved_at, SAMPLE_SAVED_AT);
    struct expectation expected = {records, count, 0};
    cr_expect_eq(of_snapshot_read(&reader, match_next, &expected), 0, "record %zu", expected.seen);
    cr_expect_eq(expected.seen, count);
    of_snapshot_reader_close(&reader);
}

/* The outcome of checking these bytes. */
static int check(const char *bytes, size_t size)
{
    write_file("checked", bytes, size);
    struct of_snapshot_reader reader;
    int error = open_checked(&reader, "checked");
    of_snapshot_reader_close(&reader);
    return error;
}

/* Likewise, for a file with right checksums whose one block has these records. */
static int check_records(uint64_t version, const char *records, size_t size)
{
    struct content sample_file = read_file(SAMPLE_2);
    char *bytes = calloc(1, 3 * HEAD + size);
    memcpy(bytes, sample_file.bytes, HEAD);
    set_word(bytes + VERSION_AT, version);
    set_word(bytes + HEAD + SIZE_AT, size);
    memcpy(bytes + HEAD + HEAD, records, size);
    set_word(bytes + HEAD + HEAD + size + RANK_AT, END_RANK);
    reseal(bytes, 3 * HEAD + size);
    int error = check(bytes, 3 * HEAD + size);
    free(bytes);
    free(sample_file.bytes);
    return error;
}

Test(format, the_sample_of_version_1_is_read_whole)
{
    expect_records(SAMPLE_1, sample_1, COUNT_1);
}

Test(format, the_sample_of_version_2_is_read_whole)
{
    expect_records(SAMPLE_2, sample_2, COUNT_2);
}

Test(format, the_numbers_of_version_2_are_laid_out_as_documented)
{
    const struct of_snapshot_record record = {
        BYTES("k"),         BYTES("v"),      .expire_within = NEVER, .stale_limit = NEVER,
        .expired_for = 300, .refresh_in = 5, .used_after = -4,       .backoff = 9};
    const char expected[] = "\1\1\0\0"
                            "\1\0\0\1"
                            "\xac\2"
                            "\6\7\x09\0"
                            "kv";
    write_records("one", &record, 1);
    struct content file = read_file("one");
    cr_assert_eq(file.size, 3 * HEAD + sizeof expected - 1);
    cr_expect_eq(memcmp(file.bytes + HEAD + HEAD, expected, sizeof expected - 1), 0);
    free(file.bytes);
}

Test(format, this_machine_writes_the_very_bytes_of_the_sample)
{
    write_records("again", sample_2, COUNT_2);
    struct content kept = read_file(SAMPLE_2);
    cr_expect(file_equals("again", kept));
    reseal(kept.bytes, kept.size);
    cr_expect(file_equals("again", kept), "the checksums are not the documented ones");
    free(kept.bytes);
}

Test(format, a_snapshot_may_be_empty)
{
    write_records("empty", NULL, 0);
    expect_records("empty", NULL, 0);
}

Test(format, records_of_mixed_ranks_come_back_highest_first)
{
    enum { EACH = 700, COUNT = EACH * OF_SNAPSHOT_RANKS };
    static char data[EACH + 1000];
    static struct of_snapshot_record mixed[COUNT], sorted[COUNT];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i * 7);
    for (size_t i = 0; i < COUNT; i++) {
        unsigned rank = i * 3 % OF_SNAPSHOT_RANKS;
        size_t place = i / OF_SNAPSHOT_RANKS;
        mixed[i] = (struct of_snapshot_record){BYTES("key"), .data = data + place, .size = i % 1000,
                                               .cost = i, .rank = rank};
        sorted[(OF_SNAPSHOT_RANKS - 1 - rank) * EACH + place] = mixed[i];
    }
    write_records("mixed", mixed, COUNT);
    expect_records("mixed", sorted, COUNT);
}

Test(format, records_around_and_beyond_the_size_of_a_block)
{
    enum { BLOCK = OF_SNAPSHOT_BLOCK_SIZE };
    static char text[3 * BLOCK + 1];
    memset(text, 't', sizeof text - 1);
    const char *longest = text + sizeof text - 1 - ONEFLIGHT_MAX_KEY_SIZE;
    const char *const long_tags[] = {longest, longest, longest};
    const struct of_snapshot_record records[] = {
        {text, ONEFLIGHT_MAX_KEY_SIZE, text, 0, long_tags, 3, 3, .rank = 7},
        {BYTES("k"), text, sizeof text, tags, 3, .rank = 6},
        {BYTES("k"), text, BLOCK, .rank = 5},
        {BYTES("k"), text, BLOCK - 117, .rank = 4},
        {BYTES("k"), text, BLOCK - 118, .rank = 3},
        {BYTES("k"), text, BLOCK - 118, .rank = 3},
    };
    write_records("large", records, 6);
    expect_records("large", records, 6);
}

Test(format, a_file_cut_anywhere_or_with_more_behind_it_is_refused)
{
    struct content file = read_file(SAMPLE_2);
    file.bytes[file.size] = '\0';
    for (size_t size = 0; size <= file.size + 1; size++)
        cr_assert_eq(check(file.bytes, size), size == file.size ? 0 : OF_SNAPSHOT_DAMAGED,
                     "%zu bytes", size);
    free(file.bytes);
}

Test(format, any_flipped_bit_is_refused)
{
    struct content file = read_file(SAMPLE_2);
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        file.bytes[bit / 8] ^= 1 << bit % 8;
        if (check(file.bytes, file.size) != OF_SNAPSHOT_DAMAGED)
            cr_assert_fail("bit %zu", bit);
        file.bytes[bit / 8] ^= 1 << bit % 8;
    }
    free(file.bytes);
}

Test(format, whole_blocks_cannot_be_dropped_moved_or_taken_from_another_file)
{
    struct of_snapshot_record two[] = {sample_2[1], sample_2[1]};
    two[1].rank = 0;
    write_records("two", two, 2);
    struct content file = read_file("two"), edited = read_file("two");
    size_t block = (file.size - 2 * HEAD) / 2;

    memcpy(edited.bytes + HEAD, file.bytes + HEAD + block, block + HEAD);
    cr_expect_eq(check(edited.bytes, file.size - block), OF_SNAPSHOT_DAMAGED);

    memcpy(edited.bytes + HEAD + block, file.bytes + HEAD, block);
    cr_expect_eq(check(edited.bytes, file.size), OF_SNAPSHOT_DAMAGED);

    set_word(edited.bytes + SAVED_AT, 1);
    reseal(edited.bytes, edited.size);
    cr_expect_eq(check(edited.bytes, file.size), 0);
    memcpy(edited.bytes + HEAD, file.bytes + HEAD, block);
    cr_expect_eq(check(edited.bytes, file.size), OF_SNAPSHOT_DAMAGED);
    free(file.bytes);
    free(edited.bytes);
}

Test(format, heads_with_right_checksums_are_still_checked)
{
    struct content file = read_file(SAMPLE_2);
    const struct {
        size_t at;
        uint64_t word;
    } forgeries[] = {
        {0, 0},
        {VERSION_AT, 0},
        {VERSION_AT, 3},
        {VERSION_AT, (UINT64_C(1) << 32) + 2},
        {HEAD + RANK_AT, OF_SNAPSHOT_RANKS},
        {HEAD + RANK_AT, UINT64_C(1) << 32},
        {HEAD + RANK_AT, END_RANK},
        {HEAD + SIZE_AT, 0},
        {HEAD + SIZE_AT, file.size},
        {HEAD + SIZE_AT, UINT64_C(1) << 30},
        {HEAD + SIZE_AT, (UINT64_C(1) << 32) + word_at(file.bytes + HEAD + SIZE_AT)},
        {HEAD + SIZE_AT, (uint64_t)-HEAD},
        {file.size - HEAD + RANK_AT, 0},
    };
    for (size_t i = 0; i < sizeof forgeries / sizeof *forgeries; i++) {
        struct content forged = read_file(SAMPLE_2);
        set_word(forged.bytes + forgeries[i].at, forgeries[i].word);
        reseal(forged.bytes, forged.size);
        cr_expect_eq(check(forged.bytes, forged.size), OF_SNAPSHOT_DAMAGED, "forgery %zu", i);
        free(forged.bytes);
    }
    cr_expect_lt(take_peak_bytes(), file.size, "a length was trusted");
    free(file.bytes);
}

Test(format, records_with_right_checksums_are_still_checked)
{
#define TIMES "\0\0\0\0"
#define TWO_TO_THE_32 "\x80\x80\x80\x80\x10"
#define LARGEST "\xff\xff\xff\xff\xff\xff\xff\xff\x7f"
    cr_expect_eq(check_records(1, BYTES("\1\1\1\1" TIMES "kt\0v")), 0);
    const struct {
        const char *bytes;
        size_t size;
    } forgeries[] = {
        {BYTES("\1\1\1\1" TIMES "kt\0")},      /* the data is missing */
        {BYTES("\1\1\1\1" TIMES "kt\0vx")},    /* a piece of another record */
        {BYTES("\1\0\1\0" TIMES "kt")},        /* a tag without its NUL */
        {BYTES("\1\1\1\2" TIMES "kt\0v")},     /* more added tags than tags */
        {BYTES("\2\0\0\0" TIMES "k")},         /* the key is cut short */
        {BYTES(TWO_TO_THE_32 "\0\0\0" TIMES)}, /* sizes that are 0 in 32 bits */
        {BYTES("\0" TWO_TO_THE_32 "\0\0" TIMES)},
        {BYTES("\0\0" TWO_TO_THE_32 "\0" TIMES)},
        {BYTES("\0" LARGEST "\0\0" TIMES)},
        {BYTES("\0\0" LARGEST "\0" TIMES "t\0")},
        {BYTES("\0\0\0\0\xff" LARGEST "\0\0\0")}, /* a number of ten bytes */
        {BYTES("\0\0\0\0\0\0\0\x80")},            /* a number that does not end */
    };
    for (size_t i = 0; i < sizeof forgeries / sizeof *forgeries; i++)
        cr_expect_eq(check_records(1, forgeries[i].bytes, forgeries[i].size), OF_SNAPSHOT_DAMAGED,
                     "forgery %zu", i);
    cr_expect_lt(take_peak_bytes(), 100, "a length was trusted");

    enum { TOO_LONG = ONEFLIGHT_MAX_KEY_SIZE + 1 };
    static char long_key[10 + TOO_LONG] = "\x80\x80\4", long_tag[8 + TOO_LONG + 1] = "\0\0\1";
    memset(long_tag + 8, 't', TOO_LONG);
    cr_expect_eq(check_records(1, long_key, sizeof long_key), OF_SNAPSHOT_DAMAGED);
    cr_expect_eq(check_records(1, long_tag, sizeof long_tag), OF_SNAPSHOT_DAMAGED);
}

Test(format, the_numbers_that_version_2_adds_are_checked_too)
{
#define EXPIRED "\1\0\0\0"
    cr_expect_eq(check_records(2, BYTES("\1\1\0\0" EXPIRED "\5\0\0\x3f\0"
                                        "kv")),
                 0);
    cr_expect_eq(check_records(2, BYTES("\1\0\0\0" TIMES "\0\0\0\0\1"
                                        "k")),
                 0);
    const struct {
        const char *bytes;
        size_t size;
    } forgeries[] = {
        {BYTES("\1\1\0\0" TIMES "kv")},               /* a record of version 1 */
        {BYTES("\1\1\0\0" TIMES "\5\0\0\0\0kv")},     /* both expired and not */
        {BYTES("\1\1\0\0" EXPIRED "\0\0\0\x40\0kv")}, /* a pause of 2^63 */
        {BYTES("\1\1\0\0" TIMES "\0\0\0\0\1kv")},     /* a missing row with data */
        {BYTES("\1\0\0\0" TIMES "\0\0\0\0\2k")},      /* an unknown kind */
    };
    for (size_t i = 0; i < sizeof forgeries / sizeof *forgeries; i++)
        cr_expect_eq(check_records(2, forgeries[i].bytes, forgeries[i].size), OF_SNAPSHOT_DAMAGED,
                     "forgery %zu", i);
}

Test(format, a_file_that_changes_after_its_check_is_an_error_of_input)
{
    struct content file = read_file(SAMPLE_2);
    write_file("changing", file.bytes, file.size);
    struct of_snapshot_reader reader;
    cr_assert_eq(open_checked(&reader, "changing"), 0);
    struct expectation expected = {sample_2, COUNT_2, 0};
    cr_assert_eq(truncate("changing", HEAD), 0);
    cr_expect_eq(of_snapshot_read(&reader, match_next, &expected), EIO);
    cr_assert_eq(truncate("changing", (off_t)file.size), 0);
    cr_expect_eq(of_snapshot_read(&reader, match_next, &expected), EIO);
    cr_expect_eq(expected.seen, 0);
    of_snapshot_reader_close(&reader);
    free(file.bytes);
}
