/* Passes events to a cache's subscribers, and replaces those safely. */
#include "store/observe.h"

#include "sys/callout.h"

#define OBSERVERS_SIZE (sizeof(struct of_observers) + OF_CACHE_LINE)

/* A thread that leaves the sink wakes nobody, so of_sink_set looks again this often. */
#define POLL_INTERVAL (ONEFLIGHT_MILLISECOND / 4)

/* An observer cannot yield, so a thread's calls nest, and their records can lie on its stack. */
struct observer_call {
    struct of_observers *observers;
    struct of_channel *channel;
    struct observer_call *outer;
};

static OF_THREAD_LOCAL struct observer_call *innermost_call;
static OF_THREAD_LOCAL unsigned channel_number;

static unsigned own_channel(void)
{
    static _Atomic unsigned threads;
    if (of_unlikely(!channel_number))
        channel_number = atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed) + 1;
    return channel_number % OF_CHANNELS;
}

/* ---- Subscribing ---- */

/* Diverts gets and removals to the reporting paths for as long as there is a subscriber. */
static void announce_subscribers(struct of_observers *observers) OF_REQUIRES(of_process_lock)
{
    struct of_store *store = observers->store;
    bool observed = atomic_load(&observers->observer) || atomic_load(&observers->sink);
    atomic_store(&store->reports_removals, observed || store->options.on_remove);
    if (observed)
        atomic_fetch_or(&store->state, OF_OBSERVED);
    else
        atomic_fetch_and(&store->state, ~OF_OBSERVED);
}

/* The child has only the thread that forked, and the recording stays with the parent. */
static void reset_observers_after_fork(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock)
{
    struct of_observers *observers = OF_CONTAINER(watch, struct of_observers, fork_watch);
    for (unsigned i = 0; i < OF_CHANNELS; i++) {
        atomic_store(&observers->channels[i].observer_calls, 0);
        atomic_store(&observers->channels[i].appending, false);
    }
    for (struct observer_call *call = innermost_call; call; call = call->outer)
        if (call->observers == observers)
            atomic_fetch_add(&call->channel->observer_calls, 1);
    observers->stoppers = 0;
    observers->recorder_starting = observers->recorder_stopping = false;
    atomic_store(&observers->sink, NULL);
    announce_subscribers(observers);
}

struct of_observers *of_observers_ensure(struct of_store *store)
{
    if (of_observers(store))
        return of_observers(store);
    void *block = of_allocate_zeros(&store->allocator, OBSERVERS_SIZE);
    if (!block)
        return NULL;
    struct of_observers *observers = of_first_line(block);
    observers->store = store;
    observers->block = block;
    observers->fork_watch.in_child = reset_observers_after_fork;
    of_lock_process();
    bool first = !of_observers(store);
    if (first) {
        of_fork_watch(&observers->fork_watch);
        atomic_store(&store->observers, observers);
    }
    of_unlock_process();
    if (!first)
        of_deallocate(&store->allocator, block, OBSERVERS_SIZE);
    return of_observers(store);
}

void of_observers_free(struct of_store *store)
{
    struct of_observers *observers = of_observers(store);
    if (!observers)
        return;
    of_lock_process();
    of_fork_unwatch(&observers->fork_watch);
    of_unlock_process();
    of_deallocate(&store->allocator, observers->block, OBSERVERS_SIZE);
}

oneflight_status of_observer_start(struct of_store *store, oneflight_observer *observer,
                                   void *context)
{
    struct of_observers *observers = of_observers_ensure(store);
    if (!observers)
        return ONEFLIGHT_ENOMEM;
    of_lock_process();
    bool busy = atomic_load(&observers->observer) || observers->stoppers;
    if (!busy) {
        observers->context = context;
        atomic_store(&observers->observer, observer);
        announce_subscribers(observers);
    }
    of_unlock_process();
    return busy ? ONEFLIGHT_EBUSY : ONEFLIGHT_OK;
}

oneflight_status of_observer_stop(struct of_store *store)
{
    struct of_observers *observers = of_observers(store);
    if (!observers)
        return ONEFLIGHT_OK;
    if (of_in_observer(store))
        return ONEFLIGHT_EINVAL;
    of_lock_process();
    atomic_store(&observers->observer, NULL);
    announce_subscribers(observers);
    observers->stoppers++;
    for (unsigned i = 0; i < OF_CHANNELS; i++)
        while (atomic_load(&observers->channels[i].observer_calls))
            of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
    observers->stoppers--;
    of_unlock_process();
    return ONEFLIGHT_OK;
}

void of_sink_set(struct of_observers *observers, struct of_sink *sink)
{
    of_lock_process();
    atomic_store(&observers->sink, sink);
    announce_subscribers(observers);
    of_unlock_process();
    for (unsigned i = 0; !sink && i < OF_CHANNELS; i++)
        while (atomic_load(&observers->channels[i].appending))
            of_sleep(POLL_INTERVAL);
}

/* ---- Reporting to the sink ---- */

/* Returns the sink, and in *channel a channel that is this thread's until leave_sink; or NULL. */
OF_INLINE struct of_sink *enter_sink(struct of_observers *observers, unsigned *channel)
{
    if (!atomic_load_explicit(&observers->sink, memory_order_relaxed))
        return NULL;
    for (int tried = 0; tried < OF_CHANNELS; tried++, channel_number++) {
        *channel = own_channel();
        if (of_unlikely(atomic_exchange(&observers->channels[*channel].appending, true)))
            continue;
        struct of_sink *sink = atomic_load(&observers->sink);
        if (!sink)
            atomic_store(&observers->channels[*channel].appending, false);
        return sink;
    }
    atomic_fetch_add_explicit(&observers->crowded_out, 1, memory_order_relaxed);
    return NULL;
}

