/* Builds tagsets, and enters them in the index of tags. */
#include "store/tags.h"

#include "sys/hash.h"

#include <assert.h>

enum { NAME_TABLE_BITS = 4 };

#define NAME_TABLES_SIZE (sizeof(struct of_chains) << NAME_TABLE_BITS)

void of_tags_init(struct of_tags *tags, const oneflight_allocator *allocator, uint64_t seed)
{
    *tags = (struct of_tags){.allocator = allocator, .seed = seed};
    of_mutex_init(&tags->writes_lock);
    for (int i = 0; i < OF_TAG_STRIPES; i++)
        of_mutex_init(&tags->stripes[i].lock);
}

OF_UNCHECKED_LOCKING void of_tags_destroy(struct of_tags *tags)
{
    for (int i = 0; i < OF_TAG_STRIPES; i++) {
        struct of_tag_stripe *stripe = &tags->stripes[i];
        if (stripe->by_name)
            of_deallocate(tags->allocator, stripe->by_name, NAME_TABLES_SIZE);
        of_mutex_destroy(&stripe->lock);
    }
    of_tag_history_destroy(&tags->history, tags->allocator);
    of_mutex_destroy(&tags->writes_lock);
}

/* A stripe has a run of slots, so a store and its victim in a large cache use the same one. */
static struct of_tag_stripe *stripe_of(struct of_tags *tags, unsigned slot)
{
    return &tags->stripes[slot * OF_TAG_STRIPES / OF_SLOTS];
}

size_t of_names_charge(const char *const *names, size_t count)
{
    size_t charge = 0;
    for (size_t i = 0; i < count; i++)
        charge += ONEFLIGHT_TAG_OVERHEAD + strlen(names[i]);
    return charge;
}

size_t of_tagset_charge(const struct of_tagset *set)
{
    size_t charge = 0;
    for (size_t i = 0; set && i < set->count; i++)
        charge += (size_t)ONEFLIGHT_TAG_OVERHEAD + set->members[i].tag->length;
    return charge;
}

/* ---- Tags by name ---- */

static size_t tag_size(size_t length)
{
    size_t size = offsetof(struct of_tag, name) + length + 1;
    return size > sizeof(struct of_tag) ? size : sizeof(struct of_tag);
}

static struct of_chains *table_for(struct of_tag_stripe *stripe, uint64_t hash)
    OF_REQUIRES(of_tags_lock)
{
    return &stripe->by_name[hash >> (64 - NAME_TABLE_BITS)];
}

static struct of_tag *find_tag(struct of_tag_stripe *stripe, const char *name, uint64_t hash)
    OF_REQUIRES(of_tags_lock)
{
    struct of_chain_node *node = stripe->by_name ? *of_chain(table_for(stripe, hash), hash) : NULL;
    for (; node; node = node->next) {
        struct of_tag *tag = OF_CONTAINER(node, struct of_tag, node);
        if (node->hash == hash && strcmp(tag->name, name) == 0)
            return tag;
    }
    return NULL;
}

/* A new tag has no holder yet. */
static struct of_tag *find_or_add(struct of_tags *tags, struct of_tag_stripe *stripe,
                                  const char *name) OF_REQUIRES(of_tags_lock)
{
    size_t length = strlen(name);
    uint64_t hash = of_hash(tags->seed, name, length);
    struct of_tag *tag = find_tag(stripe, name, hash);
    if (tag)
        return tag;
    if (!stripe->by_name)
        stripe->by_name = of_allocate_zeros(tags->allocator, NAME_TABLES_SIZE);
    tag = stripe->by_name ? of_allocate(tags->allocator, tag_size(length)) : NULL;
    if (!tag)
        return NULL;
    *tag = (struct of_tag){.node.hash = hash, .length = (uint16_t)length};
    of_list_init(&tag->members);
    memcpy(tag->name, name, length + 1);
    of_chains_add(table_for(stripe, hash), tags->allocator, &tag->node, OF_CHAINS_COMPACT);
    return tag;
}

static void join_tag(struct of_membership *member, struct of_tag *tag, struct of_tagset *set,
                     struct of_link *before) OF_REQUIRES(of_tags_lock)
{
    *member = (struct of_membership){.tag = tag, .set = set};
    of_list_append(before, &member->link);
    tag->holders++;
}

static void leave_tag(struct of_tags *tags, struct of_tag_stripe *stripe,
                      struct of_membership *member) OF_REQUIRES(of_tags_lock)
{
    struct of_tag *tag = member->tag;
    of_unlink(&member->link);
    if (--tag->holders == 0) {
        of_chains_remove(table_for(stripe, tag->node.hash), tags->allocator, &tag->node,
                         OF_CHAINS_COMPACT);
        of_deallocate(tags->allocator, tag, tag_size(tag->length));
    }
}

/* ---- Sets ---- */

static size_t set_size(size_t count)
{
    return sizeof(struct of_tagset) + count * sizeof(struct of_membership);
}

