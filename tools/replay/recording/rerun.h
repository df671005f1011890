/*
 * Runs a recording through a cache of the library, on the recording's clock. The cache starts with
 * as much as fits of what the live one held. Each load takes as long as the key's did at that time,
 * so gets join loads and writes beat them as they would have.
 */
#ifndef REPLAY_RECORDING_RERUN_H
#define REPLAY_RECORDING_RERUN_H

#include "recording.h"

struct trial {
    size_t max_entries, max_bytes;
    bool follows_resizes; /* the limits change when the live cache's did */
    uint64_t eviction;
    /* Every value that may be cached gets this TTL, which may be FOREVER. If that is 0, each gets
     * its recorded TTL times the factor. */
    oneflight_duration ttl;
    double ttl_factor;
};

/* The settings of the live cache. */
struct trial recorded_trial(const struct recording *recording);

struct figures rerun(const struct recording *recording, const struct trial *trial);

#endif
