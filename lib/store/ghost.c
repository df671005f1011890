/*
 * A bucket is one word of four 16-bit cells, the newest lowest. A cell is a nonzero fingerprint
 * above a note. Buckets lie in small pages, so that no call allocates or clears much memory and
 * a small partition wastes little.
 */
#include "store/ghost.h"

#include "sys/compiler.h"

enum { CELL_BITS = 16, BUCKET_CELLS = 4, PAGE_BUCKETS = 128 };

#define PAGE_BYTES (PAGE_BUCKETS * sizeof(uint64_t))
#define NOTE_MASK ((1U << OF_GHOST_NOTE_BITS) - 1)
#define EACH_CELL UINT64_C(0x0001000100010001)
#define MAX_BUCKETS (UINT32_C(1) << 30)

void of_ghost_resize(struct of_ghost *ghost, size_t notes)
{
    size_t buckets = (notes + BUCKET_CELLS - 1) / BUCKET_CELLS;
    ghost->buckets = buckets < MAX_BUCKETS ? (uint32_t)buckets : MAX_BUCKETS;
    ghost->mask = 0;
    while (ghost->mask + 1 < ghost->buckets)
        ghost->mask = ghost->mask * 2 + 1;
}

static bool move_directory(struct of_ghost *ghost, const oneflight_allocator *allocator,
                           uint32_t room)
{
    uint64_t **pages = NULL;
    if (room) {
        pages = of_allocate(allocator, room * sizeof *pages);
        if (!pages)
            return false;
        of_copy(pages, ghost->pages, ghost->page_count * sizeof *pages);
    }
    if (ghost->pages)
        of_deallocate(allocator, ghost->pages, ghost->page_room * sizeof *pages);
    ghost->pages = pages;
    ghost->page_room = room;
    return true;
}

static uint32_t pages_wanted(const struct of_ghost *ghost)
{
    return (ghost->buckets + PAGE_BUCKETS - 1) / PAGE_BUCKETS;
}

bool of_ghost_is_settled(const struct of_ghost *ghost)
{
    return ghost->page_count == pages_wanted(ghost) && ghost->page_room == ghost->page_count;
}

bool of_ghost_settle(struct of_ghost *ghost, const oneflight_allocator *allocator)
{
    uint32_t wanted = pages_wanted(ghost);
    if (ghost->page_count > wanted) {
        of_deallocate(allocator, ghost->pages[--ghost->page_count], PAGE_BYTES);
        return true;
    }
    if (ghost->page_room != wanted)
        return move_directory(ghost, allocator, wanted);
    if (ghost->page_count == wanted)
        return false;
    uint64_t *page = of_allocate(allocator, PAGE_BYTES);
    if (page)
        ghost->pages[ghost->page_count++] = memset(page, 0, PAGE_BYTES);
    return page != NULL;
}

/* Linear hashing. Under a byte limit the size changes all the time, and this way only the keys of
 * the buckets that come or go are displaced. False if the bucket has no page yet. */
OF_INLINE bool find_bucket(const struct of_ghost *ghost, uint64_t hash, uint64_t **bucket)
{
    uint32_t index = (uint32_t)(hash >> 32) & ghost->mask, folded = index & ghost->mask >> 1;
    index = index < ghost->buckets ? index : folded;
    if (of_unlikely(index / PAGE_BUCKETS >= ghost->page_count))
        return false;
    *bucket = &ghost->pages[index / PAGE_BUCKETS][index % PAGE_BUCKETS];
    return true;
}

static uint64_t ghost_print(uint64_t hash)
{
    uint64_t print = (uint16_t)hash & ~NOTE_MASK;
    return print > OF_GHOST_MARK ? print : print | OF_GHOST_MARK << 1;
}

OF_HOT void of_ghost_expect(const struct of_ghost *ghost, uint64_t hash)
{
    uint64_t *bucket;
    if (find_bucket(ghost, hash, &bucket))
        of_prefetch_to_write(bucket);
}

OF_HOT void of_ghost_put(struct of_ghost *ghost, uint64_t hash, unsigned note)
{
    uint64_t *bucket;
    if (find_bucket(ghost, hash, &bucket))
        *bucket = *bucket << CELL_BITS | ghost_print(hash) | note;
}

OF_HOT int of_ghost_take(struct of_ghost *ghost, uint64_t hash, unsigned either)
{
    uint64_t *bucket;
    if (!find_bucket(ghost, hash, &bucket))
        return OF_GHOST_NONE;
    /* Compares all four at once: a branch for each would be mispredicted. The subtraction borrows
     * only from an equal cell, so the lowest flag, which is the newest match, is always true. */
    uint64_t unequal =
        (*bucket ^ EACH_CELL * ghost_print(hash)) & ~(EACH_CELL * (NOTE_MASK | either));
    uint64_t flags = (unequal - EACH_CELL) & ~unequal & (EACH_CELL << (CELL_BITS - 1));
    if (!flags)
        return OF_GHOST_NONE;
    int shift = __builtin_ctzll(flags) - (CELL_BITS - 1);
    uint64_t cell = (uint16_t)(*bucket >> shift);
    *bucket ^= cell << shift;
    return (int)((cell & NOTE_MASK) | ((cell ^ hash) & either));
}
