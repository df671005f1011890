/*
 * A thread's own record, which is all that a hit writes to: its epoch section, its pins and its
 * counters. Records serve every cache and are never freed. When a thread exits, its record waits
 * for the next new thread, with the counts and with any pins that results still hold.
 */
#ifndef OF_SYS_READER_H
#define OF_SYS_READER_H

#include "sys/alloc.h"
#include "sys/epoch.h"

enum { OF_PINS = 8, OF_COUNTERS = 32 };

/* Names something that must not be freed. Only the record's thread fills it; anyone may clear it.
 */
typedef _Atomic(const void *) of_pin;

struct of_counter_row {
    _Atomic uint64_t counts[OF_COUNTERS];
};

struct of_reader {
    struct of_epoch_reader epoch;
    _Alignas(OF_CACHE_LINE) of_pin pins[OF_PINS];
    /* A row for each of_counters. Its thread replaces the array under of_process_lock. */
    struct of_counter_row *rows;
    size_t row_count;
    unsigned number; /* in order of creation */
    bool taken;      /* guarded by of_process_lock */
    struct of_reader *next;
};

extern OF_THREAD_LOCAL struct of_reader *of_own_reader;

struct of_reader *of_reader_adopt(void);

/* This thread's record; NULL without memory. */
OF_INLINE struct of_reader *of_reader(void)
{
    struct of_reader *reader = of_own_reader;
    return of_likely(reader) ? reader : of_reader_adopt();
}

/* The newest of all records; `next` leads to the others. */
struct of_reader *of_readers(void);

/* Pins something that was found in the current epoch section. NULL if all pins are in use. */
OF_INLINE of_pin *of_pin_take(struct of_reader *reader, const void *object)
{
    for (int i = 0; i < OF_PINS; i++) {
        of_pin *pin = &reader->pins[i];
        /* From of_pin_clear, and on to of_pins_find, which may see only the new value and must
         * still come after the last holder's reads of the old one. */
        if (of_likely(!of_load(pin, acquire))) {
            of_store(pin, object, release);
            return pin;
        }
    }
    return NULL;
}

OF_INLINE void of_pin_clear(of_pin *pin)
{
    of_store(pin, NULL, release); /* to of_pins_find and of_pin_take */
}

/* Sets pinned[i] for each objects[i] that a pin names. Their grace period must be over, so that no
 * new pin can come to name them. */
void of_pins_find(void *const *objects, size_t count, bool *pinned);

#endif
