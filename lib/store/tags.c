#include "store/tags.h"

#include "sys/hash.h"

struct of_tag {
    struct of_chain_node node;
    struct of_link members;
    size_t holders; /* memberships, in the index or not */
    char name[];
};

void of_tags_init(struct of_tags *tags, const oneflight_allocator *allocator, uint64_t seed)
{
    *tags = (struct of_tags){.allocator = allocator, .seed = seed};
    of_mutex_init(&tags->lock);
}

void of_tags_destroy(struct of_tags *tags)
{
    of_mutex_destroy(&tags->lock);
}

size_t of_tags_charge(const char *const *names, size_t count)
{
    size_t charge = 0;
    for (size_t i = 0; i < count; i++)
        charge += ONEFLIGHT_TAG_OVERHEAD + strlen(names[i]);
    return charge;
}

static size_t tag_size(const char *name)
{
    return sizeof(struct of_tag) + strlen(name) + 1;
}

static size_t set_size(size_t count)
{
    return sizeof(struct of_tagset) + count * sizeof(struct of_membership);
}

static struct of_chains *chains_for(struct of_tags *tags, uint64_t hash)
{
    return &tags->by_name[of_shard_index(hash)];
}

static struct of_tag *find_locked(struct of_tags *tags, const char *name, uint64_t hash)
    OF_REQUIRES(tags->lock)
{
    for (struct of_chain_node *node = *of_chain(chains_for(tags, hash), hash); node;
         node = node->next) {
        struct of_tag *tag = OF_CONTAINER(node, struct of_tag, node);
        if (node->hash == hash && strcmp(tag->name, name) == 0)
            return tag;
    }
    return NULL;
}

static struct of_tag *find_or_add_locked(struct of_tags *tags, const char *name)
    OF_REQUIRES(tags->lock)
{
    size_t length = strlen(name);
    uint64_t hash = of_hash(tags->seed, name, length);
    struct of_tag *tag = find_locked(tags, name, hash);
    if (tag)
        return tag;
    tag = of_allocate(tags->allocator, tag_size(name));
    if (!tag)
        return NULL;
    tag->node.hash = hash;
    tag->holders = 0;
    of_list_init(&tag->members);
    memcpy(tag->name, name, length + 1);
    of_chains_add(chains_for(tags, hash), tags->allocator, &tag->node);
    return tag;
}

static void enrol(struct of_tagset *set, size_t index, struct of_tag *tag, struct of_link *before)
{
    set->members[index] = (struct of_membership){.tag = tag, .set = set};
    of_list_append(before, &set->members[index].link);
    tag->holders++;
}

/* Frees a set whose first `enrolled` memberships are in use. */
static void free_locked(struct of_tags *tags, struct of_tagset *set, size_t enrolled)
    OF_REQUIRES(tags->lock)
{
    for (size_t i = 0; i < enrolled; i++) {
        struct of_tag *tag = set->members[i].tag;
        of_unlink(&set->members[i].link);
        if (--tag->holders == 0) {
            of_chains_remove(chains_for(tags, tag->node.hash), tags->allocator, &tag->node);
            of_deallocate(tags->allocator, tag, tag_size(tag->name));
        }
    }
    of_deallocate(tags->allocator, set, set_size(set->count));
}

static struct of_tagset *allocate_set(struct of_tags *tags, size_t count, uint64_t key_hash,
                                      size_t charge)
{
    struct of_tagset *set = of_allocate(tags->allocator, set_size(count));
    if (set)
        *set = (struct of_tagset){
            .key_hash = key_hash, .charge = charge, .holders = 1, .count = count};
    return set;
}

struct of_tagset *of_tagset_new(struct of_tags *tags, const char *const *names, size_t count,
                                uint64_t key_hash)
{
    struct of_tagset *set = allocate_set(tags, count, key_hash, of_tags_charge(names, count));
    if (!set)
        return NULL;
    of_lock(&tags->lock);
    set->serial = tags->next_serial++;
    for (size_t i = 0; i < count; i++) {
        struct of_tag *tag = find_or_add_locked(tags, names[i]);
        if (!tag) {
            free_locked(tags, set, i);
            set = NULL;
            break;
        }
        enrol(set, i, tag, &tag->members);
    }
    of_unlock(&tags->lock);
    return set;
}

struct of_tagset *of_tagset_copy(struct of_tags *tags, struct of_tagset *original)
{
    struct of_tagset *set =
        allocate_set(tags, original->count, original->key_hash, original->charge);
    if (!set)
        return NULL;
    of_lock(&tags->lock);
    set->serial = original->serial;
    for (size_t i = 0; i < set->count; i++)
        enrol(set, i, original->members[i].tag, &original->members[i].link);
    of_unlock(&tags->lock);
    return set;
}

void of_tagset_retain(struct of_tags *tags, struct of_tagset *set)
{
    of_lock(&tags->lock);
    set->holders++;
    of_unlock(&tags->lock);
}

void of_tagset_release(struct of_tags *tags, struct of_tagset *set)
{
    of_lock(&tags->lock);
    if (--set->holders == 0)
        free_locked(tags, set, set->count);
    of_unlock(&tags->lock);
}

void of_tagset_unindex(struct of_tags *tags, struct of_tagset *set)
{
    of_lock(&tags->lock);
    for (size_t i = 0; i < set->count; i++)
        of_unlink(&set->members[i].link);
    of_unlock(&tags->lock);
}

const char *of_tagset_name(const struct of_tagset *set, size_t index)
{
    return set->members[index].tag->name;
}

uint64_t of_tags_mark(struct of_tags *tags)
{
    of_lock(&tags->lock);
    uint64_t mark = tags->next_serial;
    of_unlock(&tags->lock);
    return mark;
}

struct of_tagset *of_tags_oldest(struct of_tags *tags, const char *name, uint64_t mark,
                                 uint64_t *key_hash)
{
    uint64_t hash = of_hash(tags->seed, name, strlen(name));
    struct of_tagset *oldest = NULL;
    of_lock(&tags->lock);
    const struct of_tag *tag = find_locked(tags, name, hash);
    if (tag && !of_list_empty(&tag->members)) {
        struct of_tagset *set = OF_CONTAINER(tag->members.next, struct of_membership, link)->set;
        if (set->serial < mark) {
            oldest = set;
            *key_hash = set->key_hash;
        }
    }
    of_unlock(&tags->lock);
    return oldest;
}
