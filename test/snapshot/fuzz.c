/* This is libFuzzer's target. It restores each input as it is, and again with its checksums put
 * right. A sample of each version seeds it. */
#include "bytes.h"
#include "snapshot/reader.h"

#include <err.h>
#include <oneflight/oneflight.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds, const char *what)
{
    if (!holds) {
        warnx("%s", what);
        abort();
    }
}

static const char *as_file(const char *bytes, size_t size)
{
    static int file;
    static char path[32];
    if (!*path) {
        file = memfd_create("snapshot", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    require(pwrite(file, bytes, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0,
            "cannot write the input");
    return path;
}

static int64_t stopped_clock(void *context)
{
    (void)context;
    return ONEFLIGHT_HOUR;
}

static bool check_entry(const oneflight_entry_info *entry, void *max_ttl)
{
    oneflight_duration most = *(oneflight_duration *)max_ttl;
    require(most == ONEFLIGHT_FOREVER || entry->expires_at <= ONEFLIGHT_HOUR + most,
            "a value outlives max_ttl");
    return true;
}

static void restore(const char *path, size_t size, bool valid, size_t missing_rows)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.clock = stopped_clock;
    options.manual_maintenance = true;
    /* The size picks the options, so that the inputs stay plain snapshots. */
    options.eviction = size % 3;
    options.max_entries = size & 1 ? 3 : 0;
    options.refresh_ahead = options.ttl_jitter = size & 2 ? 0.5 : 0;
    options.stale_if_error = options.idle_ttl = size & 4 ? ONEFLIGHT_MINUTE : 0;
    options.not_found_ttl = size & 16 ? ONEFLIGHT_MINUTE : 0;
    options.stale_while_revalidate = size & 32 ? ONEFLIGHT_FOREVER : 0;
    oneflight_duration max_ttl = size & 8 ? ONEFLIGHT_MINUTE : ONEFLIGHT_FOREVER;
    oneflight_cache *cache;
    require(oneflight_new(&options, &cache) == ONEFLIGHT_OK, "cannot make a cache");

    size_t count;
    oneflight_status status = oneflight_restore(cache, path, max_ttl, &count);
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    require(status == (valid ? ONEFLIGHT_OK : ONEFLIGHT_EFORMAT), oneflight_strerror(status));
    require(status == ONEFLIGHT_OK || count == 0, "values were stored from a bad file");
    require(stats.entries >= count && stats.entries <= count + missing_rows, "the count is wrong");
    require(stats.evictions == 0, "a restore has evicted");
    oneflight_for_each(cache, check_entry, &max_ttl);
    oneflight_free(cache);
}

static int count_missing_row(const struct of_snapshot_record *record, void *count)
{
    *(size_t *)count += record->is_missing_row;
    return 0;
}

static void try_file(const char *bytes, size_t size)
{
    static const oneflight_allocator from_malloc;
    const char *path = as_file(bytes, size);
    struct of_input_file file;
    require(of_input_file_open(&file, path) == 0, "cannot open the input");
    struct of_snapshot_reader reader;
    of_snapshot_reader_begin(&reader, file, &from_malloc);
    size_t missing_rows = 0;
    int error = of_snapshot_check(&reader, count_missing_row, &missing_rows);
    of_snapshot_reader_close(&reader);
    require(error == 0 || error == OF_SNAPSHOT_DAMAGED, "a bad file was taken for another error");
    /* A cache costs far more than the check, so only some of the bad files get one. */
    if (!error || size % 17 == 0)
        restore(path, size, !error, error ? 0 : missing_rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_file((const char *)data, size);
    char *sealed = malloc(size + 1);
    memcpy(sealed, data, size);
    reseal(sealed, size);
    try_file(sealed, size);
    free(sealed);
    return 0;
}