static void free_set(struct of_tags *tags, struct of_tagset *set, size_t capacity)
    OF_REQUIRES(of_tags_lock)
{
    for (size_t i = 0; i < set->count; i++)
        leave_tag(tags, stripe_of(tags, set->slot), &set->members[i]);
    of_deallocate(tags->allocator, set, set_size(capacity));
}

static struct of_tagset *allocate_set(struct of_tags *tags, size_t capacity, unsigned slot)
{
    if (capacity > INT32_MAX / sizeof(struct of_membership))
        return NULL;
    struct of_tagset *set = of_allocate(tags->allocator, set_size(capacity));
    if (set)
        *set = (struct of_tagset){.references = 1, .slot = (uint8_t)slot};
    return set;
}

static void add_member(struct of_tagset *set, struct of_tag *tag, struct of_link *before)
    OF_REQUIRES(of_tags_lock)
{
    if (!tag->listed)
        join_tag(&set->members[set->count++], tag, set, before);
    tag->listed = true;
}

/* Each goes next to its source, on the side that a write reaches later. */
static void add_copies(struct of_tagset *set, struct of_tagset *source, size_t count)
    OF_REQUIRES(of_tags_lock)
{
    for (size_t i = 0; i < count; i++) {
        assert(of_linked(&source->members[i].link));
        add_member(set, source->members[i].tag, &source->members[i].link);
    }
}

static bool add_all(struct of_tags *tags, struct of_tagset *set,
                    const struct of_tag_sources *sources) OF_REQUIRES(of_tags_lock)
{
    if (sources->inherited)
        add_copies(set, sources->inherited, sources->inherited->declared);
    set->declared = set->count;
    for (size_t i = 0; i < sources->name_count; i++) {
        struct of_tag *tag = find_or_add(tags, stripe_of(tags, set->slot), sources->names[i]);
        if (!tag)
            return false;
        add_member(set, tag, &tag->members);
        if (i < sources->name_count - sources->added_names)
            set->declared = set->count;
    }
    for (size_t i = 0; i < sources->added_count; i++)
        add_copies(set, sources->added[i], sources->added[i]->count);
    return true;
}

/* A set's size in memory follows from its count. */
static struct of_tagset *shrink_set(struct of_tags *tags, struct of_tagset *set)
    OF_REQUIRES(of_tags_lock)
{
    struct of_tagset *smaller = allocate_set(tags, set->count, set->slot);
    if (!smaller)
        return NULL;
    smaller->declared = set->declared;
    for (; smaller->count < set->count; smaller->count++) {
        struct of_membership *member = &set->members[smaller->count];
        join_tag(&smaller->members[smaller->count], member->tag, smaller, &member->link);
    }
    return smaller;
}

struct of_tagset *of_tagset_new(struct of_tags *tags, const struct of_tag_sources *sources,
                                unsigned slot)
{
    size_t capacity = sources->name_count + (sources->inherited ? sources->inherited->declared : 0);
    for (size_t i = 0; i < sources->added_count; i++)
        capacity += sources->added[i]->count;
    struct of_tagset *set = allocate_set(tags, capacity, slot);
    if (!set)
        return NULL;
    struct of_tag_stripe *stripe = stripe_of(tags, slot);
    OF_LOCK(&stripe->lock, of_tags_lock);
    bool complete = add_all(tags, set, sources);
    for (size_t i = 0; i < set->count; i++)
        set->members[i].tag->listed = false;
    struct of_tagset *made = set;
    if (!complete || set->count < capacity) {
        made = complete ? shrink_set(tags, set) : NULL;
        free_set(tags, set, capacity);
    }
    OF_UNLOCK(&stripe->lock, of_tags_lock);
    return made;
}

/* It reads only the tags' hashes, which do not change while the set holds them. */
OF_UNCHECKED_LOCKING static uint64_t hash_of_member(const struct of_tagset *set, size_t index)
{
    return set->members[index].tag->node.hash;
}

bool of_tagset_written_since(struct of_tags *tags, const struct of_tagset *set, uint64_t writes)
{
    /* If a write placed its cursor before the set came into the index, it has either still set
     * `beginning` or already raised the number. */
    if (!of_atomic_load(&tags->beginning, acquire) && of_tags_writes(tags) == writes)
        return false;
    bool written = false;
    OF_LOCK(&tags->writes_lock, of_tag_writes_lock);
    for (size_t i = 0; i < set->count && !written; i++)
        written = of_tag_history_since(&tags->history, hash_of_member(set, i), writes);
    OF_UNLOCK(&tags->writes_lock, of_tag_writes_lock);
    return written;
}

bool of_tagset_being_written(struct of_tags *tags, const struct of_tagset *set)
{
    bool written = false;
    struct of_tag_stripe *stripe = stripe_of(tags, set->slot);
    OF_LOCK(&stripe->lock, of_tags_lock);
    for (size_t i = 0; i < set->count && !written; i++)
        written = set->members[i].tag->writers > 0;
    OF_UNLOCK(&stripe->lock, of_tags_lock);
    return written;
}

