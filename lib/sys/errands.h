/*
 * The errands that library threads are running for one cache. A program cannot see those threads,
 * so a call that promises to leave nothing undone waits for what they have in hand.
 */
#ifndef OF_SYS_ERRANDS_H
#define OF_SYS_ERRANDS_H

#include "sys/atomic.h"
#include "sys/list.h"

#include <stdint.h>

/* Guarded by of_process_lock; the counts can be read without it. */
struct of_errands {
    struct of_link running; /* oldest first */
    _Atomic uint64_t begun, ended;
};

struct of_errand {
    struct of_link link;
    uint64_t number; /* 0 on a thread of the program, whose calls the program can wait for itself */
};

void of_errands_init(struct of_errands *errands);
void of_errand_begin(struct of_errands *errands, struct of_errand *errand);
void of_errand_end(struct of_errands *errands, struct of_errand *errand);

uint64_t of_errands_mark(struct of_errands *errands);

/* Waits for the errands that are running, and tells whether any has run since `mark` was taken.
 * From code that the library called it does neither, since an errand may be waiting for that. */
bool of_errands_wait(struct of_errands *errands, uint64_t mark);

#endif
