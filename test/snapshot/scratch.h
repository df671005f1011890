/* Gives each test a folder of its own, and reads and writes whole files there. */
#ifndef TEST_SNAPSHOT_SCRATCH_H
#define TEST_SNAPSHOT_SCRATCH_H

#include "support/heap.h"

/* The folder is the working directory from here on, so that tests use plain names. */
void enter_scratch(void);
/* Removes it, and checks that no memory of the allocator and no descriptor is left. */
void leave_scratch(void);

/* Files in a folder. */
size_t count_files(const char *folder);

/* Free `bytes`. */
struct content {
    char *bytes;
    size_t size;
};

struct content read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t size);
bool file_equals(const char *path, struct content content);

#endif
