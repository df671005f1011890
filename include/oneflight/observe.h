/*
 * Seeing inside a running cache: an observer that is told of each event, and a recording of those
 * events for oneflight-replay. <oneflight/oneflight.h> includes this header, and its rules hold
 * here too. docs/watching.md has examples.
 */
#ifndef ONEFLIGHT_OBSERVE_H
#define ONEFLIGHT_OBSERVE_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum oneflight_event_kind {
    /* A get has its outcome. Async gets, each get of a batch and oneflight_get_if_present count;
     * peeks and calls with a bad argument do not. */
    ONEFLIGHT_EVENT_GET,
    /* A load has ended, because its loader finished or its time ran out. Refreshes count too,
     * and so do loads that never started, which have the status EBUSY or EUNAVAILABLE. */
    ONEFLIGHT_EVENT_LOAD,
    /* A set has met its condition, if it had one. Or a value has come in by a restore or by
     * oneflight_load_also_set. */
    ONEFLIGHT_EVENT_SET,
    /* A value has left the cache. These are the removals that a listener is told of. */
    ONEFLIGHT_EVENT_REMOVAL
} oneflight_event_kind;

/* An event is valid during the observer's call, and the fields that its kind does not use are zero.
 * Later releases may append fields and kinds, so pass over the kinds that you do not know. */
typedef struct oneflight_event {
    oneflight_event_kind kind;
    oneflight_status status; /* of a get, a load or a set */
    oneflight_source source; /* of a get */
    oneflight_removal why;   /* of a removal */
    const char *key;         /* with a NUL behind it */
    size_t key_size;
    size_t size;  /* of the value, as in a result */
    int64_t time; /* on the cache's clock; for a get or a load, this is its end */
    /* How long a get waited, or how long a load's loader ran. The gets of a batch that are not hits
     * all wait until the batch returns. */
    oneflight_duration duration;
} oneflight_event;

/*
 * An observer runs with no lock held, and on several threads at once. A get is reported on the
 * thread that receives its outcome, just before the call returns or the callback runs. Like a
 * listener, an observer must not throw, yield or exit its thread. It may use the cache, and is not
 * told of what it does there.
 */
typedef void oneflight_observer(const oneflight_event *event, void *context);

/*
 * Starts calling `observer`, or gives EBUSY if the cache has one already. Gets that had begun
 * before this call are not reported. A forked child keeps the observer.
 *
 * A NULL observer stops the reports, also on a closed cache. That waits until no call of the old
 * observer is running, so from inside the observer it gives EINVAL.
 *
 * While a cache has neither an observer nor a recording, they cost its gets nothing.
 */
ONEFLIGHT_API oneflight_status oneflight_observe(oneflight_cache *cache,
                                                 oneflight_observer *observer, void *context);

/*
 * Records the cache's settings, the keys that it holds, and from then on its events and
 * invalidations. The file has keys and tags, but no values. It gets mode 0600. If it exists
 * already or cannot be created, the call gives EIO and sets errno. The call returns once the
 * present keys are written, which takes time in a large cache.
 *
 * The recording ends when the file has reached `max_size` bytes (at least 1024), or by
 * oneflight_record_stop or oneflight_free. Until then a second one gives EBUSY. It works beside an
 * observer, and a forked child takes no part in it.
 *
 * It takes 17 MiB and a thread named oneflight-rec, even with manual_maintenance. No get waits for
 * the disk: events that find the buffers full are dropped, and the file says how many.
 */
ONEFLIGHT_API oneflight_status oneflight_record(oneflight_cache *cache, const char *path,
                                                size_t max_size);

/* Ends the recording, waits until its file is complete, and frees its memory. Gives EIO if a write
 * has failed; what was written before that can still be read. Without a recording it gives OK. */
ONEFLIGHT_API oneflight_status oneflight_record_stop(oneflight_cache *cache);

#ifdef __cplusplus
}
#endif

#endif
