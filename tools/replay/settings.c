/* Parses the command line of oneflight-replay. */
#include "settings.h"

#include "quantity.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

const char usage[] =
    "Usage: oneflight-replay [OPTION...] [RECORDING | LOG]\n"
    "\n"
    "Shows how large a cache should be, and with which policy and TTL, by running a recording or\n"
    "a log through oneflight. Without a file, or with -, it reads standard input.\n"
    "\n"
    "A recording, from oneflight_record, needs no options. It also shows why loads happened, and\n"
    "the busiest keys. In a log each line is a key, unless --key picks one from CSV, TSV or an\n"
    "access log in the common or combined format.\n"
    "\n"
    "Reading a log. A COLUMN is a name, or a number from 1. An access log has url, path, "
    "method,\n"
    "request, client, user, time, status, bytes, referer and agent.\n"
    "  -k, --key COLUMN          the key; repeat it for a key of several columns\n"
    "      --size COLUMN         the value's size in bytes\n"
    "      --cost COLUMN         what a load costs, such as the time of the query\n"
    "      --time COLUMN         the time of the request\n"
    "      --separator CHAR      between columns (default: a tab, ; , or | as the log has)\n"
    "      --decimal-comma       1,5 is one and a half\n"
    "      --date-order ORDER    dmy or mdy, for dates such as 01/02/2025 (default: as the log "
    "shows)\n"
    "      --time-unit UNIT      seconds, or days for a spreadsheet's dates such as 46095.41668\n"
    "      --empty-cost COST     for rows that have none (default: the mean cost of their key)\n"
    "      --skip N              pass over the first N lines\n"
    "\n"
    "What to try:\n"
    "  -c, --capacities N,N,...  the values of max_entries (default: round numbers from 0.1% of\n"
    "                            the log's distinct keys up to all of them)\n"
    "  -b, --bytes N,N,...       the values of max_bytes, such as 64M,1G\n"
    "  -t, --ttl T,T,...         TTLs, such as 30s,5m,1h,none\n"
    "  -e, --eviction P,P,...    policies: default, cost, recency or all (default: all, with "
    "--key)\n"
    "\n"
    "      --csv                 print CSV, with no chart\n"
    "      --html                print a web page, with the curve of hit ratio against size\n"
    "  -h, --help                print this\n"
    "\n"
    "Examples: oneflight-replay --html cache.recording > report.html\n"
    "          oneflight-replay --key url --bytes 64M,1G --ttl 1m,1h access.log\n"
    "          oneflight-replay --key query --cost duration -c 1000,10000 queries.csv\n";

const char *const policy_names[] = {[ONEFLIGHT_EVICTION_DEFAULT] = "default",
                                    [ONEFLIGHT_EVICTION_COST] = "cost",
                                    [ONEFLIGHT_EVICTION_RECENCY] = "recency"};

enum { POLICIES = sizeof policy_names / sizeof *policy_names };

static void add(struct choices *choices, const char *option, uint64_t value)
{
    if (choices->count == MAX_CHOICES)
        errx(EXIT_USAGE, "%s: more than %d are given", option, MAX_CHOICES);
    choices->values[choices->count++] = value;
}

static void add_capacity(struct settings *settings, const char *word)
{
    size_t entries;
    if (!parse_count(word, &entries) || !entries)
        errx(EXIT_USAGE,
             "--capacities: '%s' is not a number of entries from 1 to %zu; write a list such as "
             "1000,50000, or use --bytes",
             word, SIZE_MAX);
    add(&settings->entries, "--capacities", entries);
}

static void add_bytes(struct settings *settings, const char *word)
{
    size_t bytes;
    if (!parse_bytes(word, '.', &bytes) || !bytes)
        errx(EXIT_USAGE, "--bytes: '%s' is not a size; write a list such as 500K,64M,1.5G", word);
    add(&settings->bytes, "--bytes", bytes);
    settings->layout.needs_size = true;
}

static void add_ttl(struct settings *settings, const char *word)
{
    double seconds = 0;
    bool has_unit;
    if (strcmp(word, "none") != 0 &&
        (!parse_duration(word, '.', &seconds, &has_unit) || seconds < 1e-6 || seconds > 1e9))
        errx(EXIT_USAGE, "--ttl: '%s' is not a TTL; write a list such as 30s,5m,1h,none", word);
    add(&settings->ttls, "--ttl", (uint64_t)llround(seconds * ONEFLIGHT_SECOND));
    settings->layout.needs_time |= seconds > 0;
}

