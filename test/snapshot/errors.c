/* Bad arguments, paths and files, a full disk, and no memory. */
#include "bytes.h"
#include "two_caches.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void expect_save(const char *path, oneflight_status expected, int expected_errno)
{
    size_t count = 1;
    oneflight_status status = oneflight_save(cache, path, &count);
    int error = errno;
    cr_expect(status == expected && count == 0, "%s gave %d", path, status);
    cr_expect(status != ONEFLIGHT_EIO || error == expected_errno, "%s: %s", path, strerror(error));
}

static void expect_restore(const char *path, oneflight_status expected, int expected_errno)
{
    size_t count = 1;
    oneflight_status status = oneflight_restore(restorer, path, FOREVER, &count);
    int error = errno;
    cr_expect(status == expected && count == 0, "%s gave %d", path, status);
    cr_expect(status != ONEFLIGHT_EIO || error == expected_errno, "%s: %s", path, strerror(error));
    CHECK_EQ(stats_of(restorer).entries, 0);
}

SNAPSHOT_TEST(errors, bad_arguments)
{
    fill(cache, 1);
    CHECK_EINVAL(oneflight_save(NULL, PATH, NULL));
    expect_save(NULL, ONEFLIGHT_EINVAL, 0);
    expect_save("", ONEFLIGHT_EINVAL, 0);
    CHECK_EQ(count_files("."), 0);

    CHECK_OK(oneflight_save(cache, PATH, NULL));
    CHECK_EINVAL(oneflight_restore(NULL, PATH, FOREVER, NULL));
    CHECK_EINVAL(oneflight_restore(restorer, PATH, 0, NULL));
    CHECK_EINVAL(oneflight_restore(restorer, PATH, -1, NULL));
    expect_restore(NULL, ONEFLIGHT_EINVAL, 0);
    expect_restore("", ONEFLIGHT_EINVAL, 0);
    options.flags = ONEFLIGHT_NO_RESTORE;
    renew(&restorer);
    expect_restore(PATH, ONEFLIGHT_EINVAL, 0);
}

SNAPSHOT_TEST(errors, a_closed_cache_does_not_replace_its_snapshot)
{
    fill(cache, 10);
    save();
    struct content before = read_file(PATH);
    oneflight_close(cache);
    oneflight_close(restorer);
    expect_save(PATH, ONEFLIGHT_ECLOSED, 0);
    expect_restore(PATH, ONEFLIGHT_ECLOSED, 0);
    CHECK(file_equals(PATH, before) && count_files(".") == 1);
    free(before.bytes);
}

SNAPSHOT_TEST(errors, paths_that_hold_no_file)
{
    static char endless[2 * PATH_MAX];
    memset(endless, '/', sizeof endless - 2);
    endless[0] = '.';
    fill(cache, 1);
    write_file("file", "text", 4);
    CHECK(mkdir("folder", 0700) == 0 && mkfifo("pipe", 0600) == 0);

    expect_save("missing/cache", ONEFLIGHT_EIO, ENOENT);
    expect_save("file/cache", ONEFLIGHT_EIO, ENOTDIR);
    expect_save("folder", ONEFLIGHT_EIO, EISDIR);
    expect_save("folder/", ONEFLIGHT_EIO, EISDIR);
    expect_save("pipe", ONEFLIGHT_EIO, EINVAL);
    expect_save(endless, ONEFLIGHT_EIO, ENAMETOOLONG);
    CHECK(count_files(".") == 3 && count_files("folder") == 0);

    expect_restore("missing", ONEFLIGHT_NOT_FOUND, 0);
    expect_restore("missing/cache", ONEFLIGHT_NOT_FOUND, 0);
    expect_restore("file/cache", ONEFLIGHT_EIO, ENOTDIR);
    expect_restore("folder", ONEFLIGHT_EIO, EISDIR);
    expect_restore("pipe", ONEFLIGHT_EFORMAT, 0);
    expect_restore("file", ONEFLIGHT_EFORMAT, 0);
}

