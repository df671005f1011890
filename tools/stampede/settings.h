/* The command line. */
#ifndef STAMPEDE_SETTINGS_H
#define STAMPEDE_SETTINGS_H

/* Times are in seconds. */
struct settings {
    const char *scenario;
    int rate;
    int threads;
    int keys; /* 0 leaves it to the scenario */
    double hot_share;
    double ttl;
    double duration;
    double drain;
    double refresh_ahead;
    double error_ttl;
    int max_loads;
    double capacity;      /* as a share of the keys */
    const char *database; /* NULL, like `query`, for the sample */
    const char *query;
    const char *hot_key;
    int json;
    const char *svg; /* NULL for no picture */
};

/* Ends the program after --help or a bad flag. The strings last as long as the program. */
const struct settings *settings_parse(int argc, const char **argv);

#endif