static void add_policy(struct settings *settings, const char *word)
{
    size_t before = settings->policies.count;
    for (size_t i = 0; i < POLICIES; i++)
        if (strcmp(word, policy_names[i]) == 0 || strcmp(word, "all") == 0)
            add(&settings->policies, "--eviction", i);
    if (settings->policies.count == before)
        errx(EXIT_USAGE, "--eviction: '%s' is not default, cost, recency or all", word);
}

static void add_each(struct settings *settings, char *list,
                     void (*add_word)(struct settings *, const char *))
{
    for (char *word; (word = strsep(&list, ","));)
        add_word(settings, word + strspn(word, " "));
}

static void set_column(struct column *column, const char *name)
{
    column->name = name;
    if (!parse_count(name, &column->number))
        column->number = 0;
    else if (!column->number)
        errx(EXIT_USAGE, "columns are numbered from 1");
    if (!*name)
        errx(EXIT_USAGE, "the name of a column is empty");
}

static void add_key_column(struct layout *layout, const char *name)
{
    size_t i = KEY_COLUMN;
    while (layout->columns[i].name)
        if (++i == COLUMNS)
            errx(EXIT_USAGE, "--key: more than %d are given", MAX_KEY_COLUMNS);
    set_column(&layout->columns[i], name);
}

static char parse_separator(const char *text)
{
    if (strcmp(text, "\\t") == 0 || strcmp(text, "tab") == 0)
        return '\t';
    if (strlen(text) != 1 || strchr("\"\r\n", *text))
        errx(EXIT_USAGE, "--separator: '%s' is not 'tab' or one character other than a quote",
             text);
    return *text;
}

/* Returns 1 for the first word and 2 for the second. */
static int parse_either(const char *option, const char *text, const char *first, const char *second)
{
    if (strcasecmp(text, first) != 0 && strcasecmp(text, second) != 0)
        errx(EXIT_USAGE, "%s: '%s' is not %s or %s", option, text, first, second);
    return strcasecmp(text, first) == 0 ? 1 : 2;
}

static const char *check_cost(const char *text)
{
    double cost;
    bool has_unit;
    if (!parse_duration(text, '.', &cost, &has_unit))
        errx(EXIT_USAGE, "--empty-cost: '%s' is not a cost, such as 0, 0.25 or 12ms", text);
    return text;
}

enum {
    CSV = 256,
    HTML,
    SIZE,
    COST,
    TIME,
    SEPARATOR,
    DECIMAL_COMMA,
    DATE_ORDER,
    TIME_UNIT,
    EMPTY_COST,
    SKIP
};

static void take_option(struct settings *settings, int option, char *value)
{
    struct layout *layout = &settings->layout;
    settings->compare |= option != 'c' && option != CSV && option != HTML && option != SKIP;
    switch (option) {
    case 'c':
        add_each(settings, value, add_capacity);
        break;
    case 'b':
        add_each(settings, value, add_bytes);
        break;
    case 't':
        add_each(settings, value, add_ttl);
        break;
    case 'e':
        add_each(settings, value, add_policy);
        break;
    case 'k':
        add_key_column(layout, value);
        break;
    case SIZE:
        set_column(&layout->columns[SIZE_COLUMN], value);
        break;
    case COST:
        set_column(&layout->columns[COST_COLUMN], value);
        break;
    case TIME:
        set_column(&layout->columns[TIME_COLUMN], value);
        break;
    case SEPARATOR:
        layout->separator = parse_separator(value);
        break;
    case DECIMAL_COMMA:
        layout->decimal_comma = true;
        break;
    case DATE_ORDER:
        layout->time_order = (enum time_order)parse_either("--date-order", value, "dmy", "mdy");
        break;
    case TIME_UNIT:
        layout->time_unit = (enum time_unit)parse_either("--time-unit", value, "seconds", "days");
        break;
    case EMPTY_COST:
        layout->empty_cost = check_cost(value);
        break;
    case HTML:
        settings->html = true;
        break;
    case SKIP:
        layout->has_skip = true;
        if (!parse_count(value, &layout->skip))
            errx(EXIT_USAGE, "--skip: '%s' is not a number of lines", value);
        break;
    case CSV:
        settings->csv = true;
        break;
    default:
        errx(EXIT_USAGE, "see --help");
    }
}

static bool describes_columns(const struct layout *layout)
{
    for (size_t i = 0; i < KEY_COLUMN; i++)
        if (layout->columns[i].name)
            return true;
    return layout->separator || layout->decimal_comma || layout->time_order || layout->time_unit ||
           layout->empty_cost;
}

