/*
 * An arena is a heap with boundary tags and segregated fits.
 *
 * Its segments are tiled with blocks. A block that is not in use is a gap: a dirty one if its pages
 * may be resident, and a clean one if they were never touched or have been given back. These hold
 * whenever the arena is unlocked:
 *
 *   - Two gaps of the same kind are never neighbours, because freeing merges them.
 *   - A header has the state of the block before it, and a gap ends with its size. So both
 *     neighbours of a block can be found.
 *   - Each gap is in the bin for its kind and size.
 */
#include "sys/arena.h"

#include "sys/fork.h"
#include "sys/segment.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

enum {
    ARENAS = 16,
    SMALLEST_BLOCK = 32,
    LARGEST_SEGMENT = 2 * OF_ARENA_LARGEST,
    /* Each huge page that is still being filled takes this many bytes in use to justify it. The
     * unused parts of such pages then add at most a sixteenth. */
    BYTES_PER_OPEN_HUGE_PAGE = 32 * 1024 * 1024,
    /* An arena with a clean gap of this size counts as still growing. */
    OPEN_GAP = 256 * 1024,
    /* Gaps of this many bytes in all are never worth a trim. */
    KEPT_BYTES = 2 * 1024 * 1024,

    /* Each size below 2^EXACT_BITS has a bin, and from there on each doubling has 2^STEP_BITS. */
    EXACT_BITS = 10,
    STEP_BITS = 4,
    EXACT_BINS = (1 << EXACT_BITS) / OF_ARENA_GRANULE,
    BIN_WORDS = 6,
    BINS = 64 * BIN_WORDS,
    /* A search looks at this many gaps of a bin, so that its time is bounded. */
    GAPS_TRIED = 8,
};

enum state { DIRTY, CLEAN, IN_USE, SEGMENT_EDGE };

struct block {
    /* These two stay fixed while the block is in use, so its user may read them without a lock. */
    uint32_t size;  /* with the header */
    uint16_t owner; /* the `owner` of its arena */
    uint8_t state, state_before;
    struct block *next, *previous; /* in its bin; a block that is in use has its data here */
};

static_assert(offsetof(struct block, next) == OF_ARENA_HEADER, "the header has its stated size");
static_assert(LARGEST_SEGMENT < 1L << (EXACT_BITS + ((BINS - 1 - EXACT_BINS) >> STEP_BITS)),
              "every gap has a bin");
static_assert(sizeof(struct block) + sizeof(uint32_t) <= SMALLEST_BLOCK, "a gap fits any block");

/* Where the first block of a segment begins, so that its data are aligned. */
enum { FIRST_BLOCK = 3 * OF_ARENA_GRANULE - OF_ARENA_HEADER };
static_assert(sizeof(struct of_segment) <= FIRST_BLOCK, "the first block follows the header");

struct bins {
    /* A bit is set for each bin that has a gap. Other threads read these without the
     * lock, as a hint, so they have a cache line to themselves. */
    _Alignas(64) _Atomic uint64_t filled[BIN_WORDS];
    struct block **first; /* of each bin */
};

OF_LOCK_KIND(of_arena_lock);

struct arena {
    _Alignas(64) struct of_mutex lock;
    /* These change under the lock, and without it are hints. */
    _Atomic size_t used_bytes, dirty_bytes;
    /* Its index, plus ARENAS for each time that a forked child has had to begin it anew. */
    uint16_t owner;
    bool has_huge_pages OF_GUARDED_BY(of_arena_lock);
    size_t mapped_bytes OF_GUARDED_BY(of_arena_lock);
    struct of_link segments OF_GUARDED_BY(of_arena_lock);
    struct bins gaps[2]; /* the dirty ones and the clean ones; they change under the lock */
};

static struct arena arenas[ARENAS];
/* These lie apart, so that an arena which is never used touches no page for them. */
static struct block *first_gaps[ARENAS][2][BINS];

/* What the last trim left. These are hints, and order nothing. */
static _Atomic size_t dirty_after_trim, used_after_trim;

static size_t read_count(_Atomic size_t *count)
{
    return atomic_load_explicit(count, memory_order_relaxed);
}

/* The arithmetic wraps, so `added` may stand for a negative number. */
static void add_to_count(_Atomic size_t *count, size_t added) OF_REQUIRES(of_arena_lock)
{
    atomic_store_explicit(count, read_count(count) + added, memory_order_relaxed);
}

