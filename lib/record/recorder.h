/*
 * One recording. Reporting threads append their events to the buffer of their channel, and one
 * thread at a time drains the buffers into the file: first the caller of of_recorder_start, while
 * it writes what the cache holds, and then a thread of the recorder's own.
 */
#ifndef OF_RECORD_RECORDER_H
#define OF_RECORD_RECORDER_H

#include "cache/cache.h"
#include "store/observe.h"

/* The header, the settings and the end of a recording always fit in this. */
enum { OF_SMALLEST_RECORDING = 1024 };

/* Creates the file and becomes the sink of `observers`. After a failure there is no file. */
oneflight_status of_recorder_start(oneflight_cache *cache, struct of_observers *observers,
                                   const char *path, size_t max_size, struct of_recorder **started);

/* Whether it has stopped by itself: its file is full or has failed, or this is a forked child. */
bool of_recorder_has_ended(struct of_recorder *recorder);

/* Completes the file and frees the recorder. Gives OK, or EIO and sets errno. */
oneflight_status of_recorder_finish(struct of_recorder *recorder);

#endif
