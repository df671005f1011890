/* Keeps a run to its schedule, shows its progress, and waits for its end. */
#ifndef STAMPEDE_PACE_H
#define STAMPEDE_PACE_H

#include "settings.h"

#include <oneflight/oneflight.h>

/* Returns how long after the start of a run the request with this index falls due. */
oneflight_duration due_after(const struct settings *settings, size_t request);

void sleep_until(int64_t time);

/* These redraw and erase one line on standard error, which must be a terminal. */
void progress_show(const char *label, size_t done, size_t count, oneflight_duration behind);
void progress_erase(void);

/* Waits until the cache has no load left. Closing it sooner would drop the loads that have not
 * started, and their queries would be missing from the count. */
void await_loads(oneflight_cache *cache);

#endif
