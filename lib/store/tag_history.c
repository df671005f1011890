/* Records the writes by tag, and tells a load whether it has missed one. */
#include "store/tag_history.h"

/* The schedule explorer builds with a smaller history. */
#ifndef OF_TAG_HISTORY_SETS
#define OF_TAG_HISTORY_SETS 256
#endif
#ifndef OF_TAG_HISTORY_WAYS
#define OF_TAG_HISTORY_WAYS 7
#endif

enum { FINGERPRINT_BITS = 16 };

/* The latest writes by the tags whose hashes fall into one set. */
struct of_tag_writes {
    uint64_t writes[OF_TAG_HISTORY_WAYS]; /* a number above a fingerprint; the latest first */
    uint64_t forgotten;                   /* the number of the latest that made way */
};

#define HISTORY_SIZE (OF_TAG_HISTORY_SETS * sizeof(struct of_tag_writes))

static struct of_tag_writes *set_of(const struct of_tag_history *history, uint64_t tag_hash)
{
    return &history->sets[(tag_hash >> FINGERPRINT_BITS) % OF_TAG_HISTORY_SETS];
}

/* Returns OF_TAG_HISTORY_WAYS if no way has the tag's fingerprint. */
static size_t way_of(const struct of_tag_writes *set, uint64_t tag_hash)
{
    size_t way = 0;
    while (way < OF_TAG_HISTORY_WAYS && (uint16_t)set->writes[way] != (uint16_t)tag_hash)
        way++;
    return way;
}

void of_tag_history_destroy(struct of_tag_history *history, const oneflight_allocator *allocator)
{
    if (history->sets)
        of_deallocate(allocator, history->sets, HISTORY_SIZE);
}

void of_tag_history_record(struct of_tag_history *history, const oneflight_allocator *allocator,
                           uint64_t tag_hash, uint64_t number)
{
    if (!history->sets)
        history->sets = of_allocate_zeros(allocator, HISTORY_SIZE);
    if (!history->sets) {
        history->unrecorded = number;
        return;
    }
    struct of_tag_writes *set = set_of(history, tag_hash);
    size_t way = way_of(set, tag_hash);
    if (way == OF_TAG_HISTORY_WAYS)
        set->forgotten = set->writes[--way] >> FINGERPRINT_BITS;
    memmove(set->writes + 1, set->writes, way * sizeof *set->writes);
    set->writes[0] = number << FINGERPRINT_BITS | (uint16_t)tag_hash;
}

bool of_tag_history_since(const struct of_tag_history *history, uint64_t tag_hash, uint64_t number)
{
    if (history->unrecorded > number || !history->sets)
        return history->unrecorded > number;
    const struct of_tag_writes *set = set_of(history, tag_hash);
    size_t way = way_of(set, tag_hash);
    return set->forgotten > number ||
           (way < OF_TAG_HISTORY_WAYS && set->writes[way] >> FINGERPRINT_BITS > number);
}
