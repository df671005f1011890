/* Threads for tests. What they are doing comes from /proc and getrusage. */
#include "threads.h"

#include "check.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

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
