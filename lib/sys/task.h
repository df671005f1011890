/* A piece of work that is handed to another thread, through the pool or an event loop's queue. */
#ifndef OF_SYS_TASK_H
#define OF_SYS_TASK_H

#include "sys/list.h"

struct of_task {
    struct of_link link;
    void (*run)(struct of_task *task);
    /* A task uses at most one event queue, whose lock guards these two. */
    bool posted, withdrawn;
};

#endif
