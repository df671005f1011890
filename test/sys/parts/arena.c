/*
 * The arenas and the spares, without a cache. They are called directly, because a cache passes them
 * by under AddressSanitizer. The linker diverts their calls of madvise and mmap to this file.
 */
#include "support/check.h"
#include "support/child.h"
#include "support/latch.h"
#include "support/threads.h"
#include "sys/spares.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static atomic_size_t made_huge, made_small, given_back; /* in bytes */
static atomic_size_t largest_mapping = SIZE_MAX;
static void (*_Atomic before_next_advice)(void);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __real_madvise(void *start, size_t size, int advice);
int __wrap_madvise(void *start, size_t size, int advice);
void *__real_mmap(void *start, size_t size, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *start, size_t size, int access, int flags, int file, off_t offset);

void *__wrap_mmap(void *start, size_t size, int access, int flags, int file, off_t offset)
{
    return size > largest_mapping ? MAP_FAILED
                                  : __real_mmap(start, size, access, flags, file, offset);
}

int __wrap_madvise(void *start, size_t size, int advice)
{
    void (*interruption)(void) = atomic_exchange(&before_next_advice, NULL);
    if (interruption)
        interruption();
    made_huge += advice == MADV_HUGEPAGE ? size : 0;
    made_small += advice == MADV_NOHUGEPAGE ? size : 0;
    given_back += advice == MADV_DONTNEED ? size : 0;
    return __real_madvise(start, size, advice);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void set_up(void)
{
    CHECK(of_arenas_setup() && of_spares_setup());
    of_membarrier_register();
}

TestSuite(arenas, .init = set_up, .timeout = 120);

static void *take(size_t size)
{
    void *block = of_spare_take(size);
    if (!block)
        block = of_spares_refill(size);
    CHECK(block && (uintptr_t)block % OF_ARENA_GRANULE == 0);
    return block;
}

static void give(void *block, size_t size)
{
    if (!of_spare_keep(block, size))
        of_spares_spill(block, size);
}

static bool is_mapped(void *block)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char resident;
    return mincore((char *)block - (uintptr_t)block % page, page, &resident) == 0;
}

/* ---- Random traffic ---- */

enum { SEED = 19, PLACES = 512, STEPS = 6000, THREADS = 4 };

/* A block begins with its size, and is full of the lowest byte of that. */
static _Atomic(size_t *) places[PLACES];

static size_t *filled(size_t *block, size_t size)
{
    memset(block, (int)(size & 0xff), size);
    *block = size;
    return block;
}

