/* The scratch folder, and the check for leaks that follows each test. */
#include "scratch.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *scratch;
static size_t descriptors;

/* Criterion answers a failed assertion in a teardown with a mere warning. */
static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        _exit(EXIT_FAILURE);
    }
}

size_t count_files(const char *folder)
{
    DIR *listing = opendir(folder);
    require(listing != NULL, "cannot list a folder");
    size_t count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

void enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    cr_assert_gt(asprintf(&scratch, "%s/oneflight-XXXXXX", parent ? parent : P_tmpdir), 0);
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
    descriptors = count_files("/proc/self/fd");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void leave_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(scratch);
    require(heap.live == 0, "memory is left");
    require(count_files("/proc/self/fd") == descriptors, "a descriptor is left");
}

struct content read_file(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    require(file && fstat(fileno(file), &status) == 0, "cannot open a file");
    struct content content = {malloc((size_t)status.st_size + 1), (size_t)status.st_size};
    require(fread(content.bytes, 1, content.size, file) == content.size, "cannot read a file");
    fclose(file);
    return content;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    remove(path); /* ext4 flushes a file that is truncated and written again */
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0,
            "cannot write a file");
}

bool file_equals(const char *path, struct content content)
{
    struct content found = read_file(path);
    bool equal = found.size == content.size && memcmp(found.bytes, content.bytes, found.size) == 0;
    free(found.bytes);
    return equal;
}
