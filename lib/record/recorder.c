/* Starts and stops a recording, and writes its events to the file. */
#include "record/recorder.h"

#include "cache/visit.h"
#include "record/buffer.h"
#include "record/file.h"
#include "record/policy_state.h"

#include <errno.h>
#include <unistd.h>

/* The thread drains the buffers at least this often, so a crash loses little. */
#define ROUND_INTERVAL (20 * ONEFLIGHT_MILLISECOND)

/*
 * Reading the clock costs about as much as a hit. So once a channel has had BUSY_STREAK hits in a
 * row that were less than BUSY_GAP apart, only one in HITS_PER_READING reads it, and the others
 * take the time of the record before them. The first hit after each round reads it too, so the few
 * at the end of a burst are early by one round at most.
 */
enum { BUSY_GAP = 1000, BUSY_STREAK = 256, HITS_PER_READING = 16 };

struct channel {
    struct of_buffer buffer;
    _Alignas(OF_CACHE_LINE) unsigned streak, unread_hits, round;
};

/* The draining thread appends its own records to one more channel. */
enum { OWN_CHANNEL = OF_CHANNELS, CHANNELS };

OF_LOCK_KIND(of_recorder_lock);

struct of_recorder {
    struct of_sink sink;
    struct of_store *store;
    struct of_observers *observers;
    _Atomic unsigned round; /* counts the times that the buffers were drained; orders nothing */
    struct channel channels[CHANNELS];

    /* These belong to the draining thread. */
    struct of_recording_file file;
    uint64_t lost, crowded_out_before;

    struct of_mutex lock;
    struct of_cond changed;
    bool stop OF_GUARDED_BY(of_recorder_lock);
    _Atomic bool drain_soon, ended;
    bool inherited; /* by a forked child, which has no thread to join and may find `lock` held */
    struct of_thread thread;
    const struct of_scheduling *scheduling;
    struct of_fork_watch fork_watch;
    void *block; /* what the allocator returned; the buffers' bytes follow the recorder in it */
};

#define RECORDER_SIZE                                                                              \
    (OF_CACHE_LINE + sizeof(struct of_recorder) + (size_t)CHANNELS * OF_BUFFER_SIZE)

/* ---- The reporting threads ---- */

/* This takes no lock, so the thread can miss the wake. It then drains after ROUND_INTERVAL. */
OF_NOINLINE static void wake_recorder(struct of_recorder *recorder)
{
    atomic_store_explicit(&recorder->drain_soon, true, memory_order_relaxed);
    of_cond_broadcast(&recorder->changed);
}

static void append_event(struct of_sink *sink, unsigned index, const struct of_event *event)
{
    struct of_recorder *recorder = OF_CONTAINER(sink, struct of_recorder, sink);
    recorder->channels[index].unread_hits = 0;
    if (of_buffer_append(&recorder->channels[index].buffer, event))
        wake_recorder(recorder);
}

OF_NOINLINE static int64_t time_hit(struct of_recorder *recorder, struct channel *channel)
{
    int64_t now = of_now(&recorder->store->clock);
    bool was_busy = channel->streak == BUSY_STREAK;
    /* A custom clock can jump at any moment, so it is read for every hit. */
    if (recorder->store->clock.read ||
        now - channel->buffer.time >= (int64_t)BUSY_GAP * (was_busy ? HITS_PER_READING : 1))
        channel->streak = 0;
    else if (!was_busy)
        channel->streak++;
    channel->unread_hits = channel->streak == BUSY_STREAK ? HITS_PER_READING - 1 : 0;
    channel->round = atomic_load_explicit(&recorder->round, memory_order_relaxed);
    return now;
}

static void append_hit(struct of_sink *sink, unsigned index, const void *key, size_t key_size,
                       unsigned flags)
{
    struct of_recorder *recorder = OF_CONTAINER(sink, struct of_recorder, sink);
    struct channel *channel = &recorder->channels[index];
    int64_t time = channel->buffer.time;
    if (channel->unread_hits &&
        channel->round == atomic_load_explicit(&recorder->round, memory_order_relaxed))
        channel->unread_hits--;
    else
        time = time_hit(recorder, channel);
    if (of_buffer_append_hit(&channel->buffer, time, key, key_size, flags))
        wake_recorder(recorder);
}

/* ---- The draining thread ---- */

/* The waiting records may wrap around the end of the buffer, and so lie in two pieces. */
static void drain_channel(struct of_recorder *recorder, unsigned index)
{
    struct of_buffer *buffer = &recorder->channels[index].buffer;
    for (int piece = 0; piece < 2; piece++) {
        uint32_t size;
        const void *records = of_buffer_peek(buffer, &size);
        of_recording_file_write(&recorder->file, index, records, size);
        of_buffer_consume(buffer, size);
    }
}

static uint64_t count_lost(struct of_recorder *recorder)
{
    uint64_t lost = atomic_load(&recorder->observers->crowded_out) - recorder->crowded_out_before;
    for (unsigned i = 0; i < CHANNELS; i++)
        lost += atomic_load_explicit(&recorder->channels[i].buffer.lost, memory_order_relaxed);
    return lost;
}

