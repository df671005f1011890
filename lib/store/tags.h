/*
 * The index from each tag to the entries and loads that carry it.
 *
 * A tagset holds the tags of one entry or load, and its names never change. It enters and leaves
 * the index only under the lock of its key's shard. So a holder of that lock who finds it in the
 * index can rely on its owner.
 *
 * The index is divided into stripes by the slots of the keys, so that a tag which every key carries
 * does not make all misses meet at one lock. A write by tag goes through all stripes.
 */
#ifndef OF_STORE_TAGS_H
#define OF_STORE_TAGS_H

#include "store/key.h"
#include "store/tag_history.h"
#include "sys/atomic.h"
#include "sys/chain.h"
#include "sys/list.h"
#include "sys/os.h"

OF_LOCK_KIND(of_tags_lock);
OF_LOCK_KIND(of_tag_writes_lock);

enum { OF_TAG_STRIPES = OF_SLOTS < 16 ? 2 : 16 };

struct of_tag_stripe {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    /* There are many tables, so that no rebuild takes long. They are allocated for the first tag.
     */
    struct of_chains *by_name OF_GUARDED_BY(of_tags_lock);
};

struct of_tags {
    /* This number rises when an invalidation or expiry by tag has its cursor in every stripe, and
     * again when it ends. `beginning` is set while one is placing its cursors. Both change under
     * writes_lock, with release for the acquires of readers that have no lock. */
    _Atomic uint64_t writes;
    _Atomic bool beginning;
    const oneflight_allocator *allocator;
    uint64_t seed;
    _Alignas(OF_CACHE_LINE) struct of_mutex writes_lock; /* taken before a stripe's */
    struct of_tag_history history OF_GUARDED_BY(of_tag_writes_lock);
    struct of_tag_stripe stripes[OF_TAG_STRIPES];
};

/* One tag in one stripe. */
struct of_tag {
    struct of_chain_node node OF_GUARDED_BY(of_tags_lock);
    struct of_link members OF_GUARDED_BY(of_tags_lock);
    uint32_t holders OF_GUARDED_BY(of_tags_lock); /* memberships, in the index or not */
    uint16_t writers OF_GUARDED_BY(of_tags_lock); /* the writes by it that are under way */
    uint16_t length;
    bool listed OF_GUARDED_BY(of_tags_lock); /* in the set that is being made */
    char name[];
};

struct of_membership {
    struct of_link link OF_GUARDED_BY(of_tags_lock);
    struct of_tag *tag;
    struct of_tagset *set; /* NULL for the cursor of a write */
};

struct of_tagset {
    /* The owner and `of_load` are guarded by the shard's lock. */
    union {
        struct of_entry *entry;
        oneflight_load *load;
    };
    _Atomic uint32_t references;
    uint32_t count;
    uint32_t declared; /* the first so many came with a request; a loader added the rest */
    uint8_t slot;      /* of its key */
    bool of_load;
    struct of_membership members[];
};

void of_tags_init(struct of_tags *tags, const oneflight_allocator *allocator, uint64_t seed);
void of_tags_destroy(struct of_tags *tags);

static inline bool of_tag_valid(const char *tag)
{
    return tag && strnlen(tag, ONEFLIGHT_MAX_KEY_SIZE + 1) <= ONEFLIGHT_MAX_KEY_SIZE;
}

static inline uint64_t of_tags_writes(struct of_tags *tags)
{
    return of_atomic_load(&tags->writes, acquire);
}

/* These return what the tags count toward max_bytes. The set may be NULL. */
size_t of_names_charge(const char *const *names, size_t count);
size_t of_tagset_charge(const struct of_tagset *set);

static inline const char *of_tagset_name(const struct of_tagset *set, size_t index)
{
    return set->members[index].tag->name;
}

/* What a set is made of, in this order. A tag that comes twice counts once. The sets must be those
 * of the same key. */
struct of_tag_sources {
    /* The declared tags of a set in the index, or NULL. */
    struct of_tagset *inherited;
    /* The last `added_names` of them are not declared. */
    const char *const *names;
    size_t name_count, added_names;
    /* Sets in the index, none of whose tags are declared. */
    struct of_tagset *const *added;
    size_t added_count;
};

/* Returns a set that is in the index, with one reference and no owner; NULL without memory. A write
 * that is under way, and has yet to reach one of the sources, reaches the new set too. */
struct of_tagset *of_tagset_new(struct of_tags *tags, const struct of_tag_sources *sources,
                                unsigned slot);

/* Whether one of its tags may have had a write since of_tags_writes was `writes`. If not, any later
 * write finds the set in the index. */
bool of_tagset_written_since(struct of_tags *tags, const struct of_tagset *set, uint64_t writes);

/* Whether a write by one of its tags is under way, and so may have yet to reach it. */
bool of_tagset_being_written(struct of_tags *tags, const struct of_tagset *set);

static inline void of_tagset_retain(struct of_tagset *set)
{
    atomic_fetch_add_explicit(&set->references, 1, memory_order_relaxed);
}

/* The last holder must find it out of the index. NULL is ignored. */
void of_tagset_release(struct of_tags *tags, struct of_tagset *set);

/* Takes the set out of the index, if it is in. Its names stay readable. */
void of_tagset_unindex(struct of_tags *tags, struct of_tagset *set);

/* An invalidation or expiry by tag that is under way. In each stripe it goes from the newest
 * carrier of its tag to the oldest, so new carriers cannot keep it going. */
struct of_tag_write {
    struct of_membership cursors[OF_TAG_STRIPES]; /* `tag` is NULL where the stripe lacks it */
    unsigned stripe;                              /* it has passed all carriers in those before */
};

void of_tag_write_begin(struct of_tags *tags, const char *name, struct of_tag_write *write);
void of_tag_write_end(struct of_tags *tags, struct of_tag_write *write);

/* Gives the slot of the next carrier's key; false if there is none. */
bool of_tag_write_peek(struct of_tags *tags, struct of_tag_write *write, unsigned *slot);

/* Passes and returns the next carrier, if it is in this slot, whose shard the caller has locked. */
struct of_tagset *of_tag_write_next(struct of_tags *tags, struct of_tag_write *write,
                                    unsigned slot);

#endif
