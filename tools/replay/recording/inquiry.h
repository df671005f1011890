/* Asks of a recording which keys were busy, why loads happened, and what other settings would have
 * given. Where the user has named sizes, TTLs or policies, those are tried. */
#ifndef REPLAY_RECORDING_INQUIRY_H
#define REPLAY_RECORDING_INQUIRY_H

#include "findings/findings.h"
#include "recording.h"
#include "settings.h"

/* The findings point into the recording. */
void inquire(const struct recording *recording, const struct settings *settings,
             struct findings *findings);

#endif
