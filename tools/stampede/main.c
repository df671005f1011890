/* oneflight-stampede: real threads against a real SQLite database, without and with oneflight. */
#include "report.h"
#include "util.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t choose_troubles(const struct settings *settings, enum trouble chosen[SCENARIO_COUNT])
{
    const char *name = settings->scenario;
    size_t count = 0;
    for (unsigned trouble = 0; trouble < SCENARIO_COUNT; trouble++)
        if (strcmp(name, "all") == 0 || strcmp(name, scenarios[trouble].name) == 0)
            chosen[count++] = (enum trouble)trouble;
    /* The overload merges loads, which the user's query for a single key cannot do. */
    if (settings->database && count > 0 && chosen[count - 1] == TROUBLE_OVERLOAD && --count == 0)
        errx(EXIT_USAGE, "--scenario overload has its own database, so it takes no --database");
    if (count == 0)
        errx(EXIT_USAGE,
             "--scenario must be stampede, outage, cold-start, restart, eviction, overload "
             "or all, not '%s'",
             name);
    return count;
}

/* The file is opened before the runs, so that a bad path is reported at once. It is not truncated
 * yet, so that a failed run leaves an earlier picture alone. */
static FILE *open_picture(const struct settings *settings)
{
    struct stat picture, database;
    FILE *file = fopen(settings->svg, "a");
    if (!file || fstat(fileno(file), &picture) != 0)
        err(EXIT_FAILURE, "--svg %s", settings->svg);
    if (settings->database && stat(settings->database, &database) == 0 &&
        picture.st_dev == database.st_dev && picture.st_ino == database.st_ino)
        errx(EXIT_USAGE, "--svg %s is the database", settings->svg);
    return file;
}

static void write_picture(FILE *file, struct comparison *const *comparisons, size_t count,
                          const struct settings *settings)
{
    if (ftruncate(fileno(file), 0) != 0 && errno != EINVAL) /* which a pipe gives */
        err(EXIT_FAILURE, "--svg %s", settings->svg);
    svg_draw(file, comparisons, count, settings);
    if (ferror(file) || fclose(file) != 0)
        err(EXIT_FAILURE, "--svg %s", settings->svg);
}

int main(int argc, const char **argv)
{
    const struct settings *settings = settings_parse(argc, argv);
    enum trouble troubles[SCENARIO_COUNT];
    size_t count = choose_troubles(settings, troubles);

    struct database *database = database_new(settings);
    struct probe probe = database_probe(database);
    FILE *picture = settings->svg ? open_picture(settings) : NULL;
    if (probe.hot_is_empty)
        warnx("the query finds no row for the hot key '%s'; see --hot-key", settings->hot_key);
    if (!settings->json && troubles[0] != TROUBLE_OVERLOAD)
        text_print_database(settings, probe);

    struct comparison *comparisons[SCENARIO_COUNT];
    for (size_t i = 0; i < count; i++) {
        if (!settings->json)
            text_print_introduction(troubles[i], settings);
        comparisons[i] = scenario_run(troubles[i], settings, database);
        if (!settings->json)
            text_print_comparison(comparisons[i]);
    }
    if (settings->json)
        json_print(comparisons, count, settings, probe);
    if (picture)
        write_picture(picture, comparisons, count, settings);

    for (size_t i = 0; i < count; i++)
        comparison_free(comparisons[i]);
    database_free(database);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the output");
    return EXIT_SUCCESS;
}
