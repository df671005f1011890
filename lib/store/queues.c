/* Links entries into the two queues of an eviction policy, and moves them there. */
#include "store/queues.h"

void of_queues_move(struct of_queues *from, struct of_queues *to, unsigned stamp_shift,
                    of_entry_test *moves, const void *context)
{
    const struct {
        struct of_link *first;
        size_t count;
    } rings[] = {{from->hand, from->count - from->small_count}, {from->oldest, from->small_count}};
    for (size_t ring = 0; ring < sizeof rings / sizeof *rings; ring++) {
        struct of_link *link = rings[ring].first;
        for (size_t left = rings[ring].count; left; left--) {
            struct of_entry *entry = of_queued(link);
            link = link->next;
            if (moves && !moves(entry, context))
                continue;
            unsigned standing = of_standing(entry), stamp = of_stamp(entry) + stamp_shift;
            if (standing == OF_OLD && to->young_count)
                standing = OF_YOUNG;
            of_queues_remove(from, entry);
            of_queues_add(to, entry, standing, stamp);
        }
    }
}
