/* Creates a recording's file, and writes its blocks. */
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64 /* files past 2 GiB on 32-bit systems */
#endif

#include "record/file.h"

#include "record/format.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* This much of the file is kept for the record that ends it. That record is short, but padding
 * before it can take another 131 bytes and a second block. */
enum { RESERVE = 192 };

static void write_all(struct of_recording_file *file, const void *bytes, size_t size)
{
    file->room -= size;
    for (size_t done = 0; done < size && !file->error;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            file->error = errno;
    }
}

bool of_recording_file_create(struct of_recording_file *file, const char *path, size_t max_size)
{
    *file = (struct of_recording_file){
        .descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
        .room = max_size - RESERVE};
    if (file->descriptor < 0) {
        file->error = errno;
        return false;
    }
    struct of_recording_header header = {htobe64(OF_RECORDING_SIGNATURE),
                                         htobe64(OF_RECORDING_VERSION)};
    write_all(file, &header, sizeof header);
    return true;
}

void of_recording_file_close(struct of_recording_file *file)
{
    if (file->descriptor >= 0 && close(file->descriptor) != 0 && !file->error)
        file->error = errno;
    file->descriptor = -1;
}

void of_recording_file_write(struct of_recording_file *file, uint32_t stream, const void *records,
                             uint32_t size)
{
    struct of_recording_block block;
    if (!size || !of_recording_file_takes_more(file))
        return;
    size_t room = file->room > sizeof block ? file->room - sizeof block : 0;
    file->full = size > room;
    if (file->full)
        size = (uint32_t)room;
    if (!size)
        return;
    block = (struct of_recording_block){htobe32(stream), htobe32(size),
                                        htobe64(of_recording_checksum(stream, records, size))};
    write_all(file, &block, sizeof block);
    write_all(file, records, size);
}

void of_recording_file_use_reserve(struct of_recording_file *file)
{
    file->room += RESERVE;
    file->full = false;
}
