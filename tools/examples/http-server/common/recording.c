/* Names the recordings, and starts and stops them. */
#include "recording.h"

#include "cause.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_RECORDING_SIZE = 256 << 20 };

static bool start(oneflight_cache *cache, const char *folder, unsigned number)
{
    /* The library never overwrites a file. In a container each run of the server has the same
     * process id, so the name has the time too. */
    char *path;
    if (asprintf(&path, "%s/rows-%lld-%d-%u.recording", folder, (long long)time(NULL),
                 (int)getpid(), number) < 0) {
        warnx("cannot record: out of memory");
        return false;
    }
    oneflight_status status = oneflight_record(cache, path, MAX_RECORDING_SIZE);
    if (status == ONEFLIGHT_OK)
        warnx("recording to %s", path);
    else
        warnx("cannot record to %s: %s", path, cause_of(status));
    free(path);
    return status == ONEFLIGHT_OK;
}

static void stop(oneflight_cache *cache)
{
    oneflight_status status = oneflight_record_stop(cache);
    if (status == ONEFLIGHT_OK)
        warnx("the recording is complete");
    else
        warnx("the recording was cut short: %s", cause_of(status));
}

void recording_toggle(struct recording *recording, oneflight_cache *cache,
                      const struct settings *settings)
{
    if (recording->running) {
        stop(cache);
        recording->running = false;
    } else {
        const char *folder = settings->recordings ? settings->recordings : ".";
        recording->running = start(cache, folder, ++recording->count);
    }
}
