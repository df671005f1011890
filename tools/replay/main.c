/* oneflight-replay: what a log or a recording would have cost with caches of several sizes,
 * policies and TTLs. */
#include "recording/inquiry.h"
#include "report.h"

#include <err.h>
#include <stdlib.h>

/* The data of these two functions is static, so that it is still reachable after a refusal. */

static void replay_log(struct input input, struct settings *settings)
{
    static struct trace trace;
    settings_check_for_log(settings);
    trace = trace_read(input, &settings->layout);
    settings_complete(settings, &trace);
    report(&trace, settings, input.name);
    trace_free(&trace);
}

static void replay_recording(struct input input, struct settings *settings)
{
    static struct recording recording;
    recording_read(&recording, input.file);
    if (ferror(input.file))
        err(EXIT_FAILURE, "%s", input.name);
    if (recording.ending == ENDING_NO_RECORDING)
        errx(EXIT_FAILURE,
             "%s, line 1: a NUL byte; the file must be a recording or plain text, not UTF-16 or "
             "compressed",
             input.name);
    if (recording.ending == ENDING_LATER_VERSION)
        errx(EXIT_FAILURE, "%s is a recording that needs a later release than %s", input.name,
             oneflight_version());
    if (!recording.live.whole.gets)
        errx(EXIT_FAILURE, "%s %s", input.name,
             recording.ending == ENDING_DAMAGED ? "is damaged before its first get"
             : recording.ending == ENDING_CUT   ? "is cut short before its first get"
                                                : "is a recording of a cache that had no gets");
    settings_complete_for_recording(settings);

    struct findings findings = {.source = input.name};
    inquire(&recording, settings, &findings);
    (settings->html ? print_page : settings->csv ? print_csv : print_text)(&findings);
    if (settings->csv) /* the CSV has no place for these */
        for (size_t i = findings.fact_count - findings.warning_count; i < findings.fact_count; i++)
            warnx("%s: %s", input.name, findings.facts[i]);
    findings_free(&findings);
    recording_free(&recording);
}

int main(int argc, char **argv)
{
    static struct settings settings;
    if (!settings_parse(&settings, argc, argv)) {
        fputs(usage, stdout);
    } else {
        struct input input = input_open(settings.path);
        if (is_recording(ungetc(getc(input.file), input.file)))
            replay_recording(input, &settings);
        else
            replay_log(input, &settings);
        fclose(input.file);
    }
    flush();
    return EXIT_SUCCESS;
}
