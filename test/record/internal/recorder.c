/* Starting and ending a recording. test/replay checks what the file says. */
#include "record/format.h"
#include "support/rig.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The disk ---- */

static atomic_bool disk_is_stuck, disk_is_full;
static struct latch disk_entered, disk_released;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */
ssize_t __real_write(int file, const void *bytes, size_t size);
ssize_t __wrap_write(int file, const void *bytes, size_t size);

ssize_t __wrap_write(int file, const void *bytes, size_t size)
{
    if (disk_is_stuck) {
        latch_open(&disk_entered);
        latch_wait(&disk_released);
    }
    errno = ENOSPC;
    return disk_is_full ? -1 : __real_write(file, bytes, size > 1 ? size / 2 : size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static char path[64];

static void choose_path(void)
{
    static int count;
    snprintf(path, sizeof path, "/tmp/oneflight-test-%d-%d.recording", getpid(), count++);
    unlink(path);
}

static char bytes[4 << 20];
static size_t size;

static void read_and_remove_file(void)
{
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size = fread(bytes, 1, sizeof bytes, file);
    CHECK(feof(file) && fclose(file) == 0 && unlink(path) == 0);
}

static size_t occurrences(const char *text)
{
    size_t count = 0;
    for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), text, strlen(text))); at++)
        count++;
    return count;
}

static void check_end(const char *record, size_t record_size)
{
    CHECK(size > record_size && memcmp(bytes + size - record_size, record, record_size) == 0);
}

#define CHECK_STOPPED() check_end((const char[]){OF_EVENT_END, 0, 0}, 3)

static void record(size_t max_size)
{
    choose_path();
    CHECK_OK(oneflight_record(cache, path, max_size));
}

static void stop(void)
{
    CHECK_OK(oneflight_record_stop(cache));
}

/* ---- Tests ---- */

TEST(recorder, the_file_is_private_and_has_keys_but_no_values)
{
    open_cache();
    set("held key", "secret", 0);
    umask(0);
    record(MIB);
    set_with(REQUEST("set key", TAGS("a tag")), "secret");
    CHECK_VALUE(get("held key"), HIT, "secret");
    stop();
    set("late key", "secret", 0);
    struct stat status;
    CHECK(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);
    read_and_remove_file();
    CHECK(occurrences("held key") == 2 && occurrences("set key") == 1 && occurrences("a tag") == 1);
    CHECK(!occurrences("secret") && !occurrences("late key"));
    CHECK_STOPPED();
}

TEST(recorder, refusals)
{
    open_cache();
    choose_path();
    stop();
    CHECK_EINVAL(oneflight_record_stop(NULL));
    CHECK_EINVAL(oneflight_record(NULL, path, MIB));
    CHECK_EINVAL(oneflight_record(cache, NULL, MIB));
    CHECK_EINVAL(oneflight_record(cache, path, 1023));
    CHECK(oneflight_record(cache, "/nonexistent/file", MIB) == ONEFLIGHT_EIO && errno == ENOENT);
    record(MIB);
    CHECK_EQ(oneflight_record(cache, path, MIB), ONEFLIGHT_EBUSY);
    stop();
    CHECK(oneflight_record(cache, path, MIB) == ONEFLIGHT_EIO && errno == EEXIST);
    read_and_remove_file();
    CHECK_STOPPED();
    oneflight_close(cache);
    CHECK_EQ(oneflight_record(cache, path, MIB), ONEFLIGHT_ECLOSED);
}

TEST(recorder, a_start_without_memory_leaves_no_file)
{
    oneflight_status status = ONEFLIGHT_ENOMEM;
    choose_path();
    for (size_t refused = 1; status == ONEFLIGHT_ENOMEM; refused++) {
        CHECK(access(path, F_OK) != 0);
        open_cache();
        heap.refuse_at = heap.requests + refused;
        status = oneflight_record(cache, path, MIB);
        heap.refuse_at = 0;
    }
    CHECK_OK(status);
    free_cache();
    read_and_remove_file();
    CHECK_STOPPED();
}

TEST(recorder, a_full_file_ends_it_and_another_may_follow)
{
    open_cache();
    set_range(0, 300, 0);
    for (size_t limit = 1024; limit < 1100; limit += 15) {
        char second[80];
        record(limit);
        snprintf(second, sizeof second, "%s.2", path);
        for (int i = 0; i < 300; i++)
            expiry_of(get(numbered(0)));
        AWAIT(oneflight_record(cache, second, MIB) == ONEFLIGHT_OK);
        stop();
        CHECK_EQ(unlink(second), 0);
        read_and_remove_file();
        CHECK_RANGE(size, limit - 192, limit);
        CHECK_RANGE(occurrences(numbered(0)), 5, 100); /* the contents left room for events */
        check_end((const char[]){OF_EVENT_END, 1 << OF_FIELD_FLAGS, (char)0x80, 1, 0}, 5);
    }
}