static void count_bytes(size_t *used, size_t *dirty)
{
    *used = *dirty = 0;
    for (int i = 0; i < ARENAS; i++) {
        *used += read_count(&arenas[i].used_bytes);
        *dirty += read_count(&arenas[i].dirty_bytes);
    }
}

/* ---- Blocks ---- */

static size_t block_size_for(size_t size)
{
    size = (size + OF_ARENA_HEADER + OF_ARENA_GRANULE - 1) / OF_ARENA_GRANULE * OF_ARENA_GRANULE;
    return size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size;
}

static struct block *block_of(void *memory)
{
    return (void *)((char *)memory - OF_ARENA_HEADER);
}

static struct block *block_after(struct block *block)
{
    return (void *)((char *)block + block->size);
}

static uint32_t *size_before(struct block *block)
{
    return (uint32_t *)(void *)block - 1;
}

static struct block *gap_before(struct block *block)
{
    return (void *)((char *)block - *size_before(block));
}

static void set_state(struct block *block, enum state state)
{
    block->state = block_after(block)->state_before = (uint8_t)state;
}

/* ---- Bins ---- */

static unsigned bin_for(size_t size)
{
    if (size < 1 << EXACT_BITS)
        return (unsigned)size / OF_ARENA_GRANULE;
    unsigned top_bit = 31 - (unsigned)__builtin_clz((unsigned)size);
    unsigned step = (unsigned)(size >> (top_bit - STEP_BITS)) % (1 << STEP_BITS);
    return EXACT_BINS + ((top_bit - EXACT_BITS) << STEP_BITS) + step;
}

/* Returns the first bin from `bin` on that has a gap, or BINS. */
static unsigned first_filled(struct bins *bins, unsigned bin)
{
    uint64_t wanted = UINT64_MAX << bin % 64;
    for (unsigned word = bin / 64; word < BIN_WORDS; word++, wanted = UINT64_MAX) {
        uint64_t found = atomic_load_explicit(&bins->filled[word], memory_order_relaxed) & wanted;
        if (found)
            return 64 * word + (unsigned)__builtin_ctzll(found);
    }
    return BINS;
}

static void toggle_filled(struct bins *bins, unsigned bin) OF_REQUIRES(of_arena_lock)
{
    _Atomic uint64_t *word = &bins->filled[bin / 64];
    uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    atomic_store_explicit(word, bits ^ UINT64_C(1) << bin % 64, memory_order_relaxed);
}

/* Returns a gap of about the smallest size that is enough, or NULL. */
static struct block *find_gap(struct bins *bins, size_t size) OF_REQUIRES(of_arena_lock)
{
    unsigned bin = bin_for(size);
    struct block *gap = bins->first[bin];
    for (int tried = 0; gap && tried < GAPS_TRIED; tried++, gap = gap->next)
        if (gap->size >= size)
            return gap;
    bin = first_filled(bins, bin + 1);
    return bin < BINS ? bins->first[bin] : NULL;
}

static void file_gap(struct arena *arena, struct block *gap, enum state kind)
    OF_REQUIRES(of_arena_lock)
{
    struct bins *bins = &arena->gaps[kind];
    unsigned bin = bin_for(gap->size);
    set_state(gap, kind);
    *size_before(block_after(gap)) = gap->size;
    gap->previous = NULL;
    gap->next = bins->first[bin];
    if (gap->next)
        gap->next->previous = gap;
    else
        toggle_filled(bins, bin);
    bins->first[bin] = gap;
    if (kind == DIRTY)
        add_to_count(&arena->dirty_bytes, gap->size);
}

static void unfile_gap(struct arena *arena, struct block *gap) OF_REQUIRES(of_arena_lock)
{
    assert(gap->state == DIRTY || gap->state == CLEAN);
    struct bins *bins = &arena->gaps[gap->state];
    unsigned bin = bin_for(gap->size);
    if (gap->next)
        gap->next->previous = gap->previous;
    if (gap->previous)
        gap->previous->next = gap->next;
    else
        bins->first[bin] = gap->next;
    if (!bins->first[bin])
        toggle_filled(bins, bin);
    if (gap->state == DIRTY)
        add_to_count(&arena->dirty_bytes, -(size_t)gap->size);
}

/* ---- Merging and splitting ---- */

/* Extends a block that is in no bin over the gaps of that kind on either side. */
static struct block *absorb_gaps(struct arena *arena, struct block *block, enum state kind)
    OF_REQUIRES(of_arena_lock)
{
    struct block *after = block_after(block);
    if (after->state == kind) {
        unfile_gap(arena, after);
        block->size += after->size;
    }
    if (block->state_before != kind)
        return block;
    struct block *before = gap_before(block);
    unfile_gap(arena, before);
    before->size += block->size;
    return before;
}

