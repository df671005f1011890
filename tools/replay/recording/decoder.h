/* Reads the records of a recording in the order of its file. It trusts nothing in that file. */
#ifndef REPLAY_RECORDING_DECODER_H
#define REPLAY_RECORDING_DECODER_H

#include "record/format.h"

#include <stdio.h>

enum ending {
    ENDING_STOPPED,       /* the program stopped the recording */
    ENDING_FULL,          /* the file reached its limit */
    ENDING_CUT,           /* the file has no end mark */
    ENDING_DAMAGED,       /* what follows the records that were read makes no sense */
    ENDING_NO_RECORDING,  /* the signature is wrong */
    ENDING_LATER_VERSION, /* a later release wrote the file */
};

/* Times and durations are cut to this, so that sums of them cannot overflow. */
#define LONGEST_TIME (INT64_C(1) << 60)

/* Its event has no tags of its own. They are in `tags`, each with a NUL behind it. */
struct decoded {
    struct of_event event;
    const char *tags;
    size_t tags_size;
};

/* Calls `take` for each record of a known kind, with its time counted from the start of the
 * recording. The record is valid during the call. */
enum ending decode(FILE *file, void (*take)(const struct decoded *record, void *context),
                   void *context);

#endif
