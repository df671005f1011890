/*
 * A model of the processors' caches. Each thread stands for a core whose cache never runs full, and
 * the model counts how often a write takes a line away from other cores.
 *
 * The library is compiled with -fsanitize=thread and linked to this model in place of the
 * sanitizer, so the model sees its loads, stores and locks. It does not see what the C library and
 * the kernel touch. Only one thread may run at a time.
 */
#ifndef SHARING_LINES_H
#define SHARING_LINES_H

#include <stdint.h>

enum { MOST_CORES = 64 };

/* From now on the calling thread's accesses are those of this core. */
void lines_run_on(unsigned core);
void lines_restart_counts(void);

struct transfers {
    uint64_t all, hottest; /* of all lines, and of the one that has most */
    uintptr_t hottest_at;  /* the address of the code that last took that line */
};

struct transfers lines_transfers(void);

#endif