static void make_gap(struct arena *arena, struct block *block, enum state kind)
    OF_REQUIRES(of_arena_lock)
{
    file_gap(arena, absorb_gaps(arena, block, kind), kind);
}

/* Puts the first `size` bytes of a block that is in no bin to use. The rest becomes a gap of that
 * kind, if it is large enough for one. */
static void use_front(struct arena *arena, struct block *block, size_t size, enum state kind)
    OF_REQUIRES(of_arena_lock)
{
    uint32_t left = block->size - (uint32_t)size;
    if (left >= SMALLEST_BLOCK)
        block->size = (uint32_t)size;
    block->owner = arena->owner;
    set_state(block, IN_USE);
    add_to_count(&arena->used_bytes, block->size);
    if (left >= SMALLEST_BLOCK) {
        block_after(block)->size = left;
        make_gap(arena, block_after(block), kind);
    }
}

static void lock_arena(struct arena *arena) OF_ACQUIRES(of_arena_lock)
{
    OF_LOCK(&arena->lock, of_arena_lock);
}

static void unlock_arena(struct arena *arena) OF_RELEASES(of_arena_lock)
{
    OF_UNLOCK(&arena->lock, of_arena_lock);
}

/* ---- Growing ---- */

static bool huge_pages_are_worth_it(void)
{
    size_t used, dirty, growing = 1;
    count_bytes(&used, &dirty);
    for (int i = 0; i < ARENAS; i++)
        growing += first_filled(&arenas[i].gaps[CLEAN], bin_for(OPEN_GAP)) < BINS;
    return used / growing >= BYTES_PER_OPEN_HUGE_PAGE;
}

/* Segments grow with the arena and with its blocks, so that they are few and their ends waste
 * little. */
static void add_segment(struct arena *arena, size_t block_size) OF_REQUIRES(of_arena_lock)
{
    size_t size = arena->mapped_bytes / 4 + 4 * block_size;
    bool huge_pages = huge_pages_are_worth_it();
    struct of_segment *segment =
        of_segment_map(size < LARGEST_SEGMENT ? size : LARGEST_SEGMENT, huge_pages);
    /* Under a limit on address space or on committed memory, there may be room for one block. */
    if (!segment)
        segment = of_segment_map(FIRST_BLOCK + block_size + OF_ARENA_HEADER, huge_pages);
    if (!segment)
        return;
    arena->has_huge_pages |= huge_pages;
    of_list_append(&arena->segments, &segment->link);
    arena->mapped_bytes += segment->size;
    struct block *gap = (void *)((char *)segment + FIRST_BLOCK);
    gap->size = (uint32_t)(segment->size - FIRST_BLOCK - OF_ARENA_HEADER);
    gap->state_before = block_after(gap)->state = SEGMENT_EDGE;
    file_gap(arena, gap, CLEAN);
}

/* ---- Allocating and freeing ---- */

static size_t take_from(struct arena *arena, enum state kind, size_t block_size, size_t most,
                        struct of_spare **chain)
{
    size_t taken = 0;
    lock_arena(arena);
    if (kind == CLEAN && !find_gap(&arena->gaps[CLEAN], block_size))
        add_segment(arena, block_size);
    for (struct block *gap; taken < most && (gap = find_gap(&arena->gaps[kind], block_size));) {
        unfile_gap(arena, gap);
        use_front(arena, gap, block_size, kind);
        struct of_spare *spare = (void *)((char *)gap + OF_ARENA_HEADER);
        spare->next = *chain;
        *chain = spare;
        taken++;
    }
    unlock_arena(arena);
    return taken;
}

/* Returns the arena whose dirty gap from `bin` on fits most closely, or NULL if none has one. The
 * search begins at home, and ends at a fit that no other arena could beat by much. */
static struct arena *closest_fit(unsigned home, unsigned bin)
{
    struct arena *best = NULL;
    unsigned best_bin = BINS;
    for (unsigned i = 0; i < ARENAS && best_bin > bin + 1; i++) {
        struct arena *arena = &arenas[(home + i) % ARENAS];
        unsigned found = first_filled(&arena->gaps[DIRTY], bin);
        if (found < best_bin) {
            best = arena;
            best_bin = found;
        }
    }
    return best;
}

