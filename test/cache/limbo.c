/* Limbo from inside, where a reader can be stopped in the middle of a hit. */
#include "store/limbo.h"

#include "sys/reader.h"

#include <criterion/criterion.h>

/* Each store that waits looks at the readers, and so puts off the stripe's next routine look. */
Test(limbo, past_the_bound_every_store_waits_for_a_stopped_reader, .timeout = 60)
{
    enum { BOUND = 2 * 1024 * 1024 / OF_STRIPES, SIZE = 4096 };
    static const oneflight_allocator allocator;
    static struct of_limbo limbo;
    cr_assert(of_process_setup());
    of_limbo_init(&limbo, &allocator, NULL, NULL);
    struct of_reader *reader = of_reader();
    of_epoch_enter(&reader->epoch);

    size_t excused = 0;
    for (uint64_t retired = 0; retired < BOUND + 4 * SIZE;) {
        struct of_entries removed = {0};
        struct of_entry *entry =
            of_entry_new(&allocator, "a", 1, &(struct of_value){.size = SIZE}, 0);
        cr_assert_not_null(entry);
        of_entries_push(&removed, entry);
        struct of_debt debt = of_limbo_retire(&limbo, &removed);
        retired += debt.bytes;
        int64_t before = of_monotonic_now();
        of_limbo_pay(&limbo, debt, 0);
        /* It sleeps for at least this long before it gives up. */
        excused += retired > BOUND && of_monotonic_now() - before < 24 * ONEFLIGHT_MILLISECOND;
    }

    of_epoch_leave(&reader->epoch);
    of_limbo_flush(&limbo);
    of_limbo_destroy(&limbo);
    cr_assert_eq(excused, 0);
}
