/*
 * dlopen, use and dlclose, while the threads that used the library live on. This program is not
 * linked to the library; ONEFLIGHT_LIBRARY is its path.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <criterion/criterion.h>
#include <oneflight/oneflight.h>

enum { THREADS = 4, ROUNDS = 3 };

static void *library;
static oneflight_cache *cache;
static pthread_barrier_t step;
static atomic_int values;

#define CALL(function) ((__typeof__(function) *)dlsym(library, #function))

static oneflight_status load_value(oneflight_load *load, void *context)
{
    (void)context;
    return CALL(oneflight_load_set)(load, "value", 5);
}

static void *use_each_round(void *unused)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.timeout = ONEFLIGHT_MINUTE; /* so that the library starts a loader thread */
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&step);
        for (int i = 0; i < 2; i++) {
            oneflight_result result;
            if (CALL(oneflight_get_with)(cache, &request, &result) == ONEFLIGHT_OK)
                values += strcmp(result.data, "value") == 0;
            CALL(oneflight_release)(&result);
        }
        pthread_barrier_wait(&step);
    }
    pthread_barrier_wait(&step);
    return unused;
}

Test(unload, threads_may_exit_and_the_process_fork_after_dlclose, .timeout = 120)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    pthread_t threads[THREADS];
    options.loader = load_value;
    cr_assert(!dlopen(ONEFLIGHT_LIBRARY, RTLD_NOW | RTLD_NOLOAD));
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_create(&threads[i], NULL, use_each_round, NULL) == 0);

    for (int round = 0; round < ROUNDS; round++) {
        library = dlopen(ONEFLIGHT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
        cr_assert(library, "%s", dlerror());
        cr_assert(CALL(oneflight_new)(&options, &cache) == ONEFLIGHT_OK);
        pthread_barrier_wait(&step);
        pthread_barrier_wait(&step);
        CALL(oneflight_free)(cache);
        cr_assert(dlclose(library) == 0);
    }

    /* Thread exit and fork both run handlers that the library has left behind. */
    pthread_barrier_wait(&step);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert(values == 2 * THREADS * ROUNDS);
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
}
