/* Notes the keys and tags that are written during a restore. */
#include "store/written.h"

/* ---- Sets of hashes, with linear probing ---- */

enum { FIRST_CAPACITY = 8 };

static uint64_t as_member(uint64_t hash)
{
    return hash + !hash;
}

/* The cell that has the member, or else the free cell where it belongs. */
static uint64_t *cell_for(const struct of_hashes *set, uint64_t member)
{
    size_t mask = set->capacity - 1, index = (size_t)member & mask;
    while (set->cells[index] && set->cells[index] != member)
        index = (index + 1) & mask;
    return &set->cells[index];
}

static bool grow(struct of_hashes *set, const oneflight_allocator *allocator)
{
    struct of_hashes larger = {.count = set->count,
                               .capacity = set->capacity ? 2 * set->capacity : FIRST_CAPACITY};
    larger.cells = of_allocate_zeros(allocator, larger.capacity * sizeof *larger.cells);
    if (!larger.cells)
        return false;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->cells[i])
            *cell_for(&larger, set->cells[i]) = set->cells[i];
    of_hashes_clear(set, allocator);
    *set = larger;
    return true;
}

void of_hashes_add(struct of_hashes *set, const oneflight_allocator *allocator, uint64_t hash)
{
    if (of_hashes_have(set, hash))
        return;
    if (set->count >= set->capacity / 4 * 3 && !grow(set, allocator)) {
        set->incomplete = true;
        return;
    }
    *cell_for(set, as_member(hash)) = as_member(hash);
    set->count++;
}

bool of_hashes_have(const struct of_hashes *set, uint64_t hash)
{
    return set->incomplete || (set->count && *cell_for(set, as_member(hash)));
}

void of_hashes_clear(struct of_hashes *set, const oneflight_allocator *allocator)
{
    if (set->cells)
        of_deallocate(allocator, set->cells, set->capacity * sizeof *set->cells);
    *set = (struct of_hashes){0};
}

/* ---- What has been written ---- */

OF_UNCHECKED_LOCKING void of_written_init(struct of_written *written)
{
    *written = (struct of_written){.restores_begun = 0};
    of_mutex_init(&written->lock);
    of_list_init(&written->restores);
}

void of_written_destroy(struct of_written *written)
{
    of_mutex_destroy(&written->lock);
}

void of_written_add_tag(struct of_written *written, const oneflight_allocator *allocator,
                        uint64_t seed, const char *tag)
{
    if (!atomic_load(&written->keys))
        return;
    OF_LOCK(&written->lock, of_written_lock);
    if (!of_list_empty(&written->restores))
        of_hashes_add(&written->tags, allocator, of_hash(seed, tag, strlen(tag)));
    OF_UNLOCK(&written->lock, of_written_lock);
}

bool of_written_has_a_tag(struct of_written *written, uint64_t seed, const char *const *tags,
                          size_t count)
{
    bool found = false;
    OF_LOCK(&written->lock, of_written_lock);
    for (size_t i = 0; i < count && !found; i++)
        found = of_hashes_have(&written->tags, of_hash(seed, tags[i], strlen(tags[i])));
    OF_UNLOCK(&written->lock, of_written_lock);
    return found;
}
