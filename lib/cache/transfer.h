/* Importing entries from a file. They give way to everything that the cache has, and to every write
 * that it gets meanwhile (store/written.h). */
#ifndef OF_CACHE_TRANSFER_H
#define OF_CACHE_TRANSFER_H

#include "cache/visit.h"

typedef void of_key_visitor(const void *key, size_t size, void *context);

/* Shows every key in a file to the visitor, and closes the descriptor. False if it left any out. */
typedef bool of_key_reader(int descriptor, const oneflight_allocator *allocator,
                           of_key_visitor *visit, void *context);

struct of_import {
    struct of_link link OF_GUARDED_BY(of_written_lock); /* among the store's restores */
    uint64_t number;                                    /* 1 for the cache's first */
    uint64_t clears;                                    /* how many there had been when it began */
    /* Lets another thread read the keys. The reader is NULL until the file is open. */
    int descriptor OF_GUARDED_BY(of_written_lock);
    of_key_reader *read_keys OF_GUARDED_BY(of_written_lock);
};

/* Gives OK, after which of_import_end has to follow; or ECLOSED, ENOMEM, or EINVAL under
 * ONEFLIGHT_NO_RESTORE. */
oneflight_status of_import_begin(oneflight_cache *cache, struct of_import *import);
/* The descriptor has to stay open until of_import_end. */
void of_import_name_file(oneflight_cache *cache, struct of_import *import, int descriptor,
                         of_key_reader *read_keys);
void of_import_end(oneflight_cache *cache, struct of_import *import);

/*
 * Stores a byte value or a missing row with the times that it had, but to expire within `max_ttl`.
 * Its key and tags must be valid, and its last use known. Gives OK, ENOMEM, ECLOSED, or:
 * - NOT_FOUND if this cache could no longer serve it, if the key has an entry or a load, or if a
 *   write or a load since of_import_begin has concerned it;
 * - EBUSY if it does not fit without an eviction.
 */
oneflight_status of_import(oneflight_cache *cache, const struct of_import *import,
                           const struct of_exported *value, oneflight_duration max_ttl);

/* Shows the visitor every key that the imports under way could still store, among others. If it
 * cannot, those imports store nothing more. No lock is held during a visit. */
void of_imports_show_keys(oneflight_cache *cache, of_key_visitor *visit, void *context);

#endif
