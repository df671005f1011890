/* Replays the trace as the settings ask, and prints each row as soon as it is known. */
#ifndef REPLAY_REPORT_H
#define REPLAY_REPORT_H

#include "settings.h"

void report(const struct trace *trace, const struct settings *settings);

/* Ends the program if standard output could not be written. */
void flush(void);

#endif
