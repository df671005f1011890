/* Opens a log and reads it line by line. */
#include "log.h"

#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIGNATURE = 10 }; /* the longest start of a line that means something */

struct input input_open(const char *path)
{
    if (strcmp(path, "-") == 0)
        return (struct input){stdin, "standard input"};
    FILE *file = fopen(path, "rb");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    return (struct input){file, path};
}

void log_warn(const struct log *log, size_t line, const char *message)
{
    warnx("%s, line %zu: %s", log->name, line, message);
}

void log_fail(const struct log *log, size_t line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* The message quotes the log, whose escape sequences a terminal would obey. */
    for (char *at = message; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    errx(EXIT_FAILURE, "%s, line %zu: %s", log->name, line, message);
}

static bool line_is(const struct log *log, const char *bytes)
{
    return log->size == strlen(bytes) && memcmp(log->text, bytes, log->size) == 0;
}

/* Files in these formats would split into "keys" just as text does, and give a plausible table. */
static void refuse_known_formats(const struct log *log)
{
    static const char *const utf16 = "UTF-16; pipe it through iconv -f UTF-16 -t UTF-8";
    const struct {
        const char *start, *what;
    } formats[] = {
        {"\xff\xfe", utf16},
        {"\xfe\xff", utf16},
        {"\x1f\x8b", "compressed; pipe it through gzip -dc"},
        {"\xfd\x37zXZ", "compressed; pipe it through xz -dc"},
        {"\x28\xb5\x2f\xfd", "compressed; pipe it through zstd -dc"},
        {"\x04\x22\x4d\x18", "compressed; pipe it through lz4 -dc"},
        {"BZh91AY&SY", "compressed; pipe it through bzip2 -dc"},
        {"PK\x03\x04", "a zip archive; unpack it with unzip -p"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (line_is(log, formats[i].start))
            errx(EXIT_FAILURE, "%s is %s", log->name, formats[i].what);
}

static void append(struct log *log, char byte)
{
    if (!byte)
        log_fail(log, log->line,
                 "a NUL byte; the log must be plain text, not UTF-16 or compressed");
    if (log->size == MAX_LINE)
        log_fail(log, log->line, "longer than the %d bytes that a line may have", MAX_LINE);
    log->text[log->size++] = byte;
    if (log->size > MAX_SIGNATURE)
        return;
    if (log->line == 1)
        refuse_known_formats(log);
    /* A byte-order mark is skipped on any line, because logs get concatenated. */
    if (line_is(log, "\xef\xbb\xbf"))
        log->size = 0;
}

/* This avoids getline, which would take in all of an endless line before it could be refused. */
bool log_read(struct log *log)
{
    log->line++;
    log->size = 0;
    int byte = getc_unlocked(log->file);
    if (byte == '\n' && log->after_cr)
        byte = getc_unlocked(log->file);
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(log->file))
        append(log, (char)byte);
    if (byte == EOF && ferror(log->file))
        err(EXIT_FAILURE, "%s", log->name);
    log->text[log->size] = '\0';
    log->after_cr = byte == '\r';
    return byte != EOF || log->size;
}

bool log_next(struct log *log)
{
    while (log_read(log))
        for (size_t i = 0; i < log->size; i++)
            if (!isspace((unsigned char)log->text[i]))
                return true;
    return false;
}
