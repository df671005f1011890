/*
 * An entry holds one outcome for one key, in one allocation. Readers find it without a lock, so
 * what they read is atomic, or fixed before it is published.
 *
 *   [optional fields]  of_entry  key  padding  bytes NUL  back-off  cost  reference count
 *
 * The header is 32 bytes, so that it shares a cache line with a short key. The fields that hits do
 * not read lie at the end, where rounding would otherwise waste the space. An optional field is
 * there only where a flag says so.
 */
#ifndef OF_STORE_ENTRY_H
#define OF_STORE_ENTRY_H

#include "store/key.h"
#include "sys/alloc.h"
#include "sys/atomic.h"
#include "sys/list.h"

enum {
    /* These are the optional fields. The times are relaxed atomics, and `tags` and `failure` are
     * guarded by the shard's lock. */
    OF_IDLE_AT = 1,     /* when it is gone unless it is used again */
    OF_REFRESH_AT = 2,  /* when a hit refreshes it; that hit swaps in FOREVER */
    OF_EXPIRE_BY = 4,   /* the latest that a touch can make it expire */
    OF_STALE_LIMIT = 8, /* the longest of its stale windows */
    OF_TAGS = 16,
    OF_FAILURE = 32, /* the remembered failure to reload it */
    OF_FIELDS = 63,

    OF_BOXED = 64,     /* its bytes are an of_box */
    OF_NEGATIVE = 128, /* it is no value, and its data are an of_negative */
};

struct of_entry {
    union {
        struct of_link link; /* while the policy has it: its place in a queue */
        struct {             /* once removed */
            struct of_entry *next;
            const void *pinned_as; /* what a reader's pin would hold */
        } removed;
    };
    /* This is relaxed. Once the entry is stored, it changes under the shard's lock. */
    _Atomic int64_t expires_at;
    uint16_t key_size;
    uint16_t byte_count;
    uint16_t policy; /* the policy's while stored; guarded by the shard's lock */
    uint8_t flags;
    _Atomic uint8_t used; /* set by a hit, for the policy to read; orders nothing */
};

union of_field {
    _Atomic int64_t time;
    struct of_tagset *tags;
    struct of_entry *failure;
};

/* A box stands in for the bytes of an entry whose value lies elsewhere. That is an object, more
 * bytes than byte_count can count, or another entry's value that a load has kept. */
struct of_box {
    void *data;
    size_t size;
    union {
        size_t weight;
        struct of_entry *original; /* of a kept value, with a reference */
    };
    oneflight_destructor *destroy;
};

/* This is the outcome of a load that found no row or failed. */
struct of_negative {
    oneflight_status status;
    int error_code;
    void *object;
    oneflight_destructor *destroy;
    char message[];
};

/* An entry is made from this. */
struct of_value {
    const void *data; /* the bytes to copy; NULL stands for zeros */
    size_t size;
    bool unfilled;  /* the caller fills in the bytes afterwards, and `data` is NULL */
    bool is_object; /* only then is the rest used */
    void *object;
    size_t weight;
    oneflight_destructor *destroy;
};

/* These return an entry with one reference and the optional `fields`. Without memory they return
 * NULL, and an object is then still the caller's. */
struct of_entry *of_entry_new(const oneflight_allocator *allocator, const struct of_key *key,
                              const struct of_value *value, unsigned fields);
struct of_entry *of_entry_new_negative(const oneflight_allocator *allocator,
                                       const struct of_key *key, const char *message,
                                       unsigned fields);
struct of_entry *of_entry_new_kept(const oneflight_allocator *allocator, struct of_entry *value,
                                   unsigned fields);

/* These two are for an entry that no other thread knows, and may move it. Without memory they
 * return false and leave it as it was. */

/* If any of the fields is new to the entry, all that it has are unset afterwards. An entry with
 * 64 KiB of bytes or more has room for every field, and so is not copied. */
bool of_entry_add_fields(const oneflight_allocator *allocator, struct of_entry **entry,
                         unsigned fields);
/* Resizes a value of bytes as realloc does, and keeps a NUL behind them. */
bool of_entry_resize(const oneflight_allocator *allocator, struct of_entry **entry, size_t size);

void of_entry_retain(struct of_entry *entry);

/* The last release may run a destructor, so no lock may be held then. NULL is ignored. */
void of_entry_release(const oneflight_allocator *allocator, struct of_entry *entry);

/* Returns the entry that first had this value. That is the entry itself, unless a load has kept the
 * value. */
struct of_entry *of_entry_original(struct of_entry *entry);
bool of_entry_is_object(struct of_entry *entry);
oneflight_destructor *of_entry_destructor(struct of_entry *entry);

static inline bool of_entry_has_destructor(struct of_entry *entry)
{
    return entry->flags & (OF_BOXED | OF_NEGATIVE) && of_entry_destructor(entry);
}

/* These return what an entry counts toward max_bytes, which saturates at SIZE_MAX. */
size_t of_charge(size_t key_size, size_t weight, size_t tag_charge);
size_t of_entry_charge_in_full(struct of_entry *entry);

static inline size_t of_entry_charge(struct of_entry *entry)
{
    if (entry->flags & (OF_BOXED | OF_NEGATIVE | OF_TAGS))
        return of_entry_charge_in_full(entry);
    return (size_t)ONEFLIGHT_ENTRY_OVERHEAD + entry->key_size + entry->byte_count;
}

static inline char *of_entry_key(struct of_entry *entry)
{
    return (char *)(entry + 1);
}