TEST(recorder, gets_do_not_wait_for_the_disk_and_memory_stays_bounded)
{
    enum { GETS = 3000 };
    char key[1000] = "";
    memset(key, 'k', sizeof key - 1);
    open_cache();
    set(key, "v", 0);
    size_t before = heap.live;
    heap.peak = before;
    record(64 * MIB);
    disk_is_stuck = true;
    expiry_of(get(key));
    latch_wait(&disk_entered);
    for (int i = 1; i < GETS; i++)
        expiry_of(get(key));
    CHECK_RANGE(heap.peak - before, 17 * MIB, 17 * MIB + 256 * KIB);
    latch_open(&disk_released);
    stop();
    read_and_remove_file();
    const unsigned char *end = (const unsigned char *)bytes + size - 5;
    CHECK(end[0] == OF_EVENT_END && end[1] == 1 << OF_FIELD_SIZE);
    size_t lost = (end[2] & 0x7fU) + 128U * end[3];
    CHECK_RANGE(lost, GETS / 2, GETS - 1000);
    CHECK_EQ(occurrences(key) + lost, 1 + GETS);
}

TEST(recorder, a_failed_write_is_reported)
{
    open_cache();
    choose_path();
    disk_is_full = true;
    CHECK(oneflight_record(cache, path, MIB) == ONEFLIGHT_EIO && errno == ENOSPC);
    CHECK(access(path, F_OK) != 0);
    disk_is_full = false;
    record(MIB);
    disk_is_full = true;
    set("a", "v", 0);
    CHECK(oneflight_record_stop(cache) == ONEFLIGHT_EIO && errno == ENOSPC);
    disk_is_full = false;
    stop();
    read_and_remove_file();
    CHECK_EQ(occurrences("max_entries"), 1);
}

static void work_in_the_child(void)
{
    set("child's key", "v", 0);
    record(MIB);
    set("child's own key", "v", 0);
    free_cache();
    read_and_remove_file();
    CHECK(occurrences("child's own key") == 1 && !occurrences("parent's key"));
}

TEST(recorder, a_child_takes_no_part_and_may_make_its_own)
{
    open_cache();
    record(MIB);
    expiry_of(get("parent's key"));
    invalidate("parent's key");
    check_exit(fork_to(work_in_the_child));
    check_exit(fork_to(free_cache));
    set("later key", "v", 0);
    stop();
    read_and_remove_file();
    CHECK(occurrences("parent's key") == 4 && occurrences("later key") == 1);
    CHECK(!occurrences("child's"));
}

static void invalidate_and_stop(const oneflight_event *event, void *calls)
{
    (void)event;
    ++*(int *)calls;
    invalidate("observer's key");
    stop();
}

TEST(recorder, it_works_beside_an_observer_which_may_stop_it)
{
    int calls = 0;
    open_cache();
    CHECK_OK(oneflight_observe(cache, invalidate_and_stop, &calls));
    record(MIB);
    set("first key", "v", 0);
    set("second key", "v", 0);
    CHECK_OK(oneflight_observe(cache, NULL, NULL));
    CHECK_EQ(calls, 2);
    read_and_remove_file();
    CHECK(occurrences("first key") == 1 && occurrences("observer's key") == 1);
    CHECK(!occurrences("second key"));
}

enum { HITTERS = 17, HITS = 1000 };

static void hit_often(size_t index)
{
    (void)index;
    for (int i = 0; i < HITS; i++)
        expiry_of(get("hot key"));
}

TEST(recorder, more_threads_than_channels_lose_nothing)
{
    use_real_time();
    open_cache();
    set("hot key", "v", 0);
    record(64 * MIB);
    run_threads(HITTERS, hit_often);
    stop();
    read_and_remove_file();
    CHECK_EQ(occurrences("hot key"), 1 + HITTERS * HITS);
    CHECK_STOPPED();
}

static atomic_bool finished;

static void churn_or_switch(size_t index)
{
    for (uint64_t state = index; index > 1 && !finished; sched_yield())
        expiry_of(get(numbered(next_below(&state, 8))));
    for (; index == 1 && !finished; sched_yield())
        stop();
    for (int round = 0; !index && round < 5; round++) {
        choose_path();
        CHECK_OK(oneflight_record(cache, path, MIB));
        stop();
        read_and_remove_file();
        CHECK(bytes[size - 3] == OF_EVENT_END || bytes[size - 5] == OF_EVENT_END);
    }
    finished = true;
}

TEST(recorder, recordings_come_and_go_under_traffic)
{
    options.max_entries = 4;
    open_cache();
    run_threads(4, churn_or_switch);
}
