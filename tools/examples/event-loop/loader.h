/* A loader that never blocks: it sends its query to PostgreSQL, returns PENDING, and finishes the
 * load from the libuv loop. Everything here runs on the loop's thread. */
#ifndef LOADER_H
#define LOADER_H

#include "common/revalidation.h"
#include "common/settings.h"

#include <uv.h>

/* Returns NULL without memory. Connections are opened when a load first needs them. */
struct pool *pool_new(uv_loop_t *loop, const struct settings *settings, struct revalidations *log);

/* Its context is the pool and its input a struct row_id. The pool has no queue, so the
 * max_calls of the cache's origin must not exceed its connections. */
oneflight_loader pool_load;

/* Fails the loads in flight and closes the pool's handles. Let the loop end before freeing it. */
void pool_close(struct pool *pool);
void pool_free(struct pool *pool);

#endif
