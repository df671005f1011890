/* Values from elsewhere, which give way to everything that the cache has or is told meanwhile. */
#ifndef OF_CACHE_TRANSFER_H
#define OF_CACHE_TRANSFER_H

#include "cache/visit.h"

struct of_import {
    struct of_link link; /* among the store's restores */
    uint64_t clears;     /* how many there had been when it began */
};

/* Gives OK, after which of_import_end has to follow; or ECLOSED, ENOMEM, or EINVAL under
 * ONEFLIGHT_NO_RESTORE. */
oneflight_status of_import_begin(oneflight_cache *cache, struct of_import *import);
void of_import_end(oneflight_cache *cache, struct of_import *import);

/*
 * Stores a byte value, with its rank, until its expires_at less jitter. Its key and tags must be
 * valid. Gives OK, ENOMEM, ECLOSED, or:
 * - NOT_FOUND if it has expired, if the key has a value or a load, or if a write or a load since
 *   of_import_begin may have concerned it;
 * - EBUSY if it does not fit without an eviction.
 */
oneflight_status of_import(oneflight_cache *cache, const struct of_import *import,
                           const struct of_exported *value);

#endif