SNAPSHOT_TEST(errors, the_longest_name_in_another_folder)
{
    char path[sizeof "a folder/" + NAME_MAX] = "a folder/";
    memset(path + strlen(path), 'n', NAME_MAX);
    CHECK_EQ(mkdir("a folder", 0700), 0);
    CHECK_OK(oneflight_save(cache, path, NULL));
    expect_restore(path, ONEFLIGHT_OK, 0);
    CHECK_EQ(count_files("a folder"), 1);
}

SNAPSHOT_TEST(errors, the_file_is_private_whatever_was_there_and_whatever_the_umask)
{
    const mode_t masks[] = {0, 0277};
    for (int i = 0; i < 2; i++) {
        umask(0);
        write_file(PATH, "old", 3);
        write_file(PATH ".oneflight-tmp", "old", 3);
        CHECK_EQ(link(PATH ".oneflight-tmp", i ? "spy" : "other spy"), 0);
        umask(masks[i]);
        save();
        struct stat status;
        CHECK_EQ(stat(PATH, &status), 0);
        CHECK((status.st_mode & 07777) == 0600 && status.st_nlink == 1);
    }
}

SNAPSHOT_TEST(errors, a_link_with_the_temporary_name_is_not_followed)
{
    write_file("precious", "text", 4);
    CHECK_EQ(symlink("precious", PATH ".oneflight-tmp"), 0);
    expect_save(PATH, ONEFLIGHT_EIO, ELOOP);
    CHECK(file_equals("precious", (struct content){(char[]){"text"}, 4}));
}

SNAPSHOT_TEST(errors, damage_at_the_very_end_stores_nothing)
{
    fill(cache, 10000);
    save();
    struct content file = read_file(PATH);
    write_file("cut", file.bytes, file.size - HEAD);
    expect_restore("cut", ONEFLIGHT_EFORMAT, 0);

    file.bytes[file.size - HEAD - 1] ^= 1;
    write_file("flipped", file.bytes, file.size);
    expect_restore("flipped", ONEFLIGHT_EFORMAT, 0);

    set_word(file.bytes + VERSION_AT, 3);
    reseal(file.bytes, file.size);
    write_file("later", file.bytes, file.size);
    expect_restore("later", ONEFLIGHT_EFORMAT, 0);
    free(file.bytes);
}

SNAPSHOT_TEST(errors, a_write_that_the_kernel_refuses_leaves_the_earlier_file)
{
    fill(cache, 1);
    save();
    struct content before = read_file(PATH);
    fill(cache, 10000);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    for (rlim_t limit = 0; limit < 300000; limit = 10 * limit + 20) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        oneflight_status status = oneflight_save(cache, PATH, NULL);
        int error = errno;
        setrlimit(RLIMIT_FSIZE, &usual);
        CHECK(status == ONEFLIGHT_EIO && error == EFBIG);
        CHECK(file_equals(PATH, before) && count_files(".") == 1);
    }
    free(before.bytes);
}

SNAPSHOT_TEST(errors, without_memory_no_save_is_partial_and_a_restore_counts_what_it_stored)
{
    enum { VALUES = 20 };
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.tags = (const char *[]){"one", "two"};
    request.tag_count = 2;
    for (size_t i = 0; i < VALUES; i++) {
        request.key = numbered(i);
        request.key_size = strlen(request.key);
        oneflight_set_with(cache, &request, "value", 5);
    }
    size_t count;
    for (long number = 0; number == 0 || allocation_has_failed(); number++) {
        remove(PATH);
        fail_allocation(number);
        oneflight_status status = oneflight_save(cache, PATH, &count);
        CHECK(status == ONEFLIGHT_OK ? count == VALUES : status == ONEFLIGHT_ENOMEM && !count);
        CHECK_EQ(count_files("."), status == ONEFLIGHT_OK);
    }
    for (long number = 0; number == 0 || allocation_has_failed(); number++) {
        fail_allocation(-1);
        renew(&restorer);
        fail_allocation(number);
        oneflight_status status = oneflight_restore(restorer, PATH, FOREVER, &count);
        CHECK(status == ONEFLIGHT_OK ? count == VALUES : status == ONEFLIGHT_ENOMEM);
        CHECK_EQ(stats_of(restorer).entries, count);
        oneflight_invalidate_tag(restorer, "two");
        CHECK_EQ(stats_of(restorer).entries, 0);
    }
}
