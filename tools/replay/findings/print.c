/* The findings for a terminal, and as CSV. */
#include "findings.h"
#include "key_text.h"

#include <csv.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* ---- For a terminal ---- */

/* Names and keys come last, because their width is not known. */
static void print_section(const struct section *section)
{
    printf("\n%s\n", section->title);
    for (size_t column = 0; figure_heading(section, column); column++)
        printf("%11s", figure_heading(section, column));
    printf("  %s\n", section->subject);
    for (const struct finding *row = section->rows; row < section->rows + section->count; row++) {
        for (size_t column = 0; figure_heading(section, column); column++)
            printf(" %10s", figure_text(section, row, column).chars);
        char *key = row->key ? key_text(row->key, row->key_size, SHOWN_KEY_SIZE) : NULL;
        printf("  %s%s\n", key ? key : row->name.chars, row->is_recorded ? " (as recorded)" : "");
        free(key);
    }
    if (section->note)
        puts(section->note);
}

void print_text(const struct findings *findings)
{
    setlocale(LC_CTYPE, "");
    for (size_t i = 0; i < findings->fact_count; i++)
        puts(findings->facts[i]);
    for (size_t i = 0; i < findings->count; i++)
        print_section(&findings->sections[i]);
}

/* ---- CSV ---- */

static void print_csv_row(const char *section, const struct finding *row)
{
    char *key = row->key ? key_text(row->key, row->key_size, SIZE_MAX) : NULL;
    const char *name = key ? key : row->name.chars;
    printf("%s,", section);
    csv_fwrite(stdout, name, strlen(name));
    free(key);
    if (row->eviction)
        printf(",%zu,%zu,%.10g,%s", row->max_entries, row->max_bytes,
               (double)row->ttl / ONEFLIGHT_SECOND, row->eviction);
    else
        printf(",,,,");
    if (row->gets)
        printf(",%" PRIu64 ",%" PRIu64 ",%.6f", row->gets, row->hits,
               ratio_of(row->hits, row->gets));
    else
        printf(",,,");
    printf(",%" PRIu64 ",%.6f\n", row->loads, row->load_seconds);
}

void print_csv(const struct findings *findings)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    puts("section,name,max_entries,max_bytes,ttl,eviction,gets,hits,hit_ratio,loads,load_seconds");
    print_csv_row("live", &findings->live);
    for (size_t i = 0; i < findings->count; i++)
        for (size_t row = 0; row < findings->sections[i].count; row++)
            print_csv_row(findings->sections[i].name, &findings->sections[i].rows[row]);
}
