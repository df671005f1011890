/* oneflight_save and oneflight_restore, which translate between a cache's entries and a file's
 * records. An entry has times on the cache's clock, and a record has durations from the save. */
#include "cache/transfer.h"
#include "snapshot/reader.h"
#include "snapshot/writer.h"
#include "sys/clock.h"

#include <errno.h>
#include <time.h>

/* The wall clock is the only one that two processes, or two boots, have in common. */
static int64_t wall_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * ONEFLIGHT_SECOND + now.tv_nsec;
}

/* This has to be the last act of a call, so that errno reaches the program. */
static oneflight_status status_of(int error)
{
    if (error == 0)
        return ONEFLIGHT_OK;
    if (error == OF_SNAPSHOT_DAMAGED)
        return ONEFLIGHT_EFORMAT;
    errno = error;
    return error == ENOMEM ? ONEFLIGHT_ENOMEM : ONEFLIGHT_EIO;
}

/* ---- Saving ---- */

struct save {
    struct of_snapshot_writer writer;
    int64_t began; /* the header's saved_at, on the cache's clock */
    size_t count;
    int error;
};

/* The result is negative for a time before the save began. */
static oneflight_duration offset_of(const struct save *save, int64_t time)
{
    return of_time_until(time, save->began) - of_time_until(save->began, time);
}

static bool save_entry(const struct of_exported *value, void *context)
{
    struct save *save = context;
    const struct of_life_so_far *times = &value->times;
    const struct of_snapshot_record record = {
        .key = value->key,
        .key_size = value->key_size,
        .data = value->data,
        .size = value->size,
        .tags = value->tags,
        .tag_count = value->tag_count,
        .added_tag_count = value->added_tag_count,
        .expires_in = of_time_until(times->expires_at, save->began),
        .expire_within = of_time_until(value->expire_by, save->began),
        .stale_limit = of_later(value->stale_limit, 0),
        .cost = value->cost,
        .rank = value->rank,
        .expired_for = of_time_until(save->began, times->expires_at),
        .refresh_in = of_time_until(times->refresh_at, save->began),
        .used_after = times->used_at == ONEFLIGHT_FOREVER ? 0 : offset_of(save, times->used_at),
        .backoff = times->backoff,
        .is_missing_row = value->is_missing_row,
    };
    save->error = of_snapshot_write(&save->writer, &record);
    save->count += !value->is_missing_row;
    return !save->error;
}

/* Returns the file's error, and leaves the cache's in *status. */
static int save_all(oneflight_cache *cache, const char *path, oneflight_status *status,
                    size_t *count)
{
    struct save save = {0};
    int error = of_snapshot_writer_open(&save.writer, path, &cache->store.allocator);
    if (error)
        return error;
    /* In this order, a delay between the two can only shorten the values' lives. */
    int64_t saved_at = wall_clock_now();
    save.began = oneflight_now(cache);
    save.error = of_snapshot_write_header(&save.writer, saved_at);
    if (!save.error)
        *status = of_export(cache, OF_SAVED_ENTRIES, save_entry, &save);
    *count = save.count;
    return of_snapshot_writer_close(&save.writer, *status == ONEFLIGHT_OK ? save.error : ECANCELED);
}

oneflight_status oneflight_save(oneflight_cache *cache, const char *path, size_t *count)
{
    if (count)
        *count = 0;
    if (!cache || !path || !*path)
        return ONEFLIGHT_EINVAL;
    oneflight_status status = ONEFLIGHT_OK;
    size_t saved = 0;
    int cancellation = of_cancellation_disable();
    int error = save_all(cache, path, &status, &saved);
    of_cancellation_restore(cancellation);
    if (count && !error)
        *count = saved;
    return status != ONEFLIGHT_OK ? status : status_of(error);
}

/* ---- Restoring ---- */

struct restore {
    oneflight_cache *cache;
    struct of_import import;
    oneflight_duration max_ttl;
    oneflight_duration age; /* of the snapshot, at `began` on the cache's clock */
    int64_t began;
    size_t count;
    oneflight_status status;
};

