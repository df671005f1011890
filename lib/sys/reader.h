/*
 * Each thread has a record with its pins and its counters, which is all that a hit writes to.
 *
 * A pin is a hazard pointer. A reader publishes in it what it has found, and then checks that this
 * can still be found. A collector that has made something unfindable calls of_pins_synchronize, and
 * may then free it if no pin names it. Either the reader's check fails or the collector sees the
 * pin, given a full fence on both sides; membarrier lets the collector pay for the readers' too.
 * docs/design.md has the argument.
 *
 * Records serve every cache and are never freed. When a thread exits, its record waits for the next
 * new thread, and is passed over by scans once no result holds one of its pins.
 */
#ifndef OF_SYS_READER_H
#define OF_SYS_READER_H

#include "sys/alloc.h"
#include "sys/atomic.h"
#include "sys/fork.h"

#include <ck_bitmap.h>
#include <ck_pr.h>

/* A thread has this many pins for results. The schedule explorer builds with fewer. */
#ifndef OF_PINS
#define OF_PINS 8
#endif

/* Two more are in use only during a lookup. */
enum { OF_TABLE_PIN = OF_PINS, OF_SPARE_PIN, OF_ALL_PINS };

/* Only the record's thread fills a pin; any thread may clear it. */
typedef _Atomic(const void *) of_pin;

struct of_reader {
    _Alignas(OF_CACHE_LINE) of_pin pins[OF_ALL_PINS];
    /* These belong to counters.h. The thread itself changes them, under the process lock. */
    struct of_counter_row **pages;
    size_t page_count;
    void (*on_exit)(struct of_reader *reader); /* runs under the process lock */

    struct of_reader_block *block;
    unsigned index;
    _Atomic bool taken; /* changed under the process lock */
    struct of_reader *next_free OF_GUARDED_BY(of_process_lock);
};

extern OF_THREAD_LOCAL struct of_reader *of_own_reader;

/* This is set where membarrier is not to be had, and readers then run their own fences. */
extern _Atomic bool of_readers_fence __attribute__((visibility("hidden")));

/* This comes before everything else here. Returns false without memory. */
bool of_readers_setup(void);

struct of_reader *of_reader_adopt(void);

/* Returns this thread's record, or NULL without memory. */
OF_INLINE struct of_reader *of_reader(void)
{
    struct of_reader *reader = of_own_reader;
    return of_likely(reader) ? reader : of_reader_adopt();
}

/* Returns a pin for results that names nothing, or NULL if all are in use. */
OF_INLINE of_pin *of_pin_unused(struct of_reader *reader)
{
    /* This acquires from of_pin_clear. A scan may see only the pin's next value, and must still
     * come after the last holder's reads, so the order has to pass through this thread. */
    for (int i = 0; i < OF_PINS; i++)
        if (of_likely(!of_atomic_load(&reader->pins[i], acquire)))
            return &reader->pins[i];
    return NULL;
}

/* Pins an object that a lock keeps findable meanwhile. */
OF_INLINE void of_pin_set(of_pin *pin, const void *object)
{
    of_atomic_store(pin, object, release); /* to of_pins_read */
}

/* Pins an object that was found without a lock. The caller may use it only after finding it again.
 * The barrier or the fence pairs with of_pins_synchronize. */
OF_INLINE void of_pin_publish(of_pin *pin, const void *object)
{
    of_pin_set(pin, object);
    ck_pr_barrier();
    if (of_unlikely(atomic_load_explicit(&of_readers_fence, memory_order_relaxed)))
        ck_pr_fence_memory();
}

OF_INLINE void of_pin_clear(of_pin *pin)
{
    of_atomic_store(pin, NULL, release); /* to of_pins_read and of_pin_unused */
}

/* After this, no pin can newly protect what was unfindable before it. It waits for no reader. */
void of_pins_synchronize(void);

/* A cursor goes through the records that are in use, without a lock. All zeros is the beginning. */
struct of_reader_cursor {
    struct of_reader_block *block;
    ck_bitmap_iterator_t bits;
};

struct of_reader *of_readers_next(struct of_reader_cursor *cursor);

enum { OF_PINNED_AT_ONCE = 128, OF_PINNED_FILTER_WORDS = 32 };

/* These are the objects that the pins of some of the records name. */
struct of_pinned {
    size_t count;
    const void *objects[OF_PINNED_AT_ONCE + OF_ALL_PINS];
    uint64_t filter[OF_PINNED_FILTER_WORDS]; /* a Bloom filter, which spares most searches */
};

/* Reads the pins of the next records, as many as fit. Returns true if it has to be called again for
 * more. The caller holds no lock. */
bool of_pins_read(struct of_reader_cursor *cursor, struct of_pinned *pinned);

OF_INLINE unsigned of_pinned_bit(const void *object)
{
    return (unsigned)((uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> 53);
}

OF_INLINE bool of_is_pinned(const struct of_pinned *pinned, const void *object)
{
    unsigned bit = of_pinned_bit(object);
    if (of_likely(!(pinned->filter[bit / 64] >> bit % 64 & 1)))
        return false;
    for (size_t i = 0; i < pinned->count; i++)
        if (pinned->objects[i] == object)
            return true;
    return false;
}

#ifdef OF_EXPLORE
/* The schedule explorer calls this between two runs. Returns false if a record was still in use. */
bool of_readers_free(void);
#endif

#endif
