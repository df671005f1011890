/*
 * Makes a race happen on every run.
 *
 * An interruption stops a call of the library at a point where that calls the rig's clock or
 * allocator, and runs a function of the test there. The function usually starts a rival, which is a
 * thread that makes the competing call.
 */
#ifndef TEST_SUPPORT_RACES_H
#define TEST_SUPPORT_RACES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

enum moment {
    CLOCK_READING, /* The clock has been read, and the library is about to get that reading. */
    ALLOCATION,    /* The allocator is about to grant or refuse a request. */
    DEALLOCATION,  /* A block has been freed. */
    STEP,          /* The library enters a basic block. Only the suites with steps.h have these. */
    ANY_MOMENT,
};

/* Lets `skipped` such moments of this thread pass, and calls `run` in the next one. The test fails
 * if that moment has not come when the test ends, or when this thread asks for another. */
void interrupt_at(enum moment moment, int skipped, void (*run)(void));

/* Fails unless the interruption that this thread has asked for has taken place. */
void check_interrupted(void);

/* Withdraws this thread's interruption, and returns whether it had already taken place. This serves
 * a loop that tries each moment of a call in turn, until it is past the last. */
bool end_interruption(void);

/* The rig's clock and allocator call this. */
void reach_moment(enum moment moment);

/*
 * Some races begin when a call wakes another thread, after which it reaches no further moment. For
 * these the test calls use_one_processor, and the waking thread calls give_way_to_others. The
 * kernel then runs the woken thread at once. A waking thread with that priority is slow on a busy
 * machine, so it should make few calls. Since the kernel promises nothing, the test AWAITs an
 * attempt that reports that it has raced.
 */
void use_one_processor(void);
void give_way_to_others(void);

struct rival {
    pthread_t thread;
    void (*run)(void);
    _Atomic pid_t id;
    atomic_bool done;
};

/* Calls `run` on a new thread, and returns at once. */
void start_rival(struct rival *rival, void (*run)(void));

/* Waits until the rival has gone as far as it can. Returns true if it has ended, and false if it is
 * blocked, for example on a lock that the caller holds. */
bool let_rival_run(struct rival *rival);

/* Waits for the rival to end, and returns false if it was cancelled. */
bool join_rival(struct rival *rival);

#endif
