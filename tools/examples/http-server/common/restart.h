/* With --snapshot the cache outlasts a restart. Both functions print what they did, or why they
 * failed. */
#ifndef RESTART_H
#define RESTART_H

#include "settings.h"

/* Call it before serving. Returns whether the cache is to be saved at the end. A file that could
 * not be restored may be something other than a snapshot, so it is never overwritten. */
bool restart_restore(oneflight_cache *cache, const struct settings *settings);

/* Call it after the last write has been invalidated, and before closing the cache. */
bool restart_save(oneflight_cache *cache, const struct settings *settings);

#endif
