/*
 * This takes the library through fork, and has the one lock for the state that all caches share.
 *
 * Fork must not catch a library thread holding a lock. Such a thread therefore counts as active
 * while it starts up or runs library code, and fork waits until none is. Each stretch of that is
 * short. A thread is not active while it sleeps or runs the program's code (its clock and allocator
 * aside), which may well be waiting for the thread that forks. Nor is it while it exits, since that
 * runs the program's thread-local destructors.
 */
#ifndef OF_SYS_FORK_H
#define OF_SYS_FORK_H

#include "sys/list.h"
#include "sys/os.h"

/* Only an arena's lock comes after the process lock, which is held across fork. */
OF_LOCK_KIND(of_process_lock);
extern struct of_mutex of_process_mutex;
/* This is broadcast under that lock whenever something that it guards has changed. */
extern struct of_cond of_process_changed;

OF_INLINE void of_lock_process(void) OF_ACQUIRES(of_process_lock)
{
    OF_LOCK(&of_process_mutex, of_process_lock);
}

OF_INLINE void of_unlock_process(void) OF_RELEASES(of_process_lock)
{
    OF_UNLOCK(&of_process_mutex, of_process_lock);
}

/* This comes before everything else here. Returns false without memory. */
bool of_fork_setup(void);

struct of_fork_watch {
    struct of_link link;
    /* This runs in a new child, on its only thread, under the process lock. */
    void (*in_child)(struct of_fork_watch *watch);
};

void of_fork_watch(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock);
void of_fork_unwatch(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock);

/* This is set while the thread is an active library thread. */
extern OF_THREAD_LOCAL bool of_in_background;

/* A library thread brackets each piece of its work with these, holding no lock. */
void of_background_begin(void);
void of_background_end(void);

/* Starts a library thread inside such a bracket, which the thread has to end. */
bool of_background_spawn(struct of_thread *thread, void *(*run)(void *), void *argument,
                         size_t stack_size) OF_REQUIRES(of_process_lock);

#endif
