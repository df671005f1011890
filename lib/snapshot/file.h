/* These functions make the system calls on snapshot files. Each function returns 0 or an errno
 * value, and goes on after an interruption or a short transfer. */
#ifndef OF_SNAPSHOT_FILE_H
#define OF_SNAPSHOT_FILE_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* A temporary file that takes the place of another in one durable step. */
struct of_replacement {
    int directory, file;
    uint64_t size;    /* written so far */
    uint64_t sent;    /* how much of that is on its way to the disk */
    const char *name; /* within the directory; points into the caller's path */
    char temporary[NAME_MAX + 1];
};

/* Waits for any other replacement of the same path, in whichever process. Unless it fails, one of
 * commit and abandon has to follow. */
int of_replacement_begin(struct of_replacement *replacement, const char *path);
int of_replacement_append(struct of_replacement *replacement, const void *data, size_t size);
/* After a failure the path has the old file, or the new one if only its durability is in doubt. */
int of_replacement_commit(struct of_replacement *replacement);
void of_replacement_abandon(struct of_replacement *replacement);

struct of_input_file {
    int descriptor;
    uint64_t size; /* 0 for a device or a pipe, which is never read or waited for */
};

int of_input_file_open(struct of_input_file *file, const char *path);
/* Takes over a descriptor, and closes it on failure. */
int of_input_file_adopt(struct of_input_file *file, int descriptor);
/* Gives EIO if the file has shrunk. */
int of_input_file_read(const struct of_input_file *file, void *to, size_t size, uint64_t offset);
void of_input_file_close(const struct of_input_file *file);

#endif
