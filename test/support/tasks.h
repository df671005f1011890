/* Asks the kernel what the threads of this process are doing. */
#ifndef TEST_SUPPORT_TASKS_H
#define TEST_SUPPORT_TASKS_H

#include <stdbool.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the number of threads in this process. */
int thread_count(void);

/* Tells whether the thread with this id from gettid waits in the kernel, as it does for a lock. */
bool is_asleep(pid_t thread);

/* Tells the same of the thread that runs the test, and of all threads but the caller. */
bool test_thread_is_asleep(void);
bool others_are_asleep(void);

/* Returns how often this thread has gone to sleep so far. */
long sleeps(void);

#ifdef __cplusplus
}
#endif

#endif
