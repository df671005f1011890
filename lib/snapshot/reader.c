/* Checks a snapshot's file, and then reads its records block by block. */
#include "snapshot/reader.h"

#include "sys/alloc.h"

#include <errno.h>

static void release(const struct of_snapshot_reader *reader, struct of_snapshot_buffer *buffer)
{
    if (buffer->bytes)
        of_deallocate(reader->allocator, buffer->bytes, buffer->size);
    *buffer = (struct of_snapshot_buffer){0};
}

/* The contents are lost if it has to grow. */
static bool reserve(const struct of_snapshot_reader *reader, struct of_snapshot_buffer *buffer,
                    uint64_t size)
{
    if (size <= buffer->size)
        return true;
    release(reader, buffer);
    if (size <= OF_MAX_BLOCK)
        buffer->bytes = of_allocate(reader->allocator, (size_t)size);
    if (buffer->bytes)
        buffer->size = (size_t)size;
    return buffer->bytes != NULL;
}

/* `offset` is at most the size of the file. */
static int read_head(const struct of_snapshot_reader *reader, char *head, uint64_t offset)
{
    if (reader->file.size - offset < OF_SNAPSHOT_HEAD_SIZE)
        return OF_SNAPSHOT_DAMAGED;
    return of_input_file_read(&reader->file, head, OF_SNAPSHOT_HEAD_SIZE, offset);
}

/* Reads the head at *offset, and moves that to the block's records, which are within the file. */
static int read_block_head(const struct of_snapshot_reader *reader, uint64_t *offset,
                           struct of_snapshot_block *block)
{
    char head[OF_SNAPSHOT_HEAD_SIZE];
    int error = read_head(reader, head, *offset);
    if (error)
        return error;
    if (!of_snapshot_decode_block(head, block, &reader->header, *offset))
        return OF_SNAPSHOT_DAMAGED;
    *offset += sizeof head;
    return block->size <= reader->file.size - *offset ? 0 : OF_SNAPSHOT_DAMAGED;
}

static bool list_tags(struct of_snapshot_reader *reader, struct of_snapshot_record *record)
{
    if (!reserve(reader, &reader->tags, (uint64_t)record->tag_count * sizeof *record->tags))
        return false;
    const char **tags = reader->tags.bytes;
    const char *tag = (const char *)record->key + record->key_size;
    for (size_t i = 0; i < record->tag_count; i++, tag += strlen(tag) + 1)
        tags[i] = tag;
    record->tags = tags;
    return true;
}

/* Checks the records of a block, and shows them to the visitor if there is one. The buffers never
 * shrink, so a file that has been checked needs no more memory when it is read. */
static int read_records(struct of_snapshot_reader *reader, const struct of_snapshot_block *block,
                        uint64_t offset, of_snapshot_visitor *visit, void *context)
{
    if (!reserve(reader, &reader->records, block->size))
        return ENOMEM;
    size_t size = (size_t)block->size;
    int error = of_input_file_read(&reader->file, reader->records.bytes, size, offset);
    if (error)
        return error;
    const char *next = reader->records.bytes, *end = next + size;
    if (of_snapshot_checksum(next, size, NULL, 0) != block->checksum)
        return OF_SNAPSHOT_DAMAGED;

    struct of_snapshot_record record = {.rank = (unsigned)block->rank};
    while (next < end && !error) {
        next = of_snapshot_decode_record(next, end, reader->header.version, &record);
        if (!next)
            return OF_SNAPSHOT_DAMAGED;
        if (!list_tags(reader, &record))
            return ENOMEM;
        if (visit)
            error = visit(&record, context);
    }
    return error;
}

int of_snapshot_check(struct of_snapshot_reader *reader, of_snapshot_visitor *visit, void *context)
{
    char head[OF_SNAPSHOT_HEAD_SIZE];
    int error = read_head(reader, head, 0);
    if (error)
        return error;
    if (!of_snapshot_decode_header(head, &reader->header))
        return OF_SNAPSHOT_DAMAGED;

    for (uint64_t offset = sizeof head;;) {
        uint64_t begin = offset;
        struct of_snapshot_block block;
        error = read_block_head(reader, &offset, &block);
        if (error)
            return error;
        if (block.rank == OF_SNAPSHOT_END)
            return offset == reader->file.size ? 0 : OF_SNAPSHOT_DAMAGED;
        error = read_records(reader, &block, offset, visit, context);
        if (error)
            return error;
        offset += block.size;

        struct of_snapshot_extent *extent = &reader->extents[block.rank];
        if (!extent->begin)
            extent->begin = begin;
        extent->end = offset;
    }
}

void of_snapshot_reader_begin(struct of_snapshot_reader *reader, struct of_input_file file,
                              const oneflight_allocator *allocator)
{
    *reader = (struct of_snapshot_reader){.allocator = allocator, .file = file};
}

void of_snapshot_reader_close(struct of_snapshot_reader *reader)
{
    release(reader, &reader->records);
    release(reader, &reader->tags);
    of_input_file_close(&reader->file);
}

static int read_rank(struct of_snapshot_reader *reader, unsigned rank, of_snapshot_visitor *visit,
                     void *context)
{
    for (uint64_t offset = reader->extents[rank].begin; offset < reader->extents[rank].end;) {
        struct of_snapshot_block block;
        int error = read_block_head(reader, &offset, &block);
        if (!error && block.rank == rank)
            error = read_records(reader, &block, offset, visit, context);
        if (error)
            return error;
        offset += block.size;
    }
    return 0;
}

int of_snapshot_read(struct of_snapshot_reader *reader, of_snapshot_visitor *visit, void *context)
{
    int error = 0;
    for (unsigned rank = OF_SNAPSHOT_RANKS; rank-- > 0 && !error;)
        error = read_rank(reader, rank, visit, context);
    return error == OF_SNAPSHOT_DAMAGED ? EIO : error;
}
