/* The three forms of output: text for a terminal, JSON, and a picture. */
#ifndef STAMPEDE_REPORT_H
#define STAMPEDE_REPORT_H

#include "scenario.h"

#include <stdio.h>

void text_print_database(const struct settings *settings, struct probe probe);
void text_print_introduction(enum trouble trouble, const struct settings *settings);
void text_print_comparison(const struct comparison *comparison);

void json_print(struct comparison *const *comparisons, size_t count,
                const struct settings *settings, struct probe probe);

void svg_draw(FILE *file, struct comparison *const *comparisons, size_t count,
              const struct settings *settings);

#endif
