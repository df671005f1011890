/* Replays a log as the settings ask. As text or CSV, each row is printed as soon as it is known. */
#ifndef REPLAY_REPORT_H
#define REPLAY_REPORT_H

#include "settings.h"

void report(const struct trace *trace, const struct settings *settings, const char *source);

/* Ends the program if standard output could not be written. */
void flush(void);

#endif
