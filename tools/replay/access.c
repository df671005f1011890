/* Parses the lines of an access log. */
#include "access.h"

#include <ctype.h>
#include <string.h>

enum { MAX_WORDS = 256 };

/* The standard fields in their order, and then the parts of the request. */
enum {
    CLIENT,
    IDENT,
    USER,
    TIME,
    REQUEST,
    STATUS,
    BYTES,
    REFERER,
    AGENT,
    METHOD,
    URL,
    PATH,
    NAMES
};

static const char *const names[NAMES] = {"client",  "ident",  "user",  "time",
                                         "request", "status", "bytes", "referer",
                                         "agent",   "method", "url",   "path"};

struct line {
    const char *words[MAX_WORDS];
    size_t count;
    size_t time; /* the index of the word in brackets, from which the standard fields are counted */
};

/* Returns the `closer` that ends the text, or the NUL. */
static char *find_closer(char *at, char closer)
{
    for (; *at && *at != closer; at++)
        if (*at == '\\' && at[1])
            at++;
    return at;
}

/* A word is [in brackets], "in quotes", name="in quotes" or runs to the next space. Ends the one
 * at *at with a NUL, and moves *at behind it. NULL if it is not closed. */
static const char *take_word(char **at)
{
    char *word = *at, *end;
    char *opener = *word == '[' ? word : word + strcspn(word, " \t\"");
    if (*opener == '[' || (*opener == '"' && (opener == word || opener[-1] == '='))) {
        end = find_closer(opener + 1, *opener == '[' ? ']' : '"');
        if (!*end)
            return NULL;
        word = memmove(word + 1, word, (size_t)(opener - word));
    } else {
        end = word + strcspn(word, " \t");
    }
    *at = end + (*end != '\0');
    *end = '\0';
    return word;
}

static bool split(struct access *access, const struct log *log, struct line *line)
{
    line->count = line->time = 0;
    char *at = memcpy(access->words, log->text, log->size + 1);
    while (*(at += strspn(at, " \t")) && line->count < MAX_WORDS) {
        if (*at == '[' && !line->time && line->count >= TIME)
            line->time = line->count;
        if (!(line->words[line->count++] = take_word(&at)))
            return false;
    }
    if (!line->time || line->count <= line->time + BYTES - TIME)
        return false;
    const char *status = line->words[line->time + STATUS - TIME];
    return strlen(status) == 3 && isdigit((unsigned char)*status);
}

bool access_matches(struct access *access, const struct log *log)
{
    struct line line;
    return split(access, log, &line);
}

/* Returns a part of "METHOD URL PROTOCOL". A server logs something else when a client says nothing
 * or speaks TLS, and that gives NULL. */
static const char *request_part(struct access *access, const char *request, size_t part)
{
    size_t size = strlen(request), method_size = strspn(request, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    if (!method_size || request[method_size] != ' ')
        return NULL;
    char *copy = memcpy(part == PATH ? access->path : access->request, request, size + 1);
    copy[method_size] = '\0';
    char *url = copy + method_size + 1, *protocol = strrchr(url, ' ');
    if (protocol && strncmp(protocol, " HTTP/", strlen(" HTTP/")) == 0)
        *protocol = '\0';
    if (part == PATH)
        url[strcspn(url, "?")] = '\0';
    return !*url ? NULL : part == METHOD ? copy : url;
}

static const char *word_at(const struct log *log, const struct line *line, size_t index,
                           const char *name)
{
    if (index >= line->count)
        log_fail(log, log->line, "no field '%s'; the line has %zu fields", name, line->count);
    return line->words[index];
}

static const char *labelled_word(const struct log *log, const struct line *line, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = line->time + REFERER - TIME; i < line->count; i++)
        if (strncmp(line->words[i], name, size) == 0 && line->words[i][size] == '=')
            return line->words[i] + size + 1;
    log_fail(log, log->line,
             "no field '%s'; an access log has client, ident, user, time, request, status, bytes, "
             "referer, agent, method, url and path, and further fields by number or as NAME=VALUE",
             name);
}

static const char *pick(struct access *access, const struct log *log, const struct line *line,
                        const struct column *column)
{
    if (column->number)
        return word_at(log, line, column->number - 1, column->name);
    size_t field = 0;
    while (field < NAMES && strcasecmp(column->name, names[field]) != 0)
        field++;
    if (field == NAMES)
        return labelled_word(log, line, column->name);
    if (field >= METHOD)
        return request_part(access, line->words[line->time + REQUEST - TIME], field);
    return word_at(log, line, line->time + field - TIME, column->name);
}

bool access_row(struct access *access, const struct log *log, const struct layout *layout,
                struct row *row)
{
    struct line line;
    if (!split(access, log, &line))
        log_fail(log, log->line, "not in the common or combined log format, as those before it");
    *row = (struct row){.line = log->line};
    for (size_t i = 0; i < COLUMNS; i++)
        if (layout->columns[i].name &&
            !(row->fields[i] = pick(access, log, &line, &layout->columns[i])))
            return false;
    if (layout->needs_time && !row->fields[TIME_COLUMN])
        row->fields[TIME_COLUMN] = line.words[line.time];
    if (layout->needs_size && !row->fields[SIZE_COLUMN])
        row->fields[SIZE_COLUMN] = line.words[line.time + BYTES - TIME];
    /* Servers write a dash for a size of nothing, and for a backend that they did not ask. */
    for (size_t i = SIZE_COLUMN; i <= COST_COLUMN; i++)
        if (row->fields[i] && strcmp(row->fields[i], "-") == 0)
            row->fields[i] = "0";
    return true;
}
