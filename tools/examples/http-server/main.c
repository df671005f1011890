/* An HTTP server with a thread for each connection, which serves a table through the cache. */
#include "common/recording.h"
#include "common/restart.h"
#include "routes.h"
#include "rows.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* Returns when the server is told to stop. Until then this thread starts and stops recordings. */
static void handle_signals(const sigset_t *signals, struct rows *rows)
{
    struct recording recording = {0};
    int received;
    while (sigwait(signals, &received) == 0 && received == SIGUSR1)
        recording_toggle(&recording, rows->cache, rows->settings);
}

static bool serve(struct rows *rows, const struct settings *settings)
{
    /* The threads started from here on inherit the mask, which leaves the signals to sigwait. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    struct http_server server = {.handler = route, .context = rows};
    bool saves = restart_restore(rows->cache, settings);
    if (!http_start(&server, settings,
                    MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION)) {
        if (saves) /* what was restored is still good for the next attempt */
            restart_save(rows->cache, settings);
        return false;
    }
    handle_signals(&signals, rows);

    /* The requests under way get their answers, each within its deadline. */
    http_drain(&server, settings);
    while (!http_drained(&server))
        nanosleep(&(struct timespec){.tv_nsec = 10 * ONEFLIGHT_MILLISECOND}, NULL);
    /* Stopping joins the threads, so first end the wait of any request that has slipped in. But a
     * save needs the cache open, and has to come after the last write. */
    if (!saves)
        oneflight_close(rows->cache);
    http_stop(&server);
    return !saves || restart_save(rows->cache, settings);
}

static bool options_agree(const struct settings *settings, const struct rows_options *options)
{
    const char *problem = NULL;
    if (options->max_loads < 1)
        problem = "--max-loads must be at least 1";
    else if (options->sqlite && settings->postgres)
        problem = "--sqlite and --postgres exclude each other";
    else if (options->redis && options->no_coalesce)
        problem = "--redis and --no-coalesce exclude each other";
    else if (options->redis && settings->snapshot)
        problem = "--redis and --snapshot exclude each other: the cache warms from Redis";
    if (problem)
        warnx("%s", problem);
    return !problem;
}

int main(int argc, char **argv)
{
    struct rows_options options = {.max_loads = NO_LIMIT};
    struct poptOption own[] = {{"sqlite", 0, POPT_ARG_STRING, &options.sqlite, 0,
                                "SQLite database, unless --postgres is given (default: rows.db)",
                                "FILE"},
                               {"redis", 0, POPT_ARG_STRING, &options.redis, 0,
                                "share loads and invalidations with other servers", "URL"},
                               {"max-loads", 0, POPT_ARG_INT, &options.max_loads, 0,
                                "rows that may be loading at once (default: no fixed limit)", "N"},
                               {"no-merge", 0, POPT_ARG_NONE, &options.no_merge, 0,
                                "for comparison: on /rows, each load is a query", NULL},
                               {"no-coalesce", 0, POPT_ARG_NONE, &options.no_coalesce, 0,
                                "for comparison: every miss on /rows makes its own query", NULL},
                               POPT_TABLEEND};

    int exit_code = 2;
    struct settings settings;
    if (settings_parse(&settings, argc, argv, own) && options_agree(&settings, &options)) {
        struct rows rows = {0};
        exit_code = rows_open(&rows, &settings, &options) && serve(&rows, &settings) ? 0 : 1;
        rows_close(&rows);
    }
    settings_free(&settings);
    free(options.sqlite);
    free(options.redis);
    return exit_code;
}