OF_INLINE uint64_t of_entry_hash(struct of_entry *entry, uint64_t seed)
{
    return of_hash(seed, of_entry_key(entry), entry->key_size);
}

static inline char *of_entry_bytes(struct of_entry *entry)
{
    return (char *)entry + of_round_up(sizeof *entry + entry->key_size, OF_MALLOC_ALIGN);
}

static inline struct of_box *of_entry_box(struct of_entry *entry)
{
    return (void *)of_entry_bytes(entry);
}

static inline void *of_entry_data(struct of_entry *entry)
{
    return entry->flags & OF_BOXED ? of_entry_box(entry)->data : of_entry_bytes(entry);
}

static inline size_t of_entry_size(struct of_entry *entry)
{
    return entry->flags & OF_BOXED ? of_entry_box(entry)->size : entry->byte_count;
}

static inline struct of_negative *of_entry_negative(struct of_entry *entry)
{
    return of_entry_data(entry);
}

static inline bool of_is_value(const struct of_entry *entry)
{
    return entry && !(entry->flags & OF_NEGATIVE);
}

static inline int64_t of_expiry(const struct of_entry *entry)
{
    return of_atomic_load(&entry->expires_at, relaxed);
}

/* ---- Optional fields ---- */

OF_INLINE unsigned of_field_count(unsigned flags)
{
    const uint32_t bits_in = 0x32212110; /* a digit for each number from 0 to 7 */
    return (bits_in >> 4 * (flags & 7) & 3) + (bits_in >> 4 * (flags >> 3 & 7) & 3);
}

/* The entry must have that field. */
OF_INLINE union of_field *of_field(struct of_entry *entry, unsigned which)
{
    return (union of_field *)(void *)entry - 1 - of_field_count(entry->flags & (which - 1));
}

/* Returns FOREVER if the entry lacks that field. */
OF_INLINE int64_t of_entry_time(struct of_entry *entry, unsigned which)
{
    return entry->flags & which ? of_atomic_load(&of_field(entry, which)->time, relaxed)
                                : ONEFLIGHT_FOREVER;
}

/* Does nothing if the entry lacks that field. */
static inline void of_entry_set_time(struct of_entry *entry, unsigned which, int64_t time)
{
    if (entry->flags & which)
        of_atomic_store(&of_field(entry, which)->time, time, relaxed);
}

static inline struct of_tagset *of_entry_tags(struct of_entry *entry)
{
    return entry->flags & OF_TAGS ? of_field(entry, OF_TAGS)->tags : NULL;
}

static inline struct of_entry *of_entry_failure(struct of_entry *entry)
{
    return entry->flags & OF_FAILURE ? of_field(entry, OF_FAILURE)->failure : NULL;
}

/* ---- The fields behind the bytes ---- */

static inline _Atomic uint32_t *of_entry_references(struct of_entry *entry)
{
    /* A NUL, the back-off and the cost come first. */
    return (void *)(of_entry_bytes(entry) + of_round_up((size_t)entry->byte_count + 4, 4));
}

/* This is what loading it cost. It is 0 if that is unknown, and otherwise 1 plus OF_COST_STEPS for
 * each doubling from a nanosecond. */
static inline uint16_t *of_entry_cost(struct of_entry *entry)
{
    return (uint16_t *)(void *)of_entry_references(entry) - 1;
}

/* lifetime.c explains this. It is guarded by the shard's lock. */
static inline uint8_t *of_entry_backoff(struct of_entry *entry)
{
    return (uint8_t *)of_entry_cost(entry) - 1;
}

enum { OF_COST_STEPS = 256 };

static inline uint16_t of_cost_encode(oneflight_duration cost)
{
    uint64_t nanoseconds = cost > 0 ? (uint64_t)cost : 1;
    int zeros = __builtin_clzll(nanoseconds);
    /* The eight bits after the leading one stand in for the logarithm's fraction. */
    return (uint16_t)(1 + (63 - zeros) * OF_COST_STEPS + (int)(nanoseconds << zeros >> 55 & 0xff));
}

/* Returns 0 for an unknown cost. */
static inline oneflight_duration of_cost_decode(uint16_t cost)
{
    unsigned steps = cost - 1U;
    uint64_t leading = (uint64_t)(OF_COST_STEPS + steps % OF_COST_STEPS) << 55;
    return cost ? (oneflight_duration)(leading >> (63 - steps / OF_COST_STEPS)) : 0;
}

/* This is all that a hit tells the policy. It writes only if the entry lacks the mark, so the
 * readers of a hot entry keep sharing its cache line. */
static inline void of_entry_mark_used(struct of_entry *entry, uint8_t mark)
{
    if (atomic_load_explicit(&entry->used, memory_order_relaxed) != mark)
        atomic_store_explicit(&entry->used, mark, memory_order_relaxed);
}

/* ---- Lists of removed entries ---- */

/* All zeros is an empty list. */
struct of_entries {
    struct of_entry *first, *last;
    size_t count;
};

static inline void of_entries_splice(struct of_entries *entries, struct of_entries more)
{
    if (!more.count)
        return;
    if (entries->count)
        entries->last->removed.next = more.first;
    else
        entries->first = more.first;
    entries->last = more.last;
    entries->count += more.count;
}

static inline void of_entries_push(struct of_entries *entries, struct of_entry *entry)
{
    of_entries_splice(entries, (struct of_entries){entry, entry, 1});
}

static inline struct of_entry *of_entries_pop(struct of_entries *entries)
{
    if (!entries->count)
        return NULL;
    struct of_entry *entry = entries->first;
    if (--entries->count)
        entries->first = entry->removed.next;
    return entry;
}

#endif
