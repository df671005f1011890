/* Starts threads for a test, and asks the kernel what the threads of the process are doing. */
#ifndef TEST_SUPPORT_THREADS_H
#define TEST_SUPPORT_THREADS_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

pthread_t spawn(void *(*run)(void *), void *argument);
void *join(pthread_t thread);

/* Runs `run` on `count` threads, gives each its index, and waits for them all. No thread begins
 * until all of them exist. */
void run_threads(size_t count, void (*run)(size_t index));

/* Returns the number of threads in this process. */
int thread_count(void);

/* Tells whether the thread with this id from gettid waits in the kernel, as it does for a lock. */
bool is_asleep(pid_t thread);

/* Returns how often this thread has gone to sleep so far. */
long sleeps(void);

#endif
