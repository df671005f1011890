/* Reports removed entries to the listener, and frees them when no pin names them. */
#include "store/reclaim.h"

#include "store/observe.h"
#include "sys/callout.h"
#include "sys/reader.h"
#include "sys/reentry.h"

enum {
    /* A stripe passes its entries on to the batch at this size. */
    STRIPE_BYTES = 32 * 1024,
    /* A full stripe of small entries is thus scanned alone, and fits among the thread's spares. */
    BATCH_ENTRIES = OF_SCAN_ENTRIES / 2,
    /* A membarrier interrupts every other core, so even values of 64 KiB share one among 18. */
    BATCH_BYTES = 1152 * 1024,
    MAX_BYTES_PER_BATCH_BYTE = 128,
    /* A thread can be descheduled in its scan. Once the batch and what such threads have taken
     * come to this much, the others scan as soon as they add to the batch. */
    WAITING_BYTES = 1280 * 1024,
    MAX_BYTES_PER_WAITING_BYTE = 32,
    /* A stripe and the batch each let one object wait for so many stored entries. Eight stripes
     * and the batch together then hold at most a sixteenth, and fewer than 1,024. */
    ENTRIES_PER_STRIPE_OBJECT = 256,
    ENTRIES_PER_BATCH_OBJECT = 32,
    MOST_WAITING_OBJECTS = 112,
    /* In a cache with fewer entries than this, no object waits. */
    FEWEST_ENTRIES_TO_WAIT = 128,
    PINNED_IN_A_SCAN = 64,
    /* How many more callbacks than it brought a thread may run. */
    EXTRA_CALLBACKS = 256,
    /* A listener that removes values makes more work, possibly without end. */
    MOST_ROUNDS = 8,
};

OF_UNCHECKED_LOCKING void of_reclaimer_init(struct of_reclaimer *reclaimer,
                                            const oneflight_allocator *allocator,
                                            oneflight_listener *listener, void *listener_context)
{
    *reclaimer = (struct of_reclaimer){
        .allocator = allocator, .listener = listener, .listener_context = listener_context};
    of_activities_init(&reclaimer->activities);
    of_mutex_init(&reclaimer->lock);
    for (int i = 0; i < OF_STRIPES; i++) {
        of_mutex_init(&reclaimer->stripes[i].lock);
        of_list_init(&reclaimer->stripes[i].reporting);
    }
}

void of_reclaimer_destroy(struct of_reclaimer *reclaimer)
{
    for (int i = 0; i < OF_STRIPES; i++)
        of_mutex_destroy(&reclaimer->stripes[i].lock);
    of_mutex_destroy(&reclaimer->lock);
    of_activities_destroy(&reclaimer->activities);
}

static struct of_stripe *own_stripe(struct of_reclaimer *reclaimer)
{
    static _Atomic unsigned threads;
    static OF_THREAD_LOCAL unsigned number;
    if (!number)
        number = atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed) + 1;
    return &reclaimer->stripes[number % OF_STRIPES];
}

OF_INLINE bool exceeds(const struct of_retired *retired, size_t entries, uint64_t bytes,
                       size_t objects)
{
    return retired->entries.count >= entries || retired->bytes >= bytes ||
           retired->objects > objects || retired->objects > MOST_WAITING_OBJECTS;
}

static bool stripe_is_full(const struct of_stripe *stripe, size_t stored_entries)
    OF_REQUIRES(of_reclaim_lock)
{
    return exceeds(&stripe->retired, OF_SCAN_ENTRIES, STRIPE_BYTES,
                   stored_entries / ENTRIES_PER_STRIPE_OBJECT);
}

static size_t at_least(size_t least, size_t bytes)
{
    return bytes > least ? bytes : least;
}

static bool batch_is_full(struct of_reclaimer *reclaimer, size_t stored_entries)
    OF_REQUIRES(of_reclaim_lock)
{
    size_t max_bytes = atomic_load_explicit(&reclaimer->max_bytes, memory_order_relaxed);
    size_t in_scan = atomic_load_explicit(&reclaimer->bytes_in_scan, memory_order_relaxed);
    size_t objects =
        stored_entries < FEWEST_ENTRIES_TO_WAIT ? 0 : stored_entries / ENTRIES_PER_BATCH_OBJECT;
    return exceeds(&reclaimer->batch, BATCH_ENTRIES,
                   at_least(BATCH_BYTES, max_bytes / MAX_BYTES_PER_BATCH_BYTE), objects) ||
           reclaimer->batch.bytes + in_scan >=
               at_least(WAITING_BYTES, max_bytes / MAX_BYTES_PER_WAITING_BYTE);
}