void of_tagset_release(struct of_tags *tags, struct of_tagset *set)
{
    /* Every holder's release goes to the last one's acquire. */
    if (!set || of_atomic_fetch_sub(&set->references, 1, acq_rel) != 1)
        return;
    struct of_tag_stripe *stripe = stripe_of(tags, set->slot);
    OF_LOCK(&stripe->lock, of_tags_lock);
    assert(!set->count || !of_linked(&set->members[0].link));
    free_set(tags, set, set->count);
    OF_UNLOCK(&stripe->lock, of_tags_lock);
}

void of_tagset_unindex(struct of_tags *tags, struct of_tagset *set)
{
    struct of_tag_stripe *stripe = stripe_of(tags, set->slot);
    OF_LOCK(&stripe->lock, of_tags_lock);
    for (size_t i = 0; i < set->count; i++)
        of_unlink(&set->members[i].link);
    OF_UNLOCK(&stripe->lock, of_tags_lock);
}

/* ---- Writes ---- */

void of_tag_write_begin(struct of_tags *tags, const char *name, struct of_tag_write *write)
{
    uint64_t hash = of_hash(tags->seed, name, strlen(name));
    write->stripe = 0;
    OF_LOCK(&tags->writes_lock, of_tag_writes_lock);
    of_atomic_store(&tags->beginning, true, release);
    for (int i = 0; i < OF_TAG_STRIPES; i++) {
        struct of_tag_stripe *stripe = &tags->stripes[i];
        OF_LOCK(&stripe->lock, of_tags_lock);
        struct of_tag *tag = write->cursors[i].tag = find_tag(stripe, name, hash);
        if (tag) {
            join_tag(&write->cursors[i], tag, NULL, &tag->members);
            tag->writers++;
        }
        OF_UNLOCK(&stripe->lock, of_tags_lock);
    }
    uint64_t number = of_atomic_fetch_add(&tags->writes, 1, release) + 1;
    of_tag_history_record(&tags->history, tags->allocator, hash, number);
    of_atomic_store(&tags->beginning, false, release);
    OF_UNLOCK(&tags->writes_lock, of_tag_writes_lock);
}

void of_tag_write_end(struct of_tags *tags, struct of_tag_write *write)
{
    bool had_carriers = false;
    for (int i = 0; i < OF_TAG_STRIPES; i++) {
        struct of_tag_stripe *stripe = &tags->stripes[i];
        struct of_membership *cursor = &write->cursors[i];
        if (!cursor->tag)
            continue;
        had_carriers = true;
        OF_LOCK(&stripe->lock, of_tags_lock);
        cursor->tag->writers--;
        leave_tag(tags, stripe, cursor);
        OF_UNLOCK(&stripe->lock, of_tags_lock);
    }
    if (!had_carriers)
        return;
    /* The new number tells the gets that come after this write from those that came during it. */
    OF_LOCK(&tags->writes_lock, of_tag_writes_lock);
    of_atomic_fetch_add(&tags->writes, 1, release);
    OF_UNLOCK(&tags->writes_lock, of_tag_writes_lock);
}

static struct of_membership *next_carrier(struct of_membership *cursor) OF_REQUIRES(of_tags_lock)
{
    for (struct of_link *link = cursor->link.prev; link != &cursor->tag->members;
         link = link->prev) {
        struct of_membership *member = OF_CONTAINER(link, struct of_membership, link);
        if (member->set)
            return member;
    }
    return NULL;
}

bool of_tag_write_peek(struct of_tags *tags, struct of_tag_write *write, unsigned *slot)
{
    for (; write->stripe < OF_TAG_STRIPES; write->stripe++) {
        struct of_tag_stripe *stripe = &tags->stripes[write->stripe];
        struct of_membership *cursor = &write->cursors[write->stripe];
        if (!cursor->tag)
            continue;
        OF_LOCK(&stripe->lock, of_tags_lock);
        const struct of_membership *next = next_carrier(cursor);
        if (next)
            *slot = next->set->slot;
        OF_UNLOCK(&stripe->lock, of_tags_lock);
        if (next)
            return true;
    }
    return false;
}

struct of_tagset *of_tag_write_next(struct of_tags *tags, struct of_tag_write *write, unsigned slot)
{
    struct of_tag_stripe *stripe = &tags->stripes[write->stripe];
    struct of_membership *cursor = &write->cursors[write->stripe];
    OF_LOCK(&stripe->lock, of_tags_lock);
    struct of_membership *next = next_carrier(cursor);
    struct of_tagset *set = next && next->set->slot == slot ? next->set : NULL;
    if (set) {
        of_unlink(&cursor->link);
        of_list_append(&next->link, &cursor->link);
    }
    OF_UNLOCK(&stripe->lock, of_tags_lock);
    return set;
}
