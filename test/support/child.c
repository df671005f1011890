/* Forks a child for a test, and collects its exit status. */
#include "child.h"

#include "check.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* glibc would give a child's new threads the stacks, and with them the ids, of the threads that it
 * did not inherit, which the thread sanitizer takes for a fault. A larger stack has to be new. */
static void avoid_inherited_stacks(void)
{
    pthread_attr_t attributes;
    size_t size;
    CHECK_EQ(pthread_getattr_default_np(&attributes), 0);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, 2 * size);
    CHECK_EQ(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}

pid_t fork_to(void (*work)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(60);
        avoid_inherited_stacks();
        work();
        _exit(0);
    }
    return child;
}

void check_exit(pid_t child)
{
    int status = -1;
    CHECK(waitpid(child, &status, 0) > 0);
    CHECK_EQ(status, 0);
}
