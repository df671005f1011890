/* Sorts records into blocks by their rank, and writes those to a snapshot's file. */
#include "snapshot/writer.h"

#include "sys/alloc.h"

#include <assert.h>
#include <errno.h>

enum {
    BUFFER_SIZE = OF_SNAPSHOT_HEAD_SIZE + OF_SNAPSHOT_BLOCK_SIZE,
    ALL_BUFFERS_SIZE = OF_SNAPSHOT_RANKS * BUFFER_SIZE
};

int of_snapshot_writer_open(struct of_snapshot_writer *writer, const char *path,
                            const oneflight_allocator *allocator)
{
    *writer = (struct of_snapshot_writer){.allocator = allocator,
                                          .buffers = of_allocate(allocator, ALL_BUFFERS_SIZE)};
    if (!writer->buffers)
        return ENOMEM;
    int error = of_replacement_begin(&writer->file, path);
    if (error)
        of_deallocate(allocator, writer->buffers, ALL_BUFFERS_SIZE);
    return error;
}

int of_snapshot_write_header(struct of_snapshot_writer *writer, int64_t saved_at)
{
    char head[OF_SNAPSHOT_HEAD_SIZE];
    writer->header.saved_at = saved_at;
    of_snapshot_encode_header(head, &writer->header);
    return of_replacement_append(&writer->file, head, sizeof head);
}

/* The records are the `size` bytes behind the room for the head in `buffer`, and then `rest`. */
static int write_block(struct of_snapshot_writer *writer, unsigned rank, char *buffer, size_t size,
                       const void *rest, size_t rest_size)
{
    const struct of_snapshot_block block = {
        .rank = rank,
        .size = (uint64_t)size + rest_size,
        .checksum = of_snapshot_checksum(buffer + OF_SNAPSHOT_HEAD_SIZE, size, rest, rest_size)};
    of_snapshot_encode_block(buffer, &block, &writer->header, writer->file.size);
    int error = of_replacement_append(&writer->file, buffer, OF_SNAPSHOT_HEAD_SIZE + size);
    return error ? error : of_replacement_append(&writer->file, rest, rest_size);
}

static char *buffer_of(const struct of_snapshot_writer *writer, unsigned rank)
{
    return writer->buffers + (size_t)rank * BUFFER_SIZE;
}

static int flush(struct of_snapshot_writer *writer, unsigned rank)
{
    size_t size = writer->used[rank];
    writer->used[rank] = 0;
    return size ? write_block(writer, rank, buffer_of(writer, rank), size, NULL, 0) : 0;
}

/* A large record gets a block of its own, and its data goes to the file without being copied. */
static int write_alone(struct of_snapshot_writer *writer, const struct of_snapshot_record *record,
                       size_t prefix_bound)
{
    size_t room = OF_SNAPSHOT_HEAD_SIZE + prefix_bound;
    char *buffer = of_allocate(writer->allocator, room);
    if (!buffer)
        return ENOMEM;
    char *prefix = buffer + OF_SNAPSHOT_HEAD_SIZE;
    size_t size = (size_t)(of_snapshot_encode_prefix(prefix, record) - prefix);
    int error = write_block(writer, record->rank, buffer, size, record->data, record->size);
    of_deallocate(writer->allocator, buffer, room);
    return error;
}

int of_snapshot_write(struct of_snapshot_writer *writer, const struct of_snapshot_record *record)
{
    unsigned rank = record->rank;
    assert(rank < OF_SNAPSHOT_RANKS && writer->file.size > 0);
    size_t prefix_bound = of_snapshot_prefix_bound(record), bound = prefix_bound + record->size;
    if (bound > OF_SNAPSHOT_BLOCK_SIZE)
        return write_alone(writer, record, prefix_bound);
    if (bound > OF_SNAPSHOT_BLOCK_SIZE - writer->used[rank]) {
        int error = flush(writer, rank);
        if (error)
            return error;
    }
    char *records = buffer_of(writer, rank) + OF_SNAPSHOT_HEAD_SIZE;
    char *data = of_snapshot_encode_prefix(records + writer->used[rank], record);
    of_copy(data, record->data, record->size);
    writer->used[rank] = (size_t)(data - records) + record->size;
    return 0;
}

static int write_end(struct of_snapshot_writer *writer)
{
    char head[OF_SNAPSHOT_HEAD_SIZE];
    of_snapshot_encode_block(head, &(struct of_snapshot_block){.rank = OF_SNAPSHOT_END},
                             &writer->header, writer->file.size);
    return of_replacement_append(&writer->file, head, sizeof head);
}

int of_snapshot_writer_close(struct of_snapshot_writer *writer, int error)
{
    for (unsigned rank = 0; !error && rank < OF_SNAPSHOT_RANKS; rank++)
        error = flush(writer, rank);
    if (!error)
        error = write_end(writer);
    of_deallocate(writer->allocator, writer->buffers, ALL_BUFFERS_SIZE);
    if (!error)
        return of_replacement_commit(&writer->file);
    of_replacement_abandon(&writer->file);
    return error;
}
