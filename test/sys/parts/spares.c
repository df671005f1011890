/* How well a thread's spares shield the arenas from the churn of a cache. */
#include "sys/spares.h"

#include "support/check.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEED = 19, BATCH = 100, BATCHES = 200, STORED_BATCHES = 10, SMALLEST = 100, SIZES = 500 };

/* The block begins with its size. */
static size_t *take(size_t size)
{
    size_t *block = of_spare_take(size);
    if (!block)
        block = of_spares_refill(size);
    CHECK(block);
    *block = size;
    return block;
}

/* Returns how many granules have gone to the arenas to make room for the block. */
static size_t give(size_t *block)
{
    size_t size = *block, room_before = of_own_spares->room;
    if (!of_spare_keep(block, size))
        of_spares_spill(block, size);
    return of_own_spares->room + of_spare_class(size) + 1 - room_before;
}

/* As a cache does, this allocates blocks one by one and frees them in batches. */
Test(spares, churn_of_many_sizes_seldom_reaches_the_arenas)
{
    static size_t *stored[STORED_BATCHES][BATCH];
    unsigned short seed[3] = {SEED, 0, 0};
    size_t allocated = 0, spilled = 0; /* in granules */
    printf("seed %d\n", SEED);
    CHECK(of_arenas_setup() && of_spares_setup());
    for (size_t batch = 0; batch < BATCHES; batch++) {
        size_t **blocks = stored[batch % STORED_BATCHES];
        for (size_t i = 0; i < BATCH && blocks[i]; i++)
            spilled += give(blocks[i]);
        for (size_t i = 0; i < BATCH; i++) {
            size_t size = SMALLEST + (size_t)nrand48(seed) % SIZES;
            blocks[i] = take(size);
            allocated += of_spare_class(size) + 1;
        }
    }
    CHECK_RANGE(spilled, 0, allocated / 3);
}
