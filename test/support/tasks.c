/* Reads the state of threads from /proc and getrusage. */
#include "tasks.h"

#include "check.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

int thread_count(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

bool is_asleep(pid_t thread)
{
    char path[64], state = 0;
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)thread);
    FILE *file = fopen(path, "r");
    if (!file)
        return false; /* The thread has exited. */
    bool asleep = fscanf(file, "%*s (%*[^)]) %c", &state) == 1 && state == 'S';
    (void)fclose(file);
    return asleep;
}

bool test_thread_is_asleep(void)
{
    return is_asleep(getpid());
}

bool others_are_asleep(void)
{
    bool asleep = true;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; asleep && (task = readdir(tasks));) {
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10); /* 0 for "." and ".." */
        asleep = thread == 0 || thread == gettid() || is_asleep(thread);
    }
    closedir(tasks);
    return asleep;
}

long sleeps(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}
