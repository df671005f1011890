/* The file of a recording, which is written in blocks and never grows beyond its limit. */
#ifndef OF_RECORD_FILE_H
#define OF_RECORD_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct of_recording_file {
    int descriptor; /* -1 once it is closed */
    int error;      /* the errno of the first failure, after which nothing is written */
    size_t room;    /* without the reserve for the last block */
    bool full;
};

/* False if there is no new file. Writing its header may have set `error` all the same. */
bool of_recording_file_create(struct of_recording_file *file, const char *path, size_t max_size);
void of_recording_file_close(struct of_recording_file *file);

static inline bool of_recording_file_takes_more(const struct of_recording_file *file)
{
    return !file->error && !file->full;
}

/* Writes the records as a block, unless there are none. The block that fills the file is cut short,
 * perhaps in the middle of a record. */
void of_recording_file_write(struct of_recording_file *file, uint32_t stream, const void *records,
                             uint32_t size);

/* Makes room for the record that ends the recording, even in a full file. */
void of_recording_file_use_reserve(struct of_recording_file *file);

#endif
