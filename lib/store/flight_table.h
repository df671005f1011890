/*
 * A shard's flights, as far as the shard has to know them. A flight is listed from its lead until
 * it finishes, and has a deadline until it ends. flight/flight.h explains those two steps.
 */
#ifndef OF_STORE_FLIGHT_TABLE_H
#define OF_STORE_FLIGHT_TABLE_H

#include "store/key.h"
#include "sys/atomic.h"
#include "sys/chain.h"
#include "sys/heap.h"
#include "sys/list.h"

/* A flight's state with its key. With none of the first three, gets may join it. */
enum {
    OF_BEATEN = 1, /* a write has overtaken it */
    OF_ENDED = 2,  /* its outcome is decided */
    OF_SOLO = 4,   /* it is one caller's own, beside the key's flight */
    OF_UNJOINABLE = OF_BEATEN | OF_ENDED | OF_SOLO,

    OF_WAITING = 8,          /* it has had to queue, and has not started */
    OF_JOINED = 16,          /* a get has joined it */
    OF_SHARED = 32,          /* its mutex, condition variable and reference count are in use */
    OF_OUTDATED = 64,        /* a tag that its loader added had been written to since the lead */
    OF_CROWDED = 128,        /* its key has had another flight at the same time */
    OF_UNCHAINED = 256,      /* it cannot be found by its key */
    OF_INHERITED_LOAD = 512, /* it was led before a fork, and counts as finished in this process */
    OF_LED_BY_OBSERVER = 1024
};

struct of_listing {
    struct of_key key;
    struct of_chain_node node;
    struct of_link link;
    /* No later than the next deadline of the flight, or of a waiter that does not watch its own. */
    struct of_heap_node deadline;
    /* It changes under the shard's lock. To a thread without that lock it is a hint. */
    _Atomic unsigned state;
};

static inline unsigned of_listing_state(const struct of_listing *listing)
{
    return atomic_load_explicit(&listing->state, memory_order_relaxed);
}

static inline void of_listing_mark(struct of_listing *listing, unsigned flags)
{
    of_atomic_store(&listing->state, of_listing_state(listing) | flags, relaxed);
}

static inline void of_listing_unmark(struct of_listing *listing, unsigned flags)
{
    of_atomic_store(&listing->state, of_listing_state(listing) & ~flags, relaxed);
}

static inline bool of_is_joinable(const struct of_listing *listing)
{
    return !(of_listing_state(listing) & OF_UNJOINABLE);
}

struct of_flight_table {
    /* Most flights are over before another thread comes to their shard. So a plain one
     * (cache/get.c) is only noted here, and whoever locks the shard next enters it in the three
     * structures below. Only its own finish does not. */
    struct of_listing *lone;
    struct of_link listed;
    struct of_chains by_key;
    struct of_heap deadlines;
    /* No later than the first of those, for a look without the shard's lock. Whoever lowers it goes
     * on to request the cache's alarm, and seq_cst pairs this with the alarm's plan. */
    _Atomic int64_t next_deadline;
    /* The shared flights that were led in this shard and are not yet freed, wherever they are now.
     */
    _Atomic size_t shared;
};

static inline void of_flight_table_init(struct of_flight_table *table)
{
    *table = (struct of_flight_table){.next_deadline = ONEFLIGHT_FOREVER};
    of_list_init(&table->listed);
}

/* Goes through the flights of a key, of any state. `after` is NULL for the first. */
static inline struct of_listing *of_flight_table_next(struct of_flight_table *table,
                                                      const struct of_key *key,
                                                      const struct of_listing *after)
{
    for (struct of_chain_node *node = after ? after->node.next
                                            : *of_chain(&table->by_key, key->hash);
         node; node = node->next) {
        struct of_listing *listing = OF_CONTAINER(node, struct of_listing, node);
        if (node->hash == key->hash && of_key_equals(key, listing->key.data, listing->key.size))
            return listing;
    }
    return NULL;
}