bool settings_parse(struct settings *settings, int argc, char **argv)
{
    static const struct option options[] = {
        {"key", required_argument, NULL, 'k'},
        {"size", required_argument, NULL, SIZE},
        {"cost", required_argument, NULL, COST},
        {"time", required_argument, NULL, TIME},
        {"separator", required_argument, NULL, SEPARATOR},
        {"decimal-comma", no_argument, NULL, DECIMAL_COMMA},
        {"date-order", required_argument, NULL, DATE_ORDER},
        {"time-unit", required_argument, NULL, TIME_UNIT},
        {"empty-cost", required_argument, NULL, EMPTY_COST},
        {"skip", required_argument, NULL, SKIP},
        {"capacities", required_argument, NULL, 'c'},
        {"bytes", required_argument, NULL, 'b'},
        {"ttl", required_argument, NULL, 't'},
        {"eviction", required_argument, NULL, 'e'},
        {"csv", no_argument, NULL, CSV},
        {"html", no_argument, NULL, HTML},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "k:c:b:t:e:h", options, NULL)) != -1;) {
        if (option == 'h')
            return false;
        take_option(settings, option, optarg);
    }
    if (settings->csv && settings->html)
        errx(EXIT_USAGE, "choose either --csv or --html");
    if (argc - optind > 1 && settings->html)
        errx(EXIT_USAGE, "it takes one file, and prints the page: --html FILE > PAGE.html");
    if (argc - optind > 1)
        errx(EXIT_USAGE, "it takes one log; join several with: cat LOG... | oneflight-replay");
    if (optind == argc && isatty(STDIN_FILENO))
        errx(EXIT_USAGE, "name a log or pipe one in; see --help");
    settings->path = optind < argc ? argv[optind] : "-";
    return true;
}

void settings_check_for_log(const struct settings *settings)
{
    const struct layout *layout = &settings->layout;
    if ((describes_columns(layout) || layout->needs_size || layout->needs_time) &&
        !layout->columns[KEY_COLUMN].name)
        errx(EXIT_USAGE, "these options need a log with columns; choose its key with --key");
}

/* Chooses 1, 2, 5, 10, 20 and so on, and last the size beyond which nothing is gained. */
static void choose_entries(struct choices *entries, size_t distinct)
{
    static const size_t steps[] = {1, 2, 5};
    for (uint64_t decade = 1; decade < distinct; decade *= 10) {
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
            uint64_t capacity = decade * steps[i];
            if (capacity * 1000 >= distinct && capacity < distinct)
                entries->values[entries->count++] = capacity;
        }
    }
    entries->values[entries->count++] = distinct;
}

/* Chooses powers of two, up to the first that holds everything. */
static void choose_bytes(struct choices *bytes, size_t all)
{
    for (size_t size = 1024; size; size *= 2) {
        if (size >= all / 1000)
            bytes->values[bytes->count++] = size;
        if (size >= all)
            break;
    }
}

void choose_ttls_within(struct choices *ttls, oneflight_duration span)
{
    static const oneflight_duration steps[] = {10 * ONEFLIGHT_SECOND, ONEFLIGHT_MINUTE,
                                               10 * ONEFLIGHT_MINUTE, ONEFLIGHT_HOUR};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (steps[i] <= span)
            ttls->values[ttls->count++] = (uint64_t)steps[i];
}

void settings_complete_for_recording(struct settings *settings)
{
    const struct layout *layout = &settings->layout;
    if (describes_columns(layout) || layout->columns[KEY_COLUMN].name || layout->has_skip)
        errx(EXIT_USAGE, "this is a recording, so it has no columns or lines to choose");
    if (!settings->policies.count)
        add_policy(settings, "all");
}

void settings_complete(struct settings *settings, const struct trace *trace)
{
    if (settings->layout.needs_size && !trace->sizes)
        errx(EXIT_USAGE, "--bytes needs the sizes of the values; choose their column with --size");
    if (settings->layout.needs_time && !trace->times)
        errx(EXIT_USAGE, "--ttl needs the times of the requests; choose their column with --time");
    if (!settings->entries.count && !settings->bytes.count) {
        if (trace->sizes)
            choose_bytes(&settings->bytes, trace_bytes(trace));
        else
            choose_entries(&settings->entries, trace->distinct);
    }
    if (!settings->ttls.count) {
        choose_ttls_within(&settings->ttls, trace->times ? trace->times[trace->length - 1] : 0);
        add_ttl(settings, "none");
    }
    if (!settings->policies.count)
        add_policy(settings, "all");
}
