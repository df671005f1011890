/* The threads have small stacks, so that a test can have a thousand and deep recursion shows. */
#include "threads.h"

#include "check.h"

#include <stdlib.h>

pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 * 1024);
    CHECK_EQ(pthread_create(&thread, &attributes, run, argument), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

void *join(pthread_t thread)
{
    void *value = NULL;
    CHECK_EQ(pthread_join(thread, &value), 0);
    return value;
}

struct worker {
    void (*run)(size_t index);
    size_t index;
    pthread_t thread;
};

static pthread_barrier_t meeting;

void meet(void)
{
    pthread_barrier_wait(&meeting);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    meet();
    worker->run(worker->index);
    return NULL;
}

void run_threads(size_t count, void (*run)(size_t index))
{
    struct worker *workers = calloc(count, sizeof *workers);
    CHECK(workers && pthread_barrier_init(&meeting, NULL, (unsigned)count) == 0);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.run = run, .index = i};
        workers[i].thread = spawn(run_worker, &workers[i]);
    }
    for (size_t i = 0; i < count; i++)
        join(workers[i].thread);
    pthread_barrier_destroy(&meeting);
    free(workers);
}
