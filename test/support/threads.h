/* Starts threads for a test, and keeps them in step. */
#ifndef TEST_SUPPORT_THREADS_H
#define TEST_SUPPORT_THREADS_H

#include <pthread.h>

pthread_t spawn(void *(*run)(void *), void *argument);
void *join(pthread_t thread);

/* Runs `run` on `count` threads, gives each its index, and waits for them all. No thread begins
 * until all of them exist. */
void run_threads(size_t count, void (*run)(size_t index));

/* The threads of run_threads wait here for each other, and so each must call it equally often.
 * Without that, a busy machine may run them one after the other, and they would never race. */
void meet(void);

#endif
