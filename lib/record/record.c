/* The public calls of observe.h. They see to it that a cache has one recorder at a time. */
#include "record/recorder.h"

oneflight_status oneflight_observe(oneflight_cache *cache, oneflight_observer *observer,
                                   void *context)
{
    if (!cache)
        return ONEFLIGHT_EINVAL;
    if (!observer)
        return of_observer_stop(&cache->store);
    if (of_store_closed(&cache->store))
        return ONEFLIGHT_ECLOSED;
    return of_observer_start(&cache->store, observer, context);
}

/* Claims the right to start a recording. *ended gets the previous recorder, if that is left. */
static bool claim_recording(struct of_observers *observers, struct of_recorder **ended)
{
    of_lock_process();
    bool is_free = !observers->recorder_starting && !observers->recorder_stopping &&
                   (!observers->recorder || of_recorder_has_ended(observers->recorder));
    if (is_free) {
        *ended = observers->recorder;
        observers->recorder = NULL;
        observers->recorder_starting = true;
    }
    of_unlock_process();
    return is_free;
}

oneflight_status oneflight_record(oneflight_cache *cache, const char *path, size_t max_size)
{
    if (!cache || !path || max_size < OF_SMALLEST_RECORDING)
        return ONEFLIGHT_EINVAL;
    if (of_store_closed(&cache->store))
        return ONEFLIGHT_ECLOSED;
    struct of_observers *observers = of_observers_ensure(&cache->store);
    struct of_recorder *ended, *recorder = NULL;
    if (!observers)
        return ONEFLIGHT_ENOMEM;
    if (!claim_recording(observers, &ended))
        return ONEFLIGHT_EBUSY;

    int cancellation = of_cancellation_disable();
    if (ended)
        of_recorder_finish(ended);
    oneflight_status status = of_recorder_start(cache, observers, path, max_size, &recorder);
    of_lock_process();
    observers->recorder = recorder;
    observers->recorder_starting = false;
    of_unlock_process();
    of_cancellation_restore(cancellation);
    return status;
}

oneflight_status oneflight_record_stop(oneflight_cache *cache)
{
    if (!cache)
        return ONEFLIGHT_EINVAL;
    struct of_observers *observers = of_observers(&cache->store);
    if (!observers)
        return ONEFLIGHT_OK;
    of_lock_process();
    while (observers->recorder_stopping) /* this call, too, promises a complete file */
        of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
    struct of_recorder *recorder = observers->recorder;
    observers->recorder = NULL;
    observers->recorder_stopping = recorder != NULL;
    of_unlock_process();
    if (!recorder)
        return ONEFLIGHT_OK;

    int cancellation = of_cancellation_disable();
    oneflight_status status = of_recorder_finish(recorder);
    of_lock_process();
    observers->recorder_stopping = false;
    of_cond_broadcast(&of_process_changed);
    of_unlock_process();
    of_cancellation_restore(cancellation);
    return status;
}