/* Puts a time, which is given as its distance from the save, on the cache's clock. */
static int64_t time_of(const struct restore *restore, oneflight_duration offset)
{
    if (offset == ONEFLIGHT_FOREVER)
        return ONEFLIGHT_FOREVER;
    return of_time_add(restore->began, of_time_add(offset, -restore->age));
}

static int restore_record(const struct of_snapshot_record *record, void *context)
{
    struct restore *restore = context;
    const struct of_exported value = {
        .key = record->key,
        .key_size = record->key_size,
        .data = record->data,
        .size = record->size,
        .tags = record->tags,
        .tag_count = record->tag_count,
        .added_tag_count = record->added_tag_count,
        .is_missing_row = record->is_missing_row,
        .times = {.expires_at = time_of(restore, record->expires_in - record->expired_for),
                  .used_at = time_of(restore, record->used_after),
                  .refresh_at = time_of(restore, record->refresh_in),
                  .backoff = record->backoff},
        .expire_by = time_of(restore, record->expire_within),
        .stale_limit = record->stale_limit,
        .cost = record->cost,
        .rank = record->rank,
    };
    oneflight_status status = of_import(restore->cache, &restore->import, &value, restore->max_ttl);
    restore->count += status == ONEFLIGHT_OK && !record->is_missing_row;
    if (status == ONEFLIGHT_OK || status == ONEFLIGHT_NOT_FOUND || status == ONEFLIGHT_EBUSY)
        return 0;
    restore->status = status;
    return ECANCELED;
}

struct key_reading {
    of_key_visitor *visit;
    void *context;
};

static int show_key(const struct of_snapshot_record *record, void *context)
{
    const struct key_reading *reading = context;
    reading->visit(record->key, record->key_size, reading->context);
    return 0;
}

static bool read_keys(int descriptor, const oneflight_allocator *allocator, of_key_visitor *visit,
                      void *context)
{
    struct of_input_file file;
    if (of_input_file_adopt(&file, descriptor))
        return false;
    struct of_snapshot_reader reader;
    of_snapshot_reader_begin(&reader, file, allocator);
    int error = of_snapshot_check(&reader, show_key, &(struct key_reading){visit, context});
    of_snapshot_reader_close(&reader);
    return !error;
}

/* Ends the import. Returns the file's error, and leaves the cache's in restore->status. */
static int restore_all(struct restore *restore, const char *path)
{
    oneflight_cache *cache = restore->cache;
    struct of_input_file file;
    int error = of_input_file_open(&file, path);
    if (error == ENOENT)
        restore->status = ONEFLIGHT_NOT_FOUND;
    if (error) {
        of_import_end(cache, &restore->import);
        return error;
    }
    of_import_name_file(cache, &restore->import, file.descriptor, read_keys);
    struct of_snapshot_reader reader;
    of_snapshot_reader_begin(&reader, file, &cache->store.allocator);
    error = of_snapshot_check(&reader, NULL, NULL);
    if (!error) {
        /* In this order, a delay between the two can only shorten the values' lives. */
        restore->began = oneflight_now(cache);
        restore->age = of_time_until(wall_clock_now(), reader.header.saved_at);
        error = of_snapshot_read(&reader, restore_record, restore);
    }
    of_import_end(cache, &restore->import);
    of_snapshot_reader_close(&reader);
    return error;
}

oneflight_status oneflight_restore(oneflight_cache *cache, const char *path,
                                   oneflight_duration max_ttl, size_t *count)
{
    if (count)
        *count = 0;
    if (!cache || !path || !*path || max_ttl <= 0)
        return ONEFLIGHT_EINVAL;
    struct restore restore = {.cache = cache, .max_ttl = max_ttl};
    /* The import begins before the file is checked, so that a write during the check wins too. */
    restore.status = of_import_begin(cache, &restore.import);
    if (restore.status != ONEFLIGHT_OK)
        return restore.status;
    int cancellation = of_cancellation_disable();
    int error = restore_all(&restore, path);
    of_cancellation_restore(cancellation);
    if (count)
        *count = restore.count;
    return restore.status != ONEFLIGHT_OK ? restore.status : status_of(error);
}
