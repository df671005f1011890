/* The common and combined log formats of nginx and Apache, with any fields before and after. */
#ifndef REPLAY_ACCESS_H
#define REPLAY_ACCESS_H

#include "layout.h"
#include "log.h"

struct access {
    char words[MAX_LINE + 1];
    char request[MAX_LINE + 1];
    char path[MAX_LINE + 1];
};

/* Whether the log's current line is in one of the formats. */
bool access_matches(struct access *access, const struct log *log);

/* Picks the columns out of that line. False if one is part of the request and the client sent
 * nothing that could be read as one. A bad line ends the program. */
bool access_row(struct access *access, const struct log *log, const struct layout *layout,
                struct row *row);

#endif