static struct of_store *store_of(struct of_reclaimer *reclaimer)
{
    return OF_CONTAINER(reclaimer, struct of_store, reclaimer);
}

/* Another thread may report these, and could not tell that the observer has removed them. */
OF_NOINLINE static void mark_if_by_observer(struct of_reclaimer *reclaimer,
                                            struct of_entries entries)
{
    if (of_in_observer(store_of(reclaimer)))
        for (struct of_entry *entry; (entry = of_entries_pop(&entries));)
            entry->policy |= OF_EVENT_BY_OBSERVER;
}

struct of_reclaim_work of_retire(struct of_reclaimer *reclaimer, struct of_removed *removed,
                                 size_t stored_entries)
{
    struct of_stripe *stripe = own_stripe(reclaimer);
    if (removed->to_report.count)
        mark_if_by_observer(reclaimer, removed->to_report);
    OF_LOCK(&stripe->lock, of_reclaim_lock);
    of_retired_move(&stripe->retired, &removed->retired);
    of_entries_splice(&stripe->callbacks, removed->to_report);
    bool due = stripe->callbacks.count || stripe_is_full(stripe, stored_entries);
    OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    return (struct of_reclaim_work){due ? stripe : NULL, removed->to_report.count, stored_entries};
}

/* ---- Listeners and destructors ---- */

/* The lock is let go for the call. */
static void report(struct of_reclaimer *reclaimer, struct of_stripe *stripe, struct of_entry *entry)
    OF_REQUIRES(of_reclaim_lock)
{
    unsigned flags = entry->policy & OF_EVENT_BY_OBSERVER;
    oneflight_removal why = (oneflight_removal)(entry->policy - flags - 1);
    entry->policy = 0;
    of_list_append(&stripe->reporting, &entry->link);
    OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    of_callout_begin();
    if (of_observed(store_of(reclaimer)))
        of_report_removal(store_of(reclaimer), entry, why, flags);
    if (reclaimer->listener)
        reclaimer->listener(of_entry_key(entry), entry->key_size, of_entry_data(entry),
                            of_entry_size(entry), why, reclaimer->listener_context);
    of_callout_end();
    OF_LOCK(&stripe->lock, of_reclaim_lock);
    of_unlink(&entry->link);
    of_retired_add(&stripe->retired, entry, of_entry_charge(entry), entry);
}

/* Returns how many it ran. A callback that writes to its cache leaves the new ones to this loop.
 * An observer leaves them to a later call, because they may hold events that it must be told of. */
static size_t run_callbacks(struct of_reclaimer *reclaimer, struct of_stripe *stripe, size_t most)
    OF_REQUIRES(of_reclaim_lock)
{
    static OF_THREAD_LOCAL struct of_reentry reentry;
    if (!stripe->callbacks.count || of_reentry_has(&reentry, reclaimer) ||
        of_in_observer(store_of(reclaimer)))
        return 0;
    const void *outer = of_reentry_enter(&reentry, reclaimer);
    size_t ran = 0;
    for (struct of_entry *entry; ran < most && (entry = of_entries_pop(&stripe->callbacks));
         ran++) {
        if (entry->policy) {
            report(reclaimer, stripe, entry);
            continue;
        }
        OF_UNLOCK(&stripe->lock, of_reclaim_lock);
        of_entry_release(reclaimer->allocator, entry);
        OF_LOCK(&stripe->lock, of_reclaim_lock);
    }
    of_reentry_leave(&reentry, outer);
    return ran;
}

/* ---- Scanning ---- */

static void unlock_reclaimer(struct of_reclaimer *reclaimer) OF_RELEASES(of_reclaim_lock)
{
    bool any = reclaimer->batch.entries.count || reclaimer->pinned.count;
    of_atomic_store(&reclaimer->any_waiting, any, relaxed);
    OF_UNLOCK(&reclaimer->lock, of_reclaim_lock);
}

/* A scan is for the whole batch, and for some entries that an earlier scan found pinned. */
struct scan {
    struct of_retired batch;
    struct of_entries pinned;
};

