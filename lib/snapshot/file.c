/* The system calls that read, write and replace a snapshot's file. */
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64 /* files past 2 GiB on 32-bit systems */
#endif

#include "snapshot/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".oneflight-tmp"

enum { PRIVATE_MODE = 0600, WRITEBACK_STEP = 8 << 20 };

/* Repeats a call that a signal has interrupted. */
#define RETRY(result, call)                                                                        \
    do                                                                                             \
        (result) = (call);                                                                         \
    while ((result) < 0 && errno == EINTR)

static int error_of(long result)
{
    return result < 0 ? errno : 0;
}

static int open_in(int directory, const char *name, int flags, int *descriptor)
{
    RETRY(*descriptor, openat(directory, name, flags | O_CLOEXEC | O_NOCTTY, PRIVATE_MODE));
    return error_of(*descriptor);
}

static int synchronise(int descriptor)
{
    int result;
    RETRY(result, fsync(descriptor));
    return error_of(result);
}

/* ---- Replacing ----
 *
 * A path has one temporary name, so crashes leave one file at most. Only the holder of that file's
 * lock may rename or remove it, and the kernel drops the lock of a process that dies.
 */

static int open_directory(struct of_replacement *replacement, const char *path)
{
    const char *slash = strrchr(path, '/');
    replacement->name = slash ? slash + 1 : path;
    char directory[PATH_MAX] = ".";
    size_t length = (size_t)(replacement->name - path);
    if (length >= sizeof directory)
        return ENAMETOOLONG;
    if (length)
        *(char *)mempcpy(directory, path, length) = '\0';
    return open_in(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY, &replacement->directory);
}

/* A rename would as readily put the file in the place of a device or a socket. */
static int check_target(const struct of_replacement *replacement)
{
    struct stat target;
    if (!*replacement->name)
        return EISDIR;
    if (fstatat(replacement->directory, replacement->name, &target, 0) < 0)
        return errno == ENOENT ? 0 : errno;
    if (S_ISDIR(target.st_mode))
        return EISDIR;
    return S_ISREG(target.st_mode) ? 0 : EINVAL;
}

/* Gives ENOENT if the file has lost the temporary name by the time its lock is free. */
static int lock_temporary(const struct of_replacement *replacement)
{
    int result;
    RETRY(result, flock(replacement->file, LOCK_EX));
    struct stat locked, named;
    if (result < 0 || fstat(replacement->file, &locked) < 0 ||
        fstatat(replacement->directory, replacement->temporary, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    return locked.st_dev == named.st_dev && locked.st_ino == named.st_ino ? 0 : ENOENT;
}

static void close_temporary(const struct of_replacement *replacement)
{
    flock(replacement->file, LOCK_UN); /* a child of fork may have the descriptor too */
    close(replacement->file);
}

/* Waits for the writer of an existing temporary file, and removes what a dead one left. That file
 * is not used again, for others may own it or have it open. */
static int clear_temporary(struct of_replacement *replacement)
{
    int error = open_in(replacement->directory, replacement->temporary,
                        O_WRONLY | O_NOFOLLOW | O_NONBLOCK, &replacement->file);
    if (!error) {
        error = lock_temporary(replacement);
        if (!error)
            error = error_of(unlinkat(replacement->directory, replacement->temporary, 0));
        close_temporary(replacement);
    }
    return error == ENOENT ? 0 : error;
}

static int create_temporary(struct of_replacement *replacement)
{
    for (;;) {
        int error = open_in(replacement->directory, replacement->temporary,
                            O_WRONLY | O_CREAT | O_EXCL, &replacement->file);
        if (!error) {
            error = lock_temporary(replacement);
            if (!error)
                return 0;
            close_temporary(replacement);
            if (error == ENOENT) /* another writer took it for a leftover */
                continue;
        }
        if (error == EEXIST)
            error = clear_temporary(replacement);
        if (error)
            return error;
    }
}

int of_replacement_begin(struct of_replacement *replacement, const char *path)
{
    *replacement = (struct of_replacement){0};
    int error = open_directory(replacement, path);
    if (error)
        return error;
    /* Two long names that are cut to the same one merely wait for each other. */
    snprintf(replacement->temporary, sizeof replacement->temporary, "%.*s" SUFFIX,
             (int)(sizeof replacement->temporary - sizeof SUFFIX), replacement->name);
    error = check_target(replacement);
    if (!error)
        error = create_temporary(replacement);
    if (error) {
        close(replacement->directory);
        return error;
    }
    /* A umask may have taken the owner's rights. A file system without modes may refuse this. */
    fchmod(replacement->file, PRIVATE_MODE);
    return 0;
}

int of_replacement_append(struct of_replacement *replacement, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count;
        RETRY(count, write(replacement->file, (const char *)data + done, size - done));
        if (count <= 0)
            return count < 0 ? errno : EIO;
        done += (size_t)count;
    }
    replacement->size += size;

    /* This keeps the disk busy while the rest is gathered. The later fsync reports any error. */
    uint64_t unsent = replacement->size - replacement->sent;
    if (unsent >= WRITEBACK_STEP) {
        sync_file_range(replacement->file, (off_t)replacement->sent, (off_t)unsent,
                        SYNC_FILE_RANGE_WRITE);
        replacement->sent = replacement->size;
    }
    return 0;
}

int of_replacement_commit(struct of_replacement *replacement)
{
    int directory = replacement->directory;
    int error = synchronise(replacement->file);
    if (!error)
        error = error_of(renameat(directory, replacement->temporary, directory, replacement->name));
    if (error) {
        of_replacement_abandon(replacement);
        return error;
    }
    error = synchronise(directory);
    close_temporary(replacement);
    close(directory);
    return error == EINVAL ? 0 : error; /* some file systems have no fsync for directories */
}

void of_replacement_abandon(struct of_replacement *replacement)
{
    unlinkat(replacement->directory, replacement->temporary, 0);
    close_temporary(replacement);
    close(replacement->directory);
}

/* ---- Reading ---- */

int of_input_file_open(struct of_input_file *file, const char *path)
{
    int descriptor;
    int error = open_in(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, &descriptor);
    return error ? error : of_input_file_adopt(file, descriptor);
}

int of_input_file_adopt(struct of_input_file *file, int descriptor)
{
    *file = (struct of_input_file){.descriptor = descriptor};
    int error = 0;
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        error = errno;
    else if (S_ISDIR(status.st_mode))
        error = EISDIR;
    else
        file->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (error)
        of_input_file_close(file);
    return error;
}

int of_input_file_read(const struct of_input_file *file, void *to, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count;
        RETRY(count,
              pread(file->descriptor, (char *)to + done, size - done, (off_t)(offset + done)));
        if (count <= 0)
            return count < 0 ? errno : EIO;
        done += (size_t)count;
    }
    return 0;
}

void of_input_file_close(const struct of_input_file *file)
{
    close(file->descriptor);
}
