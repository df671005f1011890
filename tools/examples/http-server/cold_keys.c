/*
 * Measures merged loads for `tools/server-runs merging`; it is no part of the server. Threads get
 * the rows 0, 1, 2... of the tenant "cold" one at a time, through the server's own cache and
 * loaders. HTTP is left out, because it would cost more than the queries that are being measured.
 */
#include "rows.h"

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 200 };

struct job {
    struct rows rows;
    int keys;
    atomic_int next_key, wrong_answers;
};

/* The value of each row is its name, so an answer that went to the wrong key is noticed. */
static void *get_keys(void *argument)
{
    struct job *job = argument;
    struct row_id id = {.tenant = "cold"};
    for (int key; (key = job->next_key++) < job->keys;) {
        (void)snprintf(id.name, sizeof id.name, "%d", key);
        oneflight_result result;
        rows_get(&job->rows, &id, ONEFLIGHT_FOREVER, &result);
        if (result.status != ONEFLIGHT_OK || strcmp(result.data, id.name) != 0)
            job->wrong_answers++;
        oneflight_release(&result);
    }
    return NULL;
}

static bool run_threads(struct job *job)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, get_keys, job) != 0)
            errx(1, "cannot start %d threads", THREADS);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (job->wrong_answers)
        warnx("%d gets failed or had the wrong value", job->wrong_answers);
    return !job->wrong_answers;
}

int main(int argc, char **argv)
{
    struct job job = {0};
    struct rows_options options = {.max_loads = NO_LIMIT};
    struct poptOption own[] = {
        {"keys", 0, POPT_ARG_INT, &job.keys, 0, "rows to get", "N"},
        {"no-merge", 0, POPT_ARG_NONE, &options.no_merge, 0, "a query for each row", NULL},
        POPT_TABLEEND};
    struct settings settings;
    bool ok = settings_parse(&settings, argc, argv, own) &&
              rows_open(&job.rows, &settings, &options) && run_threads(&job);
    rows_close(&job.rows);
    settings_free(&settings);
    return ok ? 0 : 1;
}