/* Adds `retired` to the batch. If that is then due, or `all` is set, the caller gets it to scan. */
static struct scan add_to_batch(struct of_reclaimer *reclaimer, struct of_retired *retired,
                                size_t stored_entries, bool all)
{
    struct scan scan = {0};
    OF_LOCK(&reclaimer->lock, of_reclaim_lock);
    of_retired_move(&reclaimer->batch, retired);
    if (all || batch_is_full(reclaimer, stored_entries)) {
        of_retired_move(&scan.batch, &reclaimer->batch);
        for (size_t i = 0; reclaimer->pinned.count && (all || i < PINNED_IN_A_SCAN); i++)
            of_entries_push(&scan.pinned, of_entries_pop(&reclaimer->pinned));
    }
    unlock_reclaimer(reclaimer);
    return scan;
}

/* Moves the entries that these pins name to `named`, and returns the others. */
static struct of_entries sort_out(struct of_entries entries, const struct of_pinned *pins,
                                  struct of_entries *named)
{
    struct of_entries others = {0};
    for (struct of_entry *entry; (entry = of_entries_pop(&entries));)
        of_entries_push(of_is_pinned(pins, entry->removed.pinned_as) ? named : &others, entry);
    return others;
}

/* Returns the entries that no pin names, but whose release may run a destructor. */
OF_FLATTEN static struct of_entries release_unpinned(struct of_reclaimer *reclaimer,
                                                     struct of_entries entries)
{
    struct of_entries still_pinned = {0}, objects = {0};
    struct of_reader_cursor cursor = {0};
    struct of_pinned pins;
    while (of_pins_read(&cursor, &pins))
        entries = sort_out(entries, &pins, &still_pinned);
    const oneflight_allocator *allocator = reclaimer->allocator;
    struct of_entry *next = entries.first;
    for (size_t left = entries.count; left; left--) {
        struct of_entry *entry = next;
        next = entry->removed.next;
        if (of_unlikely(of_is_pinned(&pins, entry->removed.pinned_as)))
            of_entries_push(&still_pinned, entry);
        else if (of_entry_has_destructor(entry))
            of_entries_push(&objects, entry);
        else
            of_entry_release(allocator, entry);
    }
    if (still_pinned.count) {
        OF_LOCK(&reclaimer->lock, of_reclaim_lock);
        of_entries_splice(&reclaimer->pinned, still_pinned);
        unlock_reclaimer(reclaimer);
    }
    return objects;
}

static bool is_empty_scan(const struct scan *scan)
{
    return !scan->batch.entries.count && !scan->pinned.count;
}

/* Frees what no pin names. The destructors run as callbacks of the stripe. Returns how many
 * callbacks it ran. */
static size_t run_scan(struct of_reclaimer *reclaimer, struct of_stripe *stripe, struct scan *scan)
{
    size_t bytes = scan->batch.bytes < INT32_MAX ? (size_t)scan->batch.bytes : INT32_MAX;
    atomic_fetch_add_explicit(&reclaimer->bytes_in_scan, bytes, memory_order_relaxed);
    if (scan->batch.entries.count)
        of_pins_synchronize();
    of_entries_splice(&scan->batch.entries, scan->pinned);
    struct of_entries objects = release_unpinned(reclaimer, scan->batch.entries);
    atomic_fetch_sub_explicit(&reclaimer->bytes_in_scan, bytes, memory_order_relaxed);
    if (!objects.count)
        return 0;
    OF_LOCK(&stripe->lock, of_reclaim_lock);
    of_entries_splice(&stripe->callbacks, objects);
    size_t ran = run_callbacks(reclaimer, stripe, objects.count + EXTRA_CALLBACKS);
    OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    return ran;
}

bool of_reclaim(struct of_reclaimer *reclaimer, const struct of_reclaim_work *work)
{
    struct of_stripe *stripe = work->stripe;
    struct of_retired retired = {0};
    struct of_activity activity;
    of_activity_begin(&reclaimer->activities, &activity);
    OF_LOCK(&stripe->lock, of_reclaim_lock);
    run_callbacks(reclaimer, stripe, work->callbacks + EXTRA_CALLBACKS);
    if (stripe_is_full(stripe, work->stored_entries))
        of_retired_move(&retired, &stripe->retired);
    OF_UNLOCK(&stripe->lock, of_reclaim_lock);

    struct scan scan = {0};
    if (retired.entries.count)
        scan = add_to_batch(reclaimer, &retired, work->stored_entries, false);
    /* A small cache scans for each object that it removes, which frees too little to matter. */
    bool large = scan.batch.entries.count >= OF_SCAN_ENTRIES || scan.batch.bytes >= STRIPE_BYTES;
    if (!is_empty_scan(&scan))
        run_scan(reclaimer, stripe, &scan);
    of_activity_end(&reclaimer->activities, &activity);
    return large && of_memory_has_surplus(reclaimer->allocator);
}

