/* Makes the library's requests for memory, descriptors and threads fail. */
#ifndef TEST_FAULTS_INJECT_H
#define TEST_FAULTS_INJECT_H

#include <stdbool.h>

enum resource {
    MEMORY = 1, /* the cache's allocator, and what tokens and queues are made of */
    THREADS = 2,
    RECORDS = 4, /* per-thread records, which outlive any one cache */
};

/* Fails the request for one of `resources` that has this number, counted from 0, and if `lasting`
 * all the later ones too. */
void inject(unsigned resources, long number, bool lasting);
void stop_injecting(void);

/* Tells whether a request has been failed since the call of inject. */
bool has_struck(void);

#endif