size_t of_arenas_allocate(size_t size, size_t most, struct of_spare **chain)
{
    static _Atomic unsigned threads;
    static OF_THREAD_LOCAL unsigned home;
    assert(size <= OF_ARENA_LARGEST);
    if (!home)
        home = atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed) + 1;
    size_t block_size = block_size_for(size);
    /* The gaps in the size's own bin may all be too small, and another thread may be quicker. */
    for (unsigned tries = 0; tries < ARENAS; tries++) {
        struct arena *arena = closest_fit(home, bin_for(block_size) + (tries > 0));
        if (!arena)
            break;
        size_t taken = take_from(arena, DIRTY, block_size, most, chain);
        if (taken)
            return taken;
    }
    /* A thread moves on when it has used up a segment. Otherwise a cache that one thread has
     * filled would lie in one arena, and all that evict from it would meet at that lock. */
    if (first_filled(&arenas[home % ARENAS].gaps[CLEAN], bin_for(block_size) + 1) == BINS)
        home++;
    /* If the kernel refuses a segment, another arena may still have room. */
    size_t taken = 0;
    for (unsigned i = 0; !taken && i < ARENAS; i++)
        taken = take_from(&arenas[(home + i) % ARENAS], CLEAN, block_size, most, chain);
    return taken;
}

static void free_into(struct arena *arena, struct of_spare *chain)
{
    lock_arena(arena);
    while (chain) {
        struct block *block = block_of(chain);
        chain = chain->next;
        assert(block->state == IN_USE);
        if (block->owner != arena->owner)
            continue; /* begin_anew_if_locked has given up its segment */
        add_to_count(&arena->used_bytes, -(size_t)block->size);
        make_gap(arena, block, DIRTY);
    }
    unlock_arena(arena);
}

void of_arenas_free(struct of_spare *chain)
{
    /* The blocks are sorted first, so that each lock is taken once. */
    struct of_spare *sorted[ARENAS];
    unsigned present = 0;
    while (chain) {
        struct of_spare *spare = chain;
        unsigned index = block_of(spare)->owner % ARENAS;
        chain = spare->next;
        spare->next = present >> index & 1 ? sorted[index] : NULL;
        sorted[index] = spare;
        present |= 1U << index;
    }
    for (; present; present &= present - 1)
        free_into(&arenas[__builtin_ctz(present)], sorted[__builtin_ctz(present)]);
}

bool of_arenas_resize(void *memory, size_t size)
{
    struct block *block = block_of(memory);
    struct arena *arena = &arenas[block->owner % ARENAS];
    size_t wanted = block_size_for(size);
    if (block->owner != arena->owner)
        return false;
    lock_arena(arena);
    struct block *after = block_after(block);
    bool grows = wanted > block->size;
    bool fits = !grows || (after->state < IN_USE && wanted <= block->size + after->size);
    if (fits) {
        add_to_count(&arena->used_bytes, -(size_t)block->size);
        enum state rest = grows ? after->state : DIRTY;
        if (grows) {
            unfile_gap(arena, after);
            block->size += after->size;
        }
        use_front(arena, block, wanted, rest);
    }
    unlock_arena(arena);
    return fits;
}

/* ---- Giving back ---- */

bool of_arenas_have_surplus(void)
{
    size_t used, dirty;
    count_bytes(&used, &dirty);
    /* Gaps that were too small for the last trim are no reason for another. But they may have
     * merged if half of the blocks between them have gone since. */
    if (dirty < read_count(&dirty_after_trim))
        atomic_store_explicit(&dirty_after_trim, dirty, memory_order_relaxed);
    size_t too_small = used < read_count(&used_after_trim) / 2 ? 0 : read_count(&dirty_after_trim);
    return dirty > too_small + used / 4 + KEPT_BYTES;
}

/* Returns a dirty gap that spans a page or would extend a clean gap, from *bin or a lower one. */
static struct block *find_gap_to_clean(struct arena *arena, unsigned *bin, size_t page)
    OF_REQUIRES(of_arena_lock)
{
    for (; *bin; --*bin) {
        struct block *gap = arena->gaps[DIRTY].first[*bin];
        for (int tried = 0; gap && tried < GAPS_TRIED; tried++, gap = gap->next)
            if (gap->size >= 2 * page || gap->state_before == CLEAN ||
                block_after(gap)->state == CLEAN)
                return gap;
    }
    return NULL;
}

/* The lock is let go for the system call. Meanwhile the gap and its clean neighbours count as one
 * block in use, so that the pages on which they meet can go too. */