/* Runs the callbacks that wait, and then scans everything. Returns how many callbacks it ran. */
static size_t reclaim_round(struct of_reclaimer *reclaimer)
{
    size_t ran = 0;
    for (int i = 0; i < OF_STRIPES; i++) {
        struct of_stripe *stripe = &reclaimer->stripes[i];
        struct of_retired retired = {0};
        OF_LOCK(&stripe->lock, of_reclaim_lock);
        ran += run_callbacks(reclaimer, stripe, stripe->callbacks.count);
        of_retired_move(&retired, &stripe->retired);
        OF_UNLOCK(&stripe->lock, of_reclaim_lock);
        if (!retired.entries.count)
            continue;
        /* They must be in a list while the next stripe's callbacks run, which may fork. */
        OF_LOCK(&reclaimer->lock, of_reclaim_lock);
        of_retired_move(&reclaimer->batch, &retired);
        unlock_reclaimer(reclaimer);
    }
    if (!of_atomic_load(&reclaimer->any_waiting, relaxed))
        return ran;
    struct scan scan = add_to_batch(reclaimer, &(struct of_retired){0}, 0, true);
    return is_empty_scan(&scan) ? ran : ran + run_scan(reclaimer, own_stripe(reclaimer), &scan);
}

bool of_reclaim_all(struct of_reclaimer *reclaimer)
{
    size_t ran = 1;
    for (int round = 0; ran && round < MOST_ROUNDS; round++)
        ran = reclaim_round(reclaimer);
    of_memory_trim(reclaimer->allocator);
    bool left = ran || of_atomic_load(&reclaimer->any_waiting, relaxed);
    for (int i = 0; !left && i < OF_STRIPES; i++) {
        struct of_stripe *stripe = &reclaimer->stripes[i];
        OF_LOCK(&stripe->lock, of_reclaim_lock);
        left = stripe->callbacks.count || stripe->retired.objects;
        OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    }
    return left;
}

/* Takes the batch, with `retired` added to it, and all pinned entries. */
static struct of_entries take_waiting(struct of_reclaimer *reclaimer, struct of_retired retired)
{
    struct scan scan = add_to_batch(reclaimer, &retired, 0, true);
    of_entries_splice(&scan.batch.entries, scan.pinned);
    return scan.batch.entries;
}

void of_reclaimer_flush(struct of_reclaimer *reclaimer)
{
    for (int i = 0; i < OF_STRIPES; i++) {
        struct of_stripe *stripe = &reclaimer->stripes[i];
        OF_LOCK(&stripe->lock, of_reclaim_lock);
        run_callbacks(reclaimer, stripe, SIZE_MAX);
        OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    }
    struct of_retired retired = {0};
    for (int i = 0; i < OF_STRIPES; i++) {
        struct of_stripe *stripe = &reclaimer->stripes[i];
        OF_LOCK(&stripe->lock, of_reclaim_lock);
        of_retired_move(&retired, &stripe->retired);
        for (struct of_link *link; (link = of_list_pop(&stripe->reporting));) {
            struct of_entry *entry = OF_CONTAINER(link, struct of_entry, link);
            of_retired_add(&retired, entry, 0, entry);
        }
        OF_UNLOCK(&stripe->lock, of_reclaim_lock);
    }
    /* An object may hold a result, which lasts until its destructor. What is pinned when no more of
     * those can run is held in a cycle, or against the contract. */
    const struct of_retired none = {0};
    for (struct of_entries left = take_waiting(reclaimer, retired); left.count;
         left = take_waiting(reclaimer, none)) {
        struct of_entries due = release_unpinned(reclaimer, left);
        if (!due.count)
            due = take_waiting(reclaimer, none);
        for (struct of_entry *entry; (entry = of_entries_pop(&due));)
            of_entry_release(reclaimer->allocator, entry);
    }
    of_memory_trim(reclaimer->allocator);
}