/* The one flight of the key that gets may join, or NULL. */
static inline struct of_listing *of_flight_table_find(struct of_flight_table *table,
                                                      const struct of_key *key)
{
    struct of_listing *listing = NULL;
    do
        listing = of_flight_table_next(table, key, listing);
    while (listing && !of_is_joinable(listing));
    return listing;
}

static inline void of_flight_table_expect_deadline(struct of_flight_table *table, int64_t time)
{
    if (of_unlikely(time < atomic_load_explicit(&table->next_deadline, memory_order_relaxed)))
        of_atomic_store(&table->next_deadline, time, seq_cst);
}

static inline void of_flight_table_schedule(struct of_flight_table *table,
                                            struct of_listing *listing, int64_t time)
{
    of_heap_add(&table->deadlines, &listing->deadline, time);
    of_flight_table_expect_deadline(table, time);
}

static inline void of_flight_table_reschedule(struct of_flight_table *table,
                                              struct of_listing *listing, int64_t time)
{
    of_heap_remove(&table->deadlines, &listing->deadline);
    of_flight_table_schedule(table, listing, time);
}

/* The listing's key and state must be set. */
static inline void of_flight_table_add(struct of_flight_table *table, struct of_listing *listing,
                                       int64_t deadline, const oneflight_allocator *allocator)
{
    unsigned state = of_listing_state(listing);
    of_list_append(&table->listed, &listing->link);
    if (of_likely(!(state & OF_ENDED)))
        of_flight_table_schedule(table, listing, deadline);
    listing->node.hash = listing->key.hash;
    if (of_likely(!(state & OF_UNCHAINED)))
        of_chains_add(&table->by_key, allocator, &listing->node, OF_CHAINS_FAST);
}

static inline void of_flight_table_end(struct of_flight_table *table, struct of_listing *listing)
{
    of_listing_mark(listing, OF_ENDED);
    of_heap_remove(&table->deadlines, &listing->deadline);
}

/* The flight stays listed, but is no longer found by its key. */
static inline void of_flight_table_unchain(struct of_flight_table *table,
                                           struct of_listing *listing,
                                           const oneflight_allocator *allocator)
{
    if (!(of_listing_state(listing) & OF_UNCHAINED))
        of_chains_remove(&table->by_key, allocator, &listing->node, OF_CHAINS_FAST);
    of_listing_mark(listing, OF_UNCHAINED);
}

/* Its deadline must be gone. */
static inline void of_flight_table_remove(struct of_flight_table *table, struct of_listing *listing,
                                          const oneflight_allocator *allocator)
{
    if (of_likely(!(of_listing_state(listing) & OF_UNCHAINED)))
        of_chains_remove(&table->by_key, allocator, &listing->node, OF_CHAINS_FAST);
    of_unlink(&listing->link);
}

/* The table must have no lone flight. */
OF_INLINE void of_flight_table_add_plain(struct of_flight_table *table, struct of_listing *listing,
                                         int64_t deadline)
{
    table->lone = listing;
    listing->deadline.time = deadline;
    of_flight_table_expect_deadline(table, deadline);
}

void of_flight_table_enter_lone(struct of_flight_table *table,
                                const oneflight_allocator *allocator);
void of_flight_table_drop(struct of_flight_table *table, struct of_listing *listing,
                          const oneflight_allocator *allocator);

/* Ends and removes a flight that no other thread knows. */
OF_INLINE void of_flight_table_drop_plain(struct of_flight_table *table, struct of_listing *listing,
                                          const oneflight_allocator *allocator)
{
    if (of_likely(table->lone == listing))
        table->lone = NULL;
    else
        of_flight_table_drop(table, listing, allocator);
}

/* For shards that split or merge. */
static inline void of_flight_table_move(struct of_flight_table *from, struct of_flight_table *to,
                                        struct of_listing *listing,
                                        const oneflight_allocator *allocator)
{
    of_heap_remove(&from->deadlines, &listing->deadline);
    of_flight_table_remove(from, listing, allocator);
    of_flight_table_add(to, listing, listing->deadline.time, allocator);
}

#endif
