/* A reader goes through a snapshot twice: once to check all of it, and once to hand out its
 * records. It holds one block at a time. */
#ifndef OF_SNAPSHOT_READER_H
#define OF_SNAPSHOT_READER_H

#include "snapshot/file.h"
#include "snapshot/format.h"

struct of_snapshot_reader {
    const oneflight_allocator *allocator;
    struct of_input_file file;
    struct of_snapshot_header header;
    /* Where the blocks of each rank begin and end; both are 0 if it has none. */
    struct of_snapshot_extent {
        uint64_t begin, end;
    } extents[OF_SNAPSHOT_RANKS];
    struct of_snapshot_buffer {
        void *bytes;
        size_t size;
    } records, tags;
};

/* The reader takes over the file, and of_snapshot_reader_close has to follow. */
void of_snapshot_reader_begin(struct of_snapshot_reader *reader, struct of_input_file file,
                              const oneflight_allocator *allocator);
void of_snapshot_reader_close(struct of_snapshot_reader *reader);

/* Returns 0 to go on. The record is valid during the call. */
typedef int of_snapshot_visitor(const struct of_snapshot_record *record, void *context);

/* Checks the whole file, which must come before of_snapshot_read. A visitor, if there is one, gets
 * the records in the file's order, and may get some before damage is found. */
int of_snapshot_check(struct of_snapshot_reader *reader, of_snapshot_visitor *visit, void *context);

/* Visits the records, the highest rank first, and returns the first error of the file or the
 * visitor. Damage that was not there at the check is EIO. */
int of_snapshot_read(struct of_snapshot_reader *reader, of_snapshot_visitor *visit, void *context);

#endif