static void check_filling(const size_t *block, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)(block + 1);
    size_t count = size - sizeof *block;
    CHECK(bytes[0] == (*block & 0xff) && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static void check_and_give(size_t *block)
{
    if (block) {
        check_filling(block, *block);
        give(block, *block);
    }
}

static void trade_blocks(size_t thread)
{
    unsigned short seed[3] = {SEED, 0, (unsigned short)thread};
    for (int step = 0; step < STEPS; step++) {
        size_t size = 16 + (size_t)nrand48(seed) % ((size_t)16 << nrand48(seed) % 13);
        size_t place = (size_t)nrand48(seed) % PLACES;
        size_t *block = atomic_exchange(&places[place], NULL);
        if (block && step % 4 == 0 && of_arenas_resize(block, size)) {
            check_filling(block, size < *block ? size : *block);
        } else {
            check_and_give(block);
            block = take(size);
        }
        check_and_give(atomic_exchange(&places[place], filled(block, size)));
        if (step % 500 == 0) {
            of_spares_drain();
            of_arenas_trim();
        }
    }
}

Test(arenas, blocks_keep_their_contents_while_threads_trade_resize_and_trim)
{
    printf("seed %d\n", SEED);
    run_threads(THREADS, trade_blocks);
    CHECK(given_back > 0);
    for (size_t place = 0; place < PLACES; place++)
        check_and_give(places[place]);
}

/* ---- Placement ---- */

static void *gap;

static void *leave_a_gap(void *unused)
{
    take(4 * KIB);
    gap = take(100 * KIB);
    take(4 * KIB);
    give(gap, 100 * KIB);
    return unused;
}

Test(arenas, the_closest_fit_of_any_arena_comes_before_a_larger_gap_at_home)
{
    void *larger = take(300 * KIB);
    take(4 * KIB);
    join(spawn(leave_a_gap, NULL));
    give(larger, 300 * KIB);
    CHECK(take(100 * KIB) == gap);
    CHECK(take(200 * KIB) == larger);
}

Test(arenas, freed_neighbours_merge)
{
    void *blocks[4];
    for (int i = 0; i < 4; i++)
        blocks[i] = take(10 * KIB);
    give(blocks[0], 10 * KIB);
    give(blocks[2], 10 * KIB);
    give(blocks[1], 10 * KIB);
    CHECK(take(30 * KIB) == blocks[0]);
}

Test(arenas, a_block_grows_in_place_only_into_a_gap)
{
    char *block = take(10 * KIB);
    CHECK(of_arenas_resize(block, 50 * KIB));
    CHECK((char *)take(10 * KIB) >= block + 50 * KIB);
    CHECK(!of_arenas_resize(block, 51 * KIB));
    CHECK(of_arenas_resize(block, 20 * KIB));
    CHECK_RANGE((char *)take(10 * KIB) - block, 20 * KIB, 21 * KIB);
}

Test(arenas, the_largest_block_fits)
{
    char *block = take(OF_ARENA_LARGEST);
    block[OF_ARENA_LARGEST - 1] = 1;
    give(block, OF_ARENA_LARGEST);
    CHECK(take(OF_ARENA_LARGEST) == block);
}

/* ---- Pages ---- */

Test(arenas, huge_pages_begin_at_32_mib_and_end_with_a_trim)
{
    enum { COUNT = 1024 };
    const size_t size = 64 * KIB - OF_ARENA_HEADER;
    void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(i > COUNT / 2 || made_huge == 0);
        blocks[i] = take(size);
    }
    CHECK_RANGE(made_huge, 28 * MIB, 40 * MIB);
    made_small = 0;
    for (size_t i = 0; i < COUNT; i += 2)
        give(blocks[i], size);
    of_arenas_trim();
    CHECK(made_small >= made_huge);
    CHECK(given_back > 0);
}

static void *open_a_segment(void *unused)
{
    take(2 * KIB);
    return unused;
}

Test(arenas, each_arena_that_is_growing_puts_huge_pages_off_by_32_mib)
{
    join(spawn(open_a_segment, NULL));
    take(OF_ARENA_LARGEST);
    take(OF_ARENA_LARGEST - MIB);
    take(OF_ARENA_LARGEST);
    CHECK_EQ(made_huge, 0);
}

Test(arenas, without_new_segments_they_use_what_any_has_and_then_refuse)
{
    join(spawn(open_a_segment, NULL));
    largest_mapping = 0;
    size_t blocks = 0;
    while (of_spares_refill(64 * KIB))
        blocks++;
    CHECK(blocks >= 31);
    while (of_spares_refill(100))
        continue;
    largest_mapping = SIZE_MAX;
    take(100);
}

Test(arenas, a_block_needs_little_more_address_space_than_its_size)
{
    largest_mapping = 15 * MIB;
    for (size_t size = 10 * MIB - 64; size <= 10 * MIB; size += 8)
        ((char *)take(size))[size - 1] = 1;
}

Test(arenas, a_surplus_is_2_mib_and_a_quarter_of_what_is_in_use)
{
    enum { COUNT = 100 };
    const size_t size = 256 * KIB - OF_ARENA_HEADER;
    void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = take(size);
    for (size_t freed = 0; freed < 27; freed++) {
        CHECK(!of_arenas_have_surplus());
        give(blocks[freed], size);
    }
    CHECK(of_arenas_have_surplus());
    of_arenas_trim();
    CHECK(!of_arenas_have_surplus());
}

Test(arenas, gaps_too_small_to_give_back_ask_for_one_trim_only)
{
    enum { COUNT = 8192, SIZE = 2000 };
    static void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = take(SIZE);
    for (size_t i = 0; i < COUNT; i += 2)
        give(blocks[i], SIZE);
    CHECK(of_arenas_have_surplus());
    of_arenas_trim();
    CHECK(!of_arenas_have_surplus());
    for (size_t i = 1; i < COUNT; i += 2)
        give(blocks[i], SIZE);
    CHECK(of_arenas_have_surplus());
    of_arenas_trim();
    CHECK(!is_mapped(blocks[0]));
}

/* ---- Spares ---- */

