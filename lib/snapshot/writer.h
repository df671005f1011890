/* Writes records, which come in any order, as blocks of one rank each. */
#ifndef OF_SNAPSHOT_WRITER_H
#define OF_SNAPSHOT_WRITER_H

#include "snapshot/file.h"
#include "snapshot/format.h"

struct of_snapshot_writer {
    const oneflight_allocator *allocator;
    struct of_replacement file;
    struct of_snapshot_header header;
    char *buffers;                  /* for each rank, room for the head and records of a block */
    size_t used[OF_SNAPSHOT_RANKS]; /* the bytes of records in each buffer */
};

/* Unless it fails, of_snapshot_writer_close has to follow. */
int of_snapshot_writer_open(struct of_snapshot_writer *writer, const char *path,
                            const oneflight_allocator *allocator);
/* This has to come before the first record. */
int of_snapshot_write_header(struct of_snapshot_writer *writer, int64_t saved_at);
int of_snapshot_write(struct of_snapshot_writer *writer, const struct of_snapshot_record *record);

/* Puts the file in its place if `error` is 0, and otherwise discards it and returns `error`. */
int of_snapshot_writer_close(struct of_snapshot_writer *writer, int error);

#endif