/* Returns whether to drain soon. The record has the time of the channel's previous one. */
static bool note_event(struct of_recorder *recorder, struct of_event event)
{
    struct of_buffer *buffer = &recorder->channels[OWN_CHANNEL].buffer;
    event.time = buffer->time;
    return of_buffer_append(buffer, &event);
}

static void drain_channels(struct of_recorder *recorder)
{
    uint64_t lost = count_lost(recorder);
    if (lost != recorder->lost)
        note_event(recorder, (struct of_event){.kind = OF_EVENT_LOST, .size = lost});
    recorder->lost = lost;
    drain_channel(recorder, OWN_CHANNEL);
    for (unsigned i = 0; i < OF_CHANNELS; i++)
        drain_channel(recorder, i);
    atomic_fetch_add_explicit(&recorder->round, 1, memory_order_relaxed);
}

/* Waits until the next round is due, and returns false if the recording is to stop. */
static bool await_round(struct of_recorder *recorder)
{
    OF_LOCK(&recorder->lock, of_recorder_lock);
    if (!recorder->stop && !atomic_load_explicit(&recorder->drain_soon, memory_order_relaxed))
        of_cond_wait(&recorder->changed, &recorder->lock, ROUND_INTERVAL);
    atomic_store_explicit(&recorder->drain_soon, false, memory_order_relaxed);
    bool goes_on = !recorder->stop;
    OF_UNLOCK(&recorder->lock, of_recorder_lock);
    return goes_on;
}

/* A child never uses what this thread works on, so fork does not have to wait for it. */
static void *run_recorder(void *argument)
{
    struct of_recorder *recorder = argument;
    of_thread_configure("oneflight-rec", recorder->scheduling);
    of_background_end();
    while (of_recording_file_takes_more(&recorder->file) && await_round(recorder))
        drain_channels(recorder);
    of_sink_set(recorder->observers, NULL);
    atomic_store(&recorder->ended, true);
    drain_channels(recorder);
    note_event(recorder, (struct of_event){.kind = OF_EVENT_END,
                                           .flags = recorder->file.full ? OF_EVENT_FULL : 0,
                                           .size = recorder->lost});
    of_recording_file_use_reserve(&recorder->file);
    drain_channel(recorder, OWN_CHANNEL);
    return NULL;
}

/* ---- The beginning of the file ---- */

static void note_setting(struct of_recorder *recorder, const char *name, uint64_t value)
{
    note_event(recorder,
               (struct of_event){
                   .kind = OF_EVENT_SETTING, .key = name, .key_size = strlen(name), .size = value});
}

static void note_settings(struct of_recorder *recorder)
{
    struct of_store *store = recorder->store;
    const oneflight_options *options = &store->options;
    size_t max_entries = atomic_load(&store->max_entries);
    size_t max_bytes = atomic_load(&store->max_bytes);
    note_setting(recorder, "unix_time", (uint64_t)time(NULL));
    note_setting(recorder, "max_entries", max_entries == SIZE_MAX ? 0 : max_entries);
    note_setting(recorder, "max_bytes", max_bytes == SIZE_MAX ? 0 : max_bytes);
    note_setting(recorder, "eviction", options->eviction);
    note_setting(recorder, "default_ttl", (uint64_t)of_later(options->default_ttl, 0));
    note_setting(recorder, "refresh_ahead", (uint64_t)(options->refresh_ahead * 1e9));
    note_setting(recorder, "stale_while_revalidate", (uint64_t)options->stale_while_revalidate);
    note_setting(recorder, "stale_if_error", (uint64_t)options->stale_if_error);
    note_setting(recorder, "not_found_ttl", (uint64_t)options->not_found_ttl);
    note_setting(recorder, "error_ttl", (uint64_t)options->error_ttl);
    note_setting(recorder, "idle_ttl", (uint64_t)options->idle_ttl);
}

/* What the cache holds may take half of the file, so that the events have the other half. */
struct contents {
    struct of_recorder *recorder;
    oneflight_cache *cache;
    size_t room;
    bool cut;
};

static bool note_held(const struct of_exported *value, void *argument)
{
    struct contents *contents = argument;
    struct of_recorder *recorder = contents->recorder;
    struct of_buffer *buffer = &recorder->channels[OWN_CHANNEL].buffer;
    int64_t now = of_now(&recorder->store->clock);
    uint32_t before = atomic_load(&buffer->appended);
    bool filling = of_buffer_append(
        buffer, &(struct of_event){
                    .kind = OF_EVENT_HELD,
                    .detail = value->rank,
                    .key = value->key,
                    .key_size = value->key_size,
                    .size = value->weight,
                    .time = now,
                    .cost = value->cost,
                    .ttl = of_time_until(value->times.expires_at, now),
                    .place = of_cache_place(contents->cache, value->key, value->key_size),
                    .tags = value->tags,
                    .tag_count = value->tag_count,
                });
    size_t size = atomic_load(&buffer->appended) - before;
    if (filling || atomic_exchange_explicit(&recorder->drain_soon, false, memory_order_relaxed))
        drain_channels(recorder);
    contents->cut = size >= contents->room || !of_recording_file_takes_more(&recorder->file);
    contents->room -= size;
    return !contents->cut;
}

