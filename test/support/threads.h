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

/* The threads of run_threads wait here for each other, and so each must call it equally often.
 * Without that, a busy machine may run them one after the other, and they would never race. */
void meet(void);

/* Returns the number of threads in this process. */
int thread_count(void);

/* Tells whether the thread with this id from gettid waits in the kernel, as it does for a lock. */
bool is_asleep(pid_t thread);

/* Tells the same of the thread that runs the test, and of all threads but the caller. */
bool test_thread_is_asleep(void);
bool others_are_asleep(void);

/* Returns how often this thread has gone to sleep so far. */
long sleeps(void);

#endif
