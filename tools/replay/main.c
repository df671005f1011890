/* oneflight-replay: what a log would have cost with caches of several sizes, policies and TTLs. */
#include "report.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static struct settings settings;
    if (!settings_parse(&settings, argc, argv)) {
        fputs(usage, stdout);
        flush();
        return EXIT_SUCCESS;
    }
    static struct trace trace; /* so that it is still reachable if the settings do not fit it */
    trace = trace_read(settings.path, &settings.layout);
    settings_complete(&settings, &trace);
    report(&trace, &settings);
    trace_free(&trace);
    return EXIT_SUCCESS;
}
