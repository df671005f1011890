/* The findings as one HTML page, which has no script and loads nothing. */
#include "curve.h"
#include "findings.h"
#include "key_text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --rule: #8884; }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 760px; margin: 2em auto; "
    "padding: 0 1em; }\n"
    "h1 { font-size: 1.5em; overflow-wrap: anywhere; }\n"
    "h2 { font-size: 1.15em; margin: 1.8em 0 0.4em; }\n"
    "p { margin: 0.3em 0; }\n"
    ".note { font-size: 0.9em; opacity: 0.75; }\n"
    "table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 0.2em 0.5em; border-bottom: 1px solid var(--rule); vertical-align: top; }\n"
    "th + th, td + td { text-align: right; white-space: nowrap; width: 13%; }\n"
    "th:first-child { text-align: left; }\n"
    "code { white-space: pre-wrap; overflow-wrap: anywhere; }\n"
    ".recorded { font-weight: 600; background: #8882; }\n"
    "svg text { font-size: 13px; fill: CanvasText; stroke: none; }\n"
    ".grid { stroke: var(--rule); }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 2; }\n"
    "circle { fill: currentColor; }\n"
    ".series0 { color: #2b7bd6; }\n"
    ".series1 { color: #d97706; }\n"
    ".series2 { color: #1a9e77; }\n"
    ".live circle { fill: transparent; stroke: #d97706; stroke-width: 2; }\n"
    "</style>\n";

/* Escapes text that stands between tags. No text of the user's goes into an attribute. */
static void print_escaped(const char *bytes, size_t size)
{
    char *text = key_text(bytes, size, SHOWN_KEY_SIZE);
    for (const char *at = text; *at; at++) {
        if (strchr("<>&\"'", *at))
            printf("&#%d;", *at);
        else
            putchar(*at);
    }
    free(text);
}

static void print_row(const struct section *section, const struct finding *row)
{
    printf("<tr%s><td>", row->is_recorded ? " class=\"recorded\"" : "");
    if (row->key) {
        printf("<code>");
        print_escaped(row->key, row->key_size);
        printf("</code>");
    } else {
        printf("%s%s", row->name.chars, row->is_recorded ? " (as recorded)" : "");
    }
    for (size_t column = 0; figure_heading(section, column); column++)
        printf("</td><td>%s", figure_text(section, row, column).chars);
    puts("</td></tr>");
}

static void print_table(const struct section *section)
{
    printf("<h2>%s</h2>\n<table>\n<tr><th>%s", section->title, section->subject);
    for (size_t column = 0; figure_heading(section, column); column++)
        printf("</th><th>%s", figure_heading(section, column));
    puts("</th></tr>");
    for (size_t i = 0; i < section->count; i++)
        print_row(section, &section->rows[i]);
    puts("</table>");
    if (section->note)
        printf("<p class=\"note\">%s</p>\n", section->note);
}

void print_page(const struct findings *findings)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    printf("%s<title>oneflight-replay</title>\n</head>\n<body>\n<h1>A replay of ", head);
    print_escaped(findings->source, strlen(findings->source));
    puts("</h1>");
    for (size_t i = 0; i < findings->fact_count; i++)
        printf("<p>%s</p>\n", findings->facts[i]);
    puts("<h2>Hit ratio against size</h2>");
    print_curve(findings);
    for (size_t i = 0; i < findings->count; i++)
        print_table(&findings->sections[i]);
    puts("</body>\n</html>");
}