OF_INLINE void leave_sink(struct of_observers *observers, unsigned channel)
{
    /* This releases to the channel's next user, and to of_sink_set. */
    atomic_store_explicit(&observers->channels[channel].appending, false, memory_order_release);
}

/* ---- Reporting to the observer ---- */

bool of_in_observer(struct of_store *store)
{
    for (struct observer_call *call = innermost_call; call; call = call->outer)
        if (call->observers->store == store)
            return true;
    return false;
}

static void call_observer(struct of_observers *observers, const oneflight_event *event)
{
    struct observer_call call = {observers, &observers->channels[own_channel()], innermost_call};
    of_callout_begin();
    if (atomic_fetch_add(&call.channel->observer_calls, 1))
        channel_number++;
    oneflight_observer *observer = atomic_load(&observers->observer);
    innermost_call = &call;
    if (observer)
        observer(event, observers->context);
    innermost_call = call.outer;
    atomic_fetch_sub(&call.channel->observer_calls, 1);
    if (!atomic_load(&observers->observer)) { /* a stop may be waiting for this call */
        of_lock_process();
        of_cond_broadcast(&of_process_changed);
        of_unlock_process();
    }
    of_callout_end();
}

static bool has_observer(struct of_observers *observers)
{
    return atomic_load_explicit(&observers->observer, memory_order_relaxed);
}

/* The key is copied to give it a NUL. If a long one finds no memory, its event is dropped. */
static void tell_observer(struct of_observers *observers, const struct of_event *event)
{
    struct of_store *store = observers->store;
    if (event->kind > OF_EVENT_REMOVAL || event->flags & OF_EVENT_BY_OBSERVER ||
        of_in_observer(store))
        return;
    char short_key[256];
    size_t room = event->key_size + 1;
    char *key = room <= sizeof short_key ? short_key : of_allocate(&store->allocator, room);
    if (!key)
        return;
    of_copy(key, event->key, event->key_size);
    key[event->key_size] = '\0';
    oneflight_event told = {
        .kind = (oneflight_event_kind)(event->kind - OF_EVENT_GET),
        .status = event->status,
        .source = (oneflight_source)(event->kind == OF_EVENT_GET ? event->detail : 0),
        .why = (oneflight_removal)(event->kind == OF_EVENT_REMOVAL ? event->detail : 0),
        .key = key,
        .key_size = event->key_size,
        .size = event->is_object ? 0 : (size_t)event->size,
        .time = event->time,
        .duration = event->kind == OF_EVENT_LOAD ? event->loader_time : event->duration};
    call_observer(observers, &told);
    if (key != short_key)
        of_deallocate(&store->allocator, key, room);
}

OF_NOINLINE static void tell_observer_of_hit(struct of_observers *observers, const void *key,
                                             size_t key_size, size_t size)
{
    tell_observer(observers, &(struct of_event){.kind = OF_EVENT_GET,
                                                .detail = ONEFLIGHT_SOURCE_HIT,
                                                .key = key,
                                                .key_size = key_size,
                                                .size = size,
                                                .time = of_now(&observers->store->clock)});
}

/* ---- Reporting to both ---- */

void of_report(struct of_store *store, const struct of_event *event)
{
    struct of_observers *observers = of_observers(store);
    if (!observers)
        return;
    unsigned channel;
    struct of_sink *sink = enter_sink(observers, &channel);
    if (sink) {
        sink->append(sink, channel, event);
        leave_sink(observers, channel);
    }
    if (has_observer(observers))
        tell_observer(observers, event);
}

void of_report_hit(struct of_store *store, const void *key, size_t key_size, size_t size,
                   unsigned flags)
{
    struct of_observers *observers = of_observers(store);
    if (!observers)
        return;
    unsigned channel;
    struct of_sink *sink = enter_sink(observers, &channel);
    if (sink) {
        sink->append_hit(sink, channel, key, key_size, flags);
        leave_sink(observers, channel);
    }
    if (has_observer(observers))
        tell_observer_of_hit(observers, key, key_size, size);
}

struct of_event of_event_of(enum of_event_kind kind, struct of_entry *value)
{
    bool is_object = of_entry_is_object(value);
    return (struct of_event){.kind = kind,
                             .key = of_entry_key(value),
                             .key_size = value->key_size,
                             .size = is_object ? of_entry_box(of_entry_original(value))->weight
                                               : of_entry_size(value),
                             .is_object = is_object};
}

void of_report_removal(struct of_store *store, struct of_entry *entry, oneflight_removal why,
                       unsigned flags)
{
    struct of_event event = of_event_of(OF_EVENT_REMOVAL, entry);
    event.flags = flags;
    event.detail = why;
    event.time = of_now(&store->clock);
    of_report(store, &event);
}

void of_report_stored(struct of_store *store, struct of_entry *entry, const char *const *tags,
                      size_t tag_count, int64_t now)
{
    struct of_event event = of_event_of(OF_EVENT_SET, entry);
    event.flags = OF_EVENT_STORED;
    event.time = now;
    event.ttl = of_later(of_time_until(of_expiry(entry), now), 1); /* it may be stale already */
    event.tags = tags;
    event.tag_count = tag_count;
    of_report(store, &event);
}

void of_report_now(struct of_store *store, enum of_event_kind kind, unsigned flags, const void *key,
                   size_t key_size, uint64_t size)
{
    if (!of_observed(store))
        return;
    of_report(store, &(struct of_event){.kind = kind,
                                        .flags = flags,
                                        .key = key,
                                        .key_size = key_size,
                                        .size = size,
                                        .time = of_now(&store->clock)});
}
