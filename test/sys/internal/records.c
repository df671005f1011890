/* What each thread that uses a cache keeps outside all caches. See docs/memory.md. */
#include "sys/counters.h"

#include "support/rig.h"

TEST(records, of_a_thread_take_under_1_kib_and_512_bytes_for_16_caches)
{
    CHECK_RANGE(sizeof(struct of_reader) + sizeof(struct of_spares), 1, KIB);
    CHECK_EQ(OF_PAGE_ROWS, 16);
    CHECK_RANGE(OF_PAGE_ROWS * sizeof(struct of_counter_row), 1, 512);
}
