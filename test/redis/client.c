/*
 * One process of a fleet, steered through its standard input:
 *
 *   get         all threads get the key "key", with the tag "tag"; prints "got VALUE" if they agree
 *   peek        prints "held" or "absent"
 *   invalidate  that key, or with "invalidate TAG" a tag, or with "clear" all; prints "done"
 *   fork        the child takes over, until "exit"
 *
 * It is built with the last release too, and so uses nothing newer.
 * The test is its database: the loader prints "query" and reads the value as the next line.
 */
#include <oneflight/redis.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 32, LINE = 64 };

const char *__tsan_default_options(void);

const char *__tsan_default_options(void)
{
    return "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0";
}

static oneflight_cache *cache;

static bool read_line(char *line)
{
    if (!fgets(line, LINE, stdin))
        return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

static oneflight_status load_from_test(oneflight_load *load, void *context)
{
    (void)context;
    char line[LINE];
    puts("query");
    return read_line(line) ? oneflight_load_set(load, line, strlen(line)) : ONEFLIGHT_NOT_FOUND;
}

static void *get(void *answer)
{
    oneflight_result result;
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.tags = (const char *[]){"tag"};
    request.tag_count = 1;
    oneflight_status status = oneflight_get_with(cache, &request, &result);
    snprintf(answer, LINE, "%s", status ? oneflight_strerror(status) : (const char *)result.data);
    oneflight_release(&result);
    return NULL;
}

static void get_on_threads(long count)
{
    pthread_t threads[MAX_THREADS];
    char answers[MAX_THREADS][LINE];
    for (long i = 1; i < count; i++)
        if (pthread_create(&threads[i], NULL, get, answers[i]) != 0)
            abort();
    get(answers[0]);
    bool agreed = true;
    for (long i = 1; i < count; i++) {
        pthread_join(threads[i], NULL);
        agreed &= strcmp(answers[i], answers[0]) == 0;
    }
    printf("got %s\n", agreed ? answers[0] : "different answers");
}

static void peek(void)
{
    oneflight_result result;
    puts(oneflight_peek(cache, "key", 3, &result) == ONEFLIGHT_OK ? "held" : "absent");
    oneflight_release(&result);
}

static void report(oneflight_status status)
{
    puts(status == ONEFLIGHT_OK ? "done" : oneflight_redis_error());
}

static void hand_over_to_child(void)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    while (oneflight_get_stats(cache, &stats) == ONEFLIGHT_OK && stats.unfinished > 0)
        sched_yield();
    int status = 1;
    pid_t child = fork();
    if (child != 0) {
        puts(waitpid(child, &status, 0) == child && status == 0 ? "parent" : "the child failed");
        return;
    }
    /* TSan knows a thread by its stack, and gives up if one of the parent's is used again. */
    pthread_attr_t attributes;
    size_t stack_size;
    pthread_getattr_default_np(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_size);
    pthread_attr_setstacksize(&attributes, 2 * stack_size);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    puts("child");
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_from_test;
    const char *load_timeout_ms = getenv("LOAD_TIMEOUT_MS");
    if (load_timeout_ms)
        options.load_timeout = strtol(load_timeout_ms, NULL, 10) * ONEFLIGHT_MILLISECOND;
    oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;
    shared.url = argv[1];
    shared.prefix = "t";
    shared.timeout = 20 * ONEFLIGHT_SECOND;
    shared.lease = strtol(argv[3], NULL, 10) * ONEFLIGHT_MILLISECOND;
    const char *partitions = getenv("PARTITIONS");
    shared.partitions = partitions ? strtoul(partitions, NULL, 10) : 1;
    oneflight_redis *tier;
    if (oneflight_redis_new(&shared, &options, &tier) != ONEFLIGHT_OK) {
        puts(oneflight_redis_error());
        return 1;
    }
    cache = oneflight_redis_cache(tier);
    puts("ready");

    for (char line[LINE]; read_line(line) && strcmp(line, "exit") != 0;) {
        if (strcmp(line, "get") == 0)
            get_on_threads(strtol(argv[2], NULL, 10));
        else if (strcmp(line, "peek") == 0)
            peek();
        else if (strcmp(line, "invalidate") == 0)
            report(oneflight_redis_invalidate(tier, "key", 3));
        else if (strncmp(line, "invalidate ", 11) == 0)
            report(oneflight_redis_invalidate_tag(tier, line + 11));
        else if (strcmp(line, "clear") == 0)
            report(oneflight_redis_clear(tier));
        else if (strcmp(line, "fork") == 0)
            hand_over_to_child();
    }
    oneflight_redis_free(tier);
    return 0;
}
