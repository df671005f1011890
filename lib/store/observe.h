/*
 * The one hook through which a cache reports its events. It has two subscribers: the program's
 * observer, and the recorder (lib/record), which it knows only as a sink.
 *
 * A reporting thread announces itself in one of a few channels, each a cache line, and then looks
 * for the subscriber. Whoever removes a subscriber clears its pointer first, and then waits until
 * every channel is empty. Both sides use seq_cst, so either the thread finds no subscriber or it is
 * waited for. A thread that meets another in its channel moves on to the next, so busy threads soon
 * have a channel each.
 */
#ifndef OF_STORE_OBSERVE_H
#define OF_STORE_OBSERVE_H

#include "store/event.h"
#include "store/shard.h"

enum { OF_CHANNELS = 16 };

/* Its functions neither block nor call the program, apart from its clock. No two calls with the
 * same channel run at once. */
struct of_sink {
    void (*append)(struct of_sink *sink, unsigned channel, const struct of_event *event);
    /* A get that found a fresh value just now. The sink reads the time itself, if it has to. */
    void (*append_hit)(struct of_sink *sink, unsigned channel, const void *key, size_t key_size,
                       unsigned flags);
};

struct of_channel {
    _Alignas(OF_CACHE_LINE) _Atomic unsigned observer_calls;
    _Atomic bool appending;
};

/* A cache gets this when it is first observed or recorded, and keeps it until it is freed. */
struct of_observers {
    /* These two change under the process lock. */
    _Atomic(oneflight_observer *) observer;
    _Atomic(struct of_sink *) sink;
    void *context; /* changes only while there is no observer and none of its calls is running */
    unsigned stoppers OF_GUARDED_BY(of_process_lock); /* threads that wait for those calls */
    _Atomic uint64_t crowded_out; /* events that missed the sink because no channel was free */

    /* These belong to record/record.c. A recorder outlasts its time as the sink. */
    struct of_recorder *recorder OF_GUARDED_BY(of_process_lock);
    bool recorder_starting OF_GUARDED_BY(of_process_lock);
    bool recorder_stopping OF_GUARDED_BY(of_process_lock);

    struct of_store *store;
    struct of_fork_watch fork_watch;
    void *block; /* what the allocator returned */
    struct of_channel channels[OF_CHANNELS];
};

/* Whether there is a subscriber. Callers test this before they build an event. */
OF_INLINE bool of_observed(struct of_store *store)
{
    return of_unlikely(atomic_load_explicit(&store->state, memory_order_relaxed) & OF_OBSERVED);
}

/* Returns NULL if the cache has never had a subscriber. */
static inline struct of_observers *of_observers(struct of_store *store)
{
    return atomic_load_explicit(&store->observers, memory_order_acquire); /* from _ensure */
}

/* Makes the cache's observers if it has none yet, and returns them, or NULL without memory. */
struct of_observers *of_observers_ensure(struct of_store *store);
/* The sink must have been removed, and no call of the observer may be running. */
void of_observers_free(struct of_store *store);

/* These do what oneflight_observe promises. */
oneflight_status of_observer_start(struct of_store *store, oneflight_observer *observer,
                                   void *context);
oneflight_status of_observer_stop(struct of_store *store);

/* Sends the events to `sink`. If that is NULL, it returns once no thread is in the old sink. */
void of_sink_set(struct of_observers *observers, struct of_sink *sink);

/* Whether this thread is inside a call of the cache's observer. */
bool of_in_observer(struct of_store *store);

/* Returns an event with the key and the size of a value. */
struct of_event of_event_of(enum of_event_kind kind, struct of_entry *value);

/* These may call the program, so no lock may be held. */
void of_report(struct of_store *store, const struct of_event *event);
void of_report_hit(struct of_store *store, const void *key, size_t key_size, size_t size,
                   unsigned flags);

void of_report_removal(struct of_store *store, struct of_entry *entry, oneflight_removal why,
                       unsigned flags);
/* Reports as a set a value that has come in by another way than a set or its key's own load. The
 * caller holds a reference to it. */
void of_report_stored(struct of_store *store, struct of_entry *entry, const char *const *tags,
                      size_t tag_count, int64_t now);

/* Reports an event that is for the recorder alone, and so calls nothing of the program's. It does
 * nothing if the cache is not observed. */
void of_report_now(struct of_store *store, enum of_event_kind kind, unsigned flags, const void *key,
                   size_t key_size, uint64_t size);

#endif
