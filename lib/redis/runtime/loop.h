/*
 * The one thread that moves bytes and keeps time for all tiers of the process, and the one mutex
 * that guards them.
 *
 * The loop holds the mutex except while it sleeps, so timers and the handlers of replies run under
 * it. So does every function marked OFR_LOCKED, on any thread, and the mutex guards all that such
 * functions are given. Under it a cache is only asked questions about a load, which run none of the
 * program's code but its clock. All else goes through workers.h. Hits never take it.
 */
#ifndef OF_REDIS_LOOP_H
#define OF_REDIS_LOOP_H

#include "redis/runtime/base.h"
#include "sys/heap.h"

/* It comes before the pool's lock and the process lock. */
OF_LOCK_KIND(ofr_loop_lock);
#define OFR_LOCKED OF_REQUIRES(ofr_loop_lock)

void ofr_lock(void) OF_ACQUIRES(ofr_loop_lock);
void ofr_unlock(void) OF_RELEASES(ofr_loop_lock);

/* False without a thread or a descriptor. It may be running already. */
OFR_LOCKED bool ofr_loop_start(void);

/* Ends the thread, if there is one. No timer or watch may be left. */
void ofr_loop_stop(void);

/* In a new child, which has no such thread: forgets it, with all timers and watches. */
OFR_LOCKED void ofr_loop_forget(void);

struct ofr_timer {
    struct of_heap_node node;
    void (*fire)(struct ofr_timer *timer);
};

/* FOREVER stops it. */
OFR_LOCKED void ofr_timer_set(struct ofr_timer *timer, int64_t time);

/* Leaves it alone if it is due by then anyway. */
OFR_LOCKED void ofr_timer_advance(struct ofr_timer *timer, int64_t time);

struct ofr_watch {
    int fd;
    bool writable; /* whether room to write is awaited, besides bytes to read */
    void (*ready)(struct ofr_watch *watch);
};

OFR_LOCKED bool ofr_watch_add(struct ofr_watch *watch);
OFR_LOCKED void ofr_watch_writable(struct ofr_watch *watch, bool writable);
OFR_LOCKED void ofr_watch_remove(struct ofr_watch *watch);

/* Waits on `cond` with the mutex; false once the deadline has passed. */
OFR_LOCKED bool ofr_wait_until(struct of_cond *cond, int64_t deadline);

#endif
