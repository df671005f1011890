/*
 * The history records when each tag was last invalidated or expired. A load that learns of a tag
 * late, or offers rows with it, asks here whether it has missed a write by that tag.
 *
 * The writes are numbered. There is room for about a thousand tags, and a tag whose write may have
 * been forgotten counts as written. The history's owner supplies the lock.
 */
#ifndef OF_STORE_TAG_HISTORY_H
#define OF_STORE_TAG_HISTORY_H

#include "sys/alloc.h"

/* All zeros is a history in which nothing has happened. */
struct of_tag_history {
    struct of_tag_writes *sets; /* allocated for the first write */
    uint64_t unrecorded;        /* the latest write for which there was no memory */
};

void of_tag_history_destroy(struct of_tag_history *history, const oneflight_allocator *allocator);

/* Each number must be higher than the one before. */
void of_tag_history_record(struct of_tag_history *history, const oneflight_allocator *allocator,
                           uint64_t tag_hash, uint64_t number);

/* Whether the tag may have had a write with a higher number. */
bool of_tag_history_since(const struct of_tag_history *history, uint64_t tag_hash, uint64_t number);

#endif
