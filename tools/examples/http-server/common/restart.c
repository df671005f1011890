/* Restores the cache from a snapshot at the start, and saves it at the end. */
#include "restart.h"

#include "cause.h"

#include <err.h>
#include <unistd.h>

bool restart_restore(oneflight_cache *cache, const struct settings *settings)
{
    const char *path = settings->snapshot;
    if (!path)
        return false;
    size_t count;
    oneflight_status status =
        oneflight_restore(cache, path, settings->ttl_ms * ONEFLIGHT_MILLISECOND, &count);
    if (status == ONEFLIGHT_NOT_FOUND)
        return true;
    /* The file is removed, because after a crash it would bring back rows that this server has
     * overwritten since. */
    if (status == ONEFLIGHT_OK && unlink(path) != 0)
        status = ONEFLIGHT_EIO;
    if (status != ONEFLIGHT_OK) {
        warnx("--snapshot %s: %s; starting cold, and leaving the file alone", path,
              cause_of(status));
        oneflight_clear(cache);
        return false;
    }
    warnx("rows restored from %s: %zu", path, count);
    return true;
}

bool restart_save(oneflight_cache *cache, const struct settings *settings)
{
    size_t count;
    oneflight_status status = oneflight_save(cache, settings->snapshot, &count);
    if (status == ONEFLIGHT_OK)
        warnx("rows saved to %s: %zu", settings->snapshot, count);
    else
        warnx("cannot save to %s: %s", settings->snapshot, cause_of(status));
    return status == ONEFLIGHT_OK;
}