Test(arenas, a_thread_keeps_at_most_128_kib_of_spares)
{
    enum { COUNT = 4000, SIZE = 120 };
    static void *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = take(SIZE);
    for (size_t i = 0; i < COUNT; i++)
        give(blocks[i], SIZE);
    size_t kept = 0;
    while (of_spare_take(SIZE))
        kept += SIZE + OF_ARENA_HEADER;
    CHECK_RANGE(kept, 64 * KIB, 128 * KIB);
}

static struct latch has_spare, may_go_on;

static void *keep_a_spare(void *stays_busy)
{
    gap = take(100);
    give(gap, 100);
    if (stays_busy)
        CHECK(of_spares_enter(of_own_spares));
    latch_open(&has_spare);
    latch_wait(&may_go_on);
    of_spares_leave(of_own_spares);
    return NULL;
}

/* Returns whether the segment of the other thread's spare outlasts a drain and a trim. */
static bool spare_survives_drain(bool busy)
{
    pthread_t thread = spawn(keep_a_spare, busy ? &gap : NULL);
    latch_wait(&has_spare);
    of_spares_drain();
    of_arenas_trim();
    bool survives = is_mapped(gap);
    latch_open(&may_go_on);
    join(thread);
    return survives;
}

Test(arenas, a_drain_takes_the_spares_of_a_sleeping_thread_if_there_is_membarrier)
{
    CHECK_EQ(spare_survives_drain(false), !of_membarrier());
}

Test(arenas, a_drain_leaves_spares_that_are_in_use_and_their_thread_frees_them_at_its_exit)
{
    CHECK(spare_survives_drain(true));
    of_arenas_trim();
    CHECK(!is_mapped(gap));
}

/* ---- Fork ---- */

static struct latch holds_lock;

/* A trim ends an arena's huge pages under its lock. */
static void hold_the_lock(void)
{
    latch_open(&holds_lock);
    latch_wait(&may_go_on);
}

static void *trim_slowly(void *unused)
{
    while (!made_huge)
        gap = take(64 * KIB);
    places[0] = filled(take(64 * KIB), 64 * KIB);
    places[1] = filled(take(64 * KIB), 64 * KIB);
    give(gap, 64 * KIB);
    before_next_advice = hold_the_lock;
    of_arenas_trim();
    return unused;
}

static void use_the_locked_arena(void)
{
    void *inherited = places[0];
    CHECK(!of_arenas_resize(inherited, KIB));
    check_and_give(inherited);
    of_arenas_trim();
    CHECK(take(64 * KIB) != inherited);
    check_filling(places[1], 64 * KIB);
}

Test(arenas, a_child_goes_on_although_fork_caught_another_thread_in_an_arena)
{
    pthread_t thread = spawn(trim_slowly, NULL);
    latch_wait(&holds_lock);
    check_exit(fork_to(use_the_locked_arena));
    latch_open(&may_go_on);
    join(thread);
}

static void reuse_inherited_block(void)
{
    give(gap, 10 * KIB);
    CHECK(take(10 * KIB) == gap);
}

Test(arenas, a_child_reuses_the_blocks_of_an_arena_that_was_at_rest)
{
    gap = take(10 * KIB);
    check_exit(fork_to(reuse_inherited_block));
}

enum { GAPS = 1000 };

static struct latch trim_has_begun;
static atomic_bool has_forked, forked_during_trim;

/* Holds up each step of the trim a little, until the fork is over. */
static void dawdle(void)
{
    latch_open(&trim_has_begun);
    forked_during_trim = has_forked;
    if (forked_during_trim)
        return;
    of_sleep(30 * ONEFLIGHT_MILLISECOND);
    before_next_advice = dawdle;
}

static void *trim_as_a_library_thread(void *unused)
{
    of_background_begin();
    before_next_advice = dawdle;
    of_arenas_trim();
    of_background_end();
    return unused;
}

static void trim_the_rest(void)
{
    before_next_advice = NULL;
    of_arenas_trim();
}

Test(arenas, fork_does_not_wait_for_the_whole_of_a_trim)
{
    static void *blocks[GAPS];
    const size_t size = 2 * (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < GAPS; i++) {
        blocks[i] = take(size);
        take(2 * KIB);
    }
    for (size_t i = 0; i < GAPS; i++)
        give(blocks[i], size);
    pthread_t thread = spawn(trim_as_a_library_thread, NULL);
    latch_wait(&trim_has_begun);
    pid_t child = fork_to(trim_the_rest);
    has_forked = true;
    join(thread);
    check_exit(child);
    CHECK(forked_during_trim);
}
