/*
 * What all caches of a process share: one lock for the little global state, and the way through
 * fork.
 *
 * Fork must not catch a library thread holding a lock. Such a thread therefore counts as active
 * while it starts up or runs library code, and fork waits until none is. It does not count while it
 * sleeps or runs the program's code (its clock and allocator aside), which may well be waiting for
 * the thread that forks. Nor does it while it exits, since that runs the program's thread-local
 * destructors.
 */
#ifndef OF_SYS_PROCESS_H
#define OF_SYS_PROCESS_H

#include "sys/list.h"
#include "sys/os.h"

/* The last in the lock order. */
extern struct of_mutex of_process_lock;
/* Broadcast under that lock whenever something that it guards may have come true. */
extern struct of_cond of_process_changed;

/* Comes before everything else here. False without memory. */
bool of_process_setup(void);

struct of_fork_watch {
    struct of_link link;
    /* Runs in a new child, on its only thread, under of_process_lock. */
    void (*in_child)(struct of_fork_watch *watch);
};

void of_fork_watch_locked(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock);
void of_fork_unwatch_locked(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock);

/* A library thread brackets each piece of its work with these, holding no lock. */
void of_background_begin(void);
void of_background_end(void);

/* Starts a library thread inside such a bracket, which the thread has to end. */
bool of_background_spawn(struct of_thread *thread, void *(*run)(void *), void *argument);

/* Whether this is a library thread, in work that the program did not call for. */
bool of_in_background(void);

/* Every call into the program is bracketed with these, holding no lock. They also keep thread
 * cancellation from tearing through work that other callers depend on. */
struct of_callout {
    int cancellation;
    bool background;
};

struct of_callout of_callout_begin(void);
void of_callout_end(struct of_callout callout);

/* How many such calls this thread is inside. */
unsigned of_callout_depth(void);

#endif
