/*
 * An entry: one outcome for one key, in one allocation. Readers may find it without a lock, so
 * what they read is fixed before it is published.
 *
 *   [of_shield]  [of_box]  of_entry  key  padding  value NUL  padding  reference count
 *
 * The bracketed parts exist only where a flag says so. The header is 32 bytes, so that it shares a
 * cache line with a short key; the count, which hits leave alone, goes in the slack at the end.
 */
#ifndef OF_STORE_ENTRY_H
#define OF_STORE_ENTRY_H

#include "sys/alloc.h"
#include "sys/list.h"

#include <stdatomic.h>

enum {
    OF_ENTRY_BOXED = 1,    /* has an of_box */
    OF_ENTRY_OBJECT = 2,   /* the value is the box's object */
    OF_ENTRY_SHIELDED = 4, /* has an of_shield */
    OF_ENTRY_NEGATIVE = 8, /* a missing row, or a failure whose message takes the value's place */
};

struct of_entry {
    union {
        struct of_link link; /* while the policy has it: its place in a queue */
        struct {             /* once removed */
            struct of_entry *next;
            uint64_t stamp; /* its hash on the way out of the table, then its grace period */
        } gone;
    };
    int64_t expires_at;
    uint16_t key_size;
    uint16_t small_size; /* the value's size, unless boxed */
    uint16_t policy;     /* the policy's, and 0 when in no queue; guarded by the policy's lock */
    uint8_t flags;
    _Atomic uint8_t visited; /* set by a hit, cleared by the policy; orders nothing */
};

/* For objects, and for values too large for small_size. */
struct of_box {
    _Alignas(max_align_t) void *data;
    size_t size;
    size_t weight;
    oneflight_destructor *destroy;
};

/* For negative entries, and for values that have tags or may be refreshed or served stale. */
struct of_shield {
    /* From this time a hit claims a refresh by swapping in FOREVER. Orders nothing: the claimant
     * looks again under the shard's lock. */
    _Alignas(max_align_t) _Atomic int64_t refresh_at;
    size_t tag_charge;
    oneflight_status status; /* of a negative entry */
    int error_code;
    /* Guarded by the shard's lock: */
    struct of_tagset *tags;
    struct of_entry *failure;   /* the remembered failure to reload this value */
    oneflight_duration backoff; /* the pause after the next refresh that fails */
};

/* What an entry is made from. */
struct of_value {
    const void *data; /* bytes to copy */
    size_t size;
    bool is_object; /* else the rest is unused */
    void *object;
    size_t weight;
    oneflight_destructor *destroy;
};

/* Returns an entry with one reference, or NULL; an object is then still the caller's. `flags` may
 * ask for SHIELDED and NEGATIVE. Bytes with NULL data are zeros. */
struct of_entry *of_entry_new(const oneflight_allocator *allocator, const void *key,
                              size_t key_size, const struct of_value *value, unsigned flags);

void of_entry_retain(struct of_entry *entry);

/* The last release of an object runs its destructor, so no lock may be held then. NULL is ignored.
 */
void of_entry_release(const oneflight_allocator *allocator, struct of_entry *entry);

/* Destroys an object that never became an entry. No lock may be held. */
void of_value_discard(const struct of_value *value);

/* What an entry counts toward max_bytes. */
size_t of_charge(size_t key_size, size_t weight, size_t tag_charge);
size_t of_entry_charge(struct of_entry *entry);

/* Entries in order, linked through gone.next. All zeros is empty. */
struct of_entries {
    struct of_entry *first, *last;
    size_t count;
};

static inline void of_entries_push(struct of_entries *entries, struct of_entry *entry)
{
    entry->gone.next = NULL;
    if (entries->count++)
        entries->last->gone.next = entry;
    else
        entries->first = entry;
    entries->last = entry;
}

static inline struct of_entry *of_entries_pop(struct of_entries *entries)
{
    struct of_entry *entry = entries->first;
    if (entry) {
        entries->first = entry->gone.next;
        entries->count--;
    }
    return entry;
}

static inline char *of_entry_key(struct of_entry *entry)
{
    return (char *)(entry + 1);
}

static inline char *of_entry_bytes(struct of_entry *entry)
{
    return (char *)entry + of_round_up(sizeof *entry + entry->key_size, OF_MALLOC_ALIGN);
}

static inline struct of_box *of_entry_box(struct of_entry *entry)
{
    return (struct of_box *)(void *)entry - 1;
}

/* NULL where it has none. */
static inline struct of_shield *of_entry_shield(struct of_entry *entry)
{
    if (!(entry->flags & OF_ENTRY_SHIELDED))
        return NULL;
    void *behind = entry->flags & OF_ENTRY_BOXED ? (void *)of_entry_box(entry) : (void *)entry;
    return (struct of_shield *)behind - 1;
}

static inline void *of_entry_data(struct of_entry *entry)
{
    return entry->flags & OF_ENTRY_BOXED ? of_entry_box(entry)->data : of_entry_bytes(entry);
}

static inline size_t of_entry_size(struct of_entry *entry)
{
    return entry->flags & OF_ENTRY_BOXED ? of_entry_box(entry)->size : entry->small_size;
}

/* All that a hit tells the policy. It writes only when the bit is clear, so the readers of a hot
 * entry keep sharing its cache line. */
static inline void of_entry_visit(struct of_entry *entry)
{
    if (!atomic_load_explicit(&entry->visited, memory_order_relaxed))
        atomic_store_explicit(&entry->visited, 1, memory_order_relaxed);
}

#endif