static void clean_gap(struct arena *arena, struct block *gap, size_t page)
    OF_REQUIRES(of_arena_lock)
{
    unfile_gap(arena, gap);
    size_t dirty_size = gap->size;
    struct block *whole = absorb_gaps(arena, gap, CLEAN);
    set_state(whole, IN_USE);
    if (whole->state_before == SEGMENT_EDGE && block_after(whole)->state == SEGMENT_EDGE) {
        struct of_segment *segment = (void *)((char *)whole - FIRST_BLOCK);
        of_unlink(&segment->link);
        arena->mapped_bytes -= segment->size;
        unlock_arena(arena);
        of_segment_unmap(segment);
        lock_arena(arena);
        return;
    }
    size_t start = (size_t)((char *)gap - (char *)whole), end = start + dirty_size + 2 * page;
    start = start > 2 * page ? start - 2 * page : 0;
    end = end < whole->size ? end : whole->size;
    unlock_arena(arena);
    of_pages_give_back((char *)whole + start + sizeof *whole,
                       (char *)whole + end - sizeof(uint32_t));
    lock_arena(arena);
    make_gap(arena, whole, CLEAN);
}

/* The kernel would otherwise join the pages that are left, and so fill the holes again. */
static void end_huge_pages(struct arena *arena) OF_REQUIRES(of_arena_lock)
{
    if (!arena->has_huge_pages)
        return;
    arena->has_huge_pages = false;
    OF_LIST_EACH (link, &arena->segments)
        of_segment_end_huge_pages(OF_CONTAINER(link, struct of_segment, link));
}

/* Fork waits for an active library thread, and a trim of many gigabytes takes seconds. */
static void give_way_to_fork(struct arena *arena) OF_REQUIRES(of_arena_lock)
{
    if (!of_in_background)
        return;
    unlock_arena(arena);
    of_background_end();
    of_background_begin();
    lock_arena(arena);
}

static void trim(struct arena *arena)
{
    size_t page = of_page_size();
    unsigned bin = BINS - 1;
    lock_arena(arena);
    /* Other threads may go on freeing, and this must end all the same. */
    size_t left = read_count(&arena->dirty_bytes);
    for (struct block *gap; left && (gap = find_gap_to_clean(arena, &bin, page));) {
        left -= gap->size < left ? gap->size : left;
        end_huge_pages(arena);
        clean_gap(arena, gap, page);
        give_way_to_fork(arena);
    }
    unlock_arena(arena);
}

void of_arenas_trim(void)
{
    for (int i = 0; i < ARENAS; i++)
        if (read_count(&arenas[i].dirty_bytes))
            trim(&arenas[i]);
    size_t used, dirty;
    count_bytes(&used, &dirty);
    atomic_store_explicit(&used_after_trim, used, memory_order_relaxed);
    atomic_store_explicit(&dirty_after_trim, dirty, memory_order_relaxed);
}

/* ---- Setting up, and fork ---- */

/* The arena and its bins must be all zeros. */
OF_UNCHECKED_LOCKING static void init_arena(struct arena *arena, unsigned owner)
{
    of_mutex_init(&arena->lock);
    of_list_init(&arena->segments);
    arena->owner = (uint16_t)owner;
    arena->gaps[DIRTY].first = first_gaps[owner % ARENAS][DIRTY];
    arena->gaps[CLEAN].first = first_gaps[owner % ARENAS][CLEAN];
}

/* Fork may have caught another thread in the middle of a change. The child then gives up that
 * arena's segments: their blocks stay valid, and are never used again once they are freed. */
static void begin_anew_if_locked(struct of_fork_watch *watch)
{
    (void)watch;
    for (struct arena *arena = arenas; arena < arenas + ARENAS; arena++) {
        if (pthread_mutex_trylock(&arena->lock.native) == 0) {
            pthread_mutex_unlock(&arena->lock.native);
            continue;
        }
        unsigned owner = arena->owner + (unsigned)ARENAS;
        memset(arena, 0, sizeof *arena);
        memset(first_gaps[owner % ARENAS], 0, sizeof *first_gaps);
        init_arena(arena, owner);
    }
}

bool of_arenas_setup(void)
{
    static struct of_fork_watch watch = {.in_child = begin_anew_if_locked};
    if (!of_fork_setup())
        return false;
    for (unsigned i = 0; i < ARENAS; i++)
        init_arena(&arenas[i], i);
    of_lock_process();
    of_fork_watch(&watch);
    of_unlock_process();
    return true;
}
