/* SIGUSR1 starts a recording of the cache for oneflight-replay, and the next SIGUSR1 stops it. */
#ifndef RECORDING_H
#define RECORDING_H

#include "settings.h"

/* It starts out zero. */
struct recording {
    bool running;
    unsigned count; /* of the recordings so far, which keeps their names apart */
};

/* Starts or stops a recording, and prints what it did or why it failed. The library's calls are not
 * async-signal-safe, so call this from an ordinary thread and not from a signal handler. A
 * recording that is still running at the exit is completed by oneflight_free. */
void recording_toggle(struct recording *recording, oneflight_cache *cache,
                      const struct settings *settings);

#endif
