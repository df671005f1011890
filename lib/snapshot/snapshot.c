/* oneflight_save and oneflight_restore: between the cache's values and times, and a file's. */
#include "cache/transfer.h"
#include "snapshot/reader.h"
#include "snapshot/writer.h"
#include "sys/clock.h"

#include <errno.h>
#include <time.h>

/* The only clock that two processes, or two boots, have in common. */
static int64_t wall_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * ONEFLIGHT_SECOND + now.tv_nsec;
}

/* The last act of a call, so that errno reaches the program. */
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

static bool save_value(const struct of_exported *value, void *context)
{
    struct save *save = context;
    if (value->is_object)
        return true;
    const struct of_snapshot_record record = {
        .key = value->key,
        .key_size = value->key_size,
        .data = value->data,
        .size = value->size,
        .tags = value->tags,
        .tag_count = value->tag_count,
        .added_tag_count = value->added_tag_count,
        .expires_in = of_time_until(value->expires_at, save->began),
        .expire_within = of_time_until(value->expire_by, save->began),
        .stale_limit = of_later(value->stale_limit, 0),
        .cost = value->cost,
        .rank = value->rank,
    };
    save->error = of_snapshot_write(&save->writer, &record);
    save->count++;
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
        *status = of_export(cache, save_value, &save);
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

/* What remains of a duration that ran from the save. */
static oneflight_duration rest_of(const struct restore *restore, oneflight_duration duration)
{
    return of_time_until(duration, restore->age);
}

static int restore_value(const struct of_snapshot_record *record, void *context)
{
    struct restore *restore = context;
    oneflight_duration limit = rest_of(restore, record->expire_within);
    oneflight_duration left =
        of_earlier(rest_of(restore, record->expires_in), of_earlier(limit, restore->max_ttl));
    if (left == 0)
        return 0;
    const struct of_exported value = {
        .key = record->key,
        .key_size = record->key_size,
        .data = record->data,
        .size = record->size,
        .tags = record->tags,
        .tag_count = record->tag_count,
        .added_tag_count = record->added_tag_count,
        .expires_at = of_time_add(restore->began, left),
        .expire_by = of_time_add(restore->began, limit),
        .stale_limit = record->stale_limit,
        .cost = record->cost,
        .rank = record->rank,
    };
    oneflight_status status = of_import(restore->cache, &restore->import, &value);
    restore->count += status == ONEFLIGHT_OK;
    if (status == ONEFLIGHT_OK || status == ONEFLIGHT_NOT_FOUND || status == ONEFLIGHT_EBUSY)
        return 0;
    restore->status = status;
    return ECANCELED;
}

/* Returns the file's error, and leaves the cache's in restore->status. */
static int restore_all(struct restore *restore, const char *path)
{
    struct of_snapshot_reader reader;
    int error = of_snapshot_reader_open(&reader, path, &restore->cache->store.allocator);
    if (error == ENOENT)
        restore->status = ONEFLIGHT_NOT_FOUND;
    if (error)
        return error;
    restore->began = oneflight_now(restore->cache);
    restore->age = of_time_until(wall_clock_now(), reader.header.saved_at);
    error = of_snapshot_read(&reader, restore_value, restore);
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
    /* Ahead of the check of the file, so that a write during that wins too. */
    restore.status = of_import_begin(cache, &restore.import);
    if (restore.status != ONEFLIGHT_OK)
        return restore.status;
    int cancellation = of_cancellation_disable();
    int error = restore_all(&restore, path);
    of_import_end(cache, &restore.import);
    of_cancellation_restore(cancellation);
    if (count)
        *count = restore.count;
    return restore.status != ONEFLIGHT_OK ? restore.status : status_of(error);
}
