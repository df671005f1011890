/*
 * An activity is a piece of maintenance that a library thread is doing for one cache. A program
 * cannot see those threads, so a call that promises to leave nothing undone waits for the work that
 * they have taken.
 */
#ifndef OF_SYS_ACTIVITY_H
#define OF_SYS_ACTIVITY_H

#include "sys/atomic.h"
#include "sys/list.h"
#include "sys/os.h"

OF_LOCK_KIND(of_activities_lock);

struct of_activities {
    struct of_mutex lock;
    struct of_cond changed;
    struct of_link running OF_GUARDED_BY(of_activities_lock); /* oldest first */
    _Atomic uint64_t begun, ended;                            /* changed under the lock */
};

struct of_activity {
    struct of_link link;
    uint64_t number; /* 0 on a thread of the program, which can wait for its own calls */
};

void of_activities_init(struct of_activities *activities);
void of_activities_destroy(struct of_activities *activities);

void of_activity_begin(struct of_activities *activities, struct of_activity *activity);
void of_activity_end(struct of_activities *activities, struct of_activity *activity);

uint64_t of_activities_mark(struct of_activities *activities);

/* Waits for the activities that are running, and tells whether any has run since `mark` was taken.
 * From code that the library called it does neither, since an activity may be waiting for that. */
bool of_activities_wait(struct of_activities *activities, uint64_t mark);

#endif
