/* Runs part of a test in a forked child, where the rig's checks work too. */
#ifndef TEST_CACHE_CHILD_H
#define TEST_CACHE_CHILD_H

#include <sys/types.h>

/* The child runs `work` and exits. */
pid_t fork_to(void (*work)(void));
/* Waits for the child, or for any with -1, and checks that all its checks passed. */
void check_exit(pid_t child);

#endif