static void write_beginning(struct of_recorder *recorder, oneflight_cache *cache)
{
    note_settings(recorder);
    struct of_lessons lessons = of_cache_lessons(cache);
    note_setting(recorder, "share", (uint64_t)lessons.share);
    note_setting(recorder, "trust", of_zigzag((uint64_t)lessons.trust));
    note_setting(recorder, "credit_sum", (uint64_t)lessons.credit_sum);
    drain_channels(recorder);
    /* The events begin before the contents are listed, so that no change falls between the two. */
    of_sink_set(recorder->observers, &recorder->sink);
    struct contents contents = {recorder, cache, recorder->file.room / 2, false};
    if (of_export(cache, OF_UNEXPIRED_VALUES, note_held, &contents) == ONEFLIGHT_OK &&
        !contents.cut)
        note_setting(recorder, "all_held", 1);
    drain_channels(recorder);
}

/* ---- Starting and finishing ---- */

static void leave_recording_to_parent(struct of_fork_watch *watch)
{
    struct of_recorder *recorder = OF_CONTAINER(watch, struct of_recorder, fork_watch);
    recorder->inherited = true;
    atomic_store(&recorder->ended, true);
    of_recording_file_close(&recorder->file);
    recorder->file.error = 0;
}

static struct of_recorder *new_recorder(oneflight_cache *cache, struct of_observers *observers)
{
    struct of_store *store = &cache->store;
    void *block = of_allocate(&store->allocator, RECORDER_SIZE);
    if (!block)
        return NULL;
    struct of_recorder *recorder = of_first_line(block);
    *recorder = (struct of_recorder){.sink = {append_event, append_hit},
                                     .store = store,
                                     .observers = observers,
                                     .crowded_out_before = atomic_load(&observers->crowded_out),
                                     .scheduling = &cache->scheduling,
                                     .fork_watch.in_child = leave_recording_to_parent,
                                     .block = block};
    int64_t start = of_now(&store->clock);
    for (size_t i = 0; i < CHANNELS; i++) {
        recorder->channels[i].buffer.bytes = (unsigned char *)(recorder + 1) + i * OF_BUFFER_SIZE;
        recorder->channels[i].buffer.time = start;
    }
    of_mutex_init(&recorder->lock);
    of_cond_init(&recorder->changed);
    return recorder;
}

static oneflight_status free_recorder(struct of_recorder *recorder)
{
    of_recording_file_close(&recorder->file);
    int error = recorder->file.error;
    if (!recorder->inherited) {
        of_cond_destroy(&recorder->changed);
        of_mutex_destroy(&recorder->lock);
    }
    of_deallocate(&recorder->store->allocator, recorder->block, RECORDER_SIZE);
    if (error)
        errno = error;
    return error ? ONEFLIGHT_EIO : ONEFLIGHT_OK;
}

static bool start_recorders_thread(struct of_recorder *recorder)
{
    of_lock_process();
    bool started = of_background_spawn(&recorder->thread, run_recorder, recorder, 0);
    if (started)
        of_fork_watch(&recorder->fork_watch);
    of_unlock_process();
    return started;
}

oneflight_status of_recorder_start(oneflight_cache *cache, struct of_observers *observers,
                                   const char *path, size_t max_size, struct of_recorder **started)
{
    struct of_recorder *recorder = new_recorder(cache, observers);
    if (!recorder)
        return ONEFLIGHT_ENOMEM;
    if (!of_recording_file_create(&recorder->file, path, max_size))
        return free_recorder(recorder);
    write_beginning(recorder, cache);
    if (!recorder->file.error && start_recorders_thread(recorder)) {
        *started = recorder;
        return ONEFLIGHT_OK;
    }
    of_sink_set(observers, NULL);
    unlink(path);
    return free_recorder(recorder) == ONEFLIGHT_OK ? ONEFLIGHT_ENOMEM : ONEFLIGHT_EIO;
}

bool of_recorder_has_ended(struct of_recorder *recorder)
{
    return atomic_load(&recorder->ended);
}

oneflight_status of_recorder_finish(struct of_recorder *recorder)
{
    if (!recorder->inherited) {
        OF_LOCK(&recorder->lock, of_recorder_lock);
        recorder->stop = true;
        of_cond_broadcast(&recorder->changed);
        OF_UNLOCK(&recorder->lock, of_recorder_lock);
        of_thread_join(recorder->thread);
    }
    of_lock_process();
    of_fork_unwatch(&recorder->fork_watch);
    of_unlock_process();
    return free_recorder(recorder);
}
