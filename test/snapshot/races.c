/* Saves and restores of a cache that is in use. */
#include "two_caches.h"

SNAPSHOT_TEST(races, a_key_with_a_value_or_a_load_keeps_that)
{
    set("set", "saved", 0);
    set("loading", "saved", 0);
    set("free", "saved", 0);
    save();
    set_in(restorer, "set", "newer", 0);
    get_in(restorer, "loading", load_later);
    CHECK_EQ(restore(FOREVER), 1);
    CHECK(has(restorer, "loading", NULL));
    oneflight_load_finish(pending, oneflight_load_set(pending, "loaded", 6));
    CHECK(has(restorer, "set", "newer") && has(restorer, "loading", "loaded"));
}

/* ---- Another thread writes, while the restore is held as it takes its buffer ---- */

static struct {
    size_t buffer_size;
    void *(*write)(void *);
} interlude;

static void write_if_this_is_the_buffer(void)
{
    if (requested_size() >= interlude.buffer_size && requested_size() < 2 * interlude.buffer_size)
        join(spawn(interlude.write, NULL));
    else
        interrupt_at(ALLOCATION, 0, write_if_this_is_the_buffer);
}

/* Runs `write` on another thread, when this one next asks for a block of roughly that size. */
static void plan_interlude(size_t buffer_size, void *(*write)(void *))
{
    interlude.buffer_size = buffer_size;
    interlude.write = write;
    interrupt_at(ALLOCATION, 0, write_if_this_is_the_buffer);
}

enum { PADDING = 50000 };

/* Saves "tagged", "k0000000" to "k0000003" and whatever the saver has, and makes a restorer. */
static void prepare(void)
{
    static char padding[PADDING];
    memset(padding, 'p', sizeof padding - 1);
    set_tagged(cache, "tagged", padding, "tag");
    fill(cache, 4);
    save();
    renew(&restorer);
}

static size_t restore_prepared_during(void *(*write)(void *), oneflight_status expected)
{
    plan_interlude(PADDING, write);
    size_t count;
    CHECK_EQ(oneflight_restore(restorer, PATH, FOREVER, &count), expected);
    check_interrupted();
    return count;
}

static size_t restore_during(void *(*write)(void *), oneflight_status expected)
{
    prepare();
    return restore_prepared_during(write, expected);
}

static void *write_some(void *unused)
{
    set_in(restorer, "k0000000", "newer", 0);
    oneflight_invalidate(restorer, "k0000001", 8);
    oneflight_expire(restorer, "k0000002", 8);
    oneflight_invalidate_tag(restorer, "tag");
    return unused;
}

SNAPSHOT_TEST(races, writes_during_a_restore_win)
{
    CHECK_EQ(restore_during(write_some, ONEFLIGHT_OK), 1);
    CHECK(has(restorer, "k0000000", "newer") && has(restorer, "k0000003", "k0000003"));
    CHECK_EQ(stats_of(restorer).entries, 2);
}

enum { WRITES = 20000, BYSTANDERS = 500 };

static void *write_much_else(void *unused)
{
    oneflight_invalidate_tag(restorer, "tag");
    oneflight_invalidate(restorer, "k0000001", 8);
    for (size_t i = 0; i < WRITES; i++) {
        const char *other = numbered(WRITES + i);
        oneflight_invalidate_tag(restorer, other);
        oneflight_invalidate(restorer, other, strlen(other));
    }
    return unused;
}

SNAPSHOT_TEST(races, writes_cost_a_restore_only_what_they_concern_however_many_they_are)
{
    for (size_t i = 4; i < 4 + BYSTANDERS; i++)
        set_tagged(cache, numbered(i), "v", numbered(i));
    CHECK_EQ(restore_during(write_much_else, ONEFLIGHT_OK), BYSTANDERS + 3);
    CHECK(has(restorer, "tagged", NULL) && has(restorer, "k0000001", NULL));
    cr_expect_eq(restore(FOREVER), 2, "the writes outlasted the restore that they overtook");
}

static oneflight_status load_later_with_a_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "hard");
    return load_later(load, context);
}

static void *write_by_newer_tags(void *unused)
{
    oneflight_invalidate_tag(restorer, "hard");
    oneflight_expire_tag(restorer, "soft");
    return unused;
}

SNAPSHOT_TEST(races, no_older_value_replaces_one_that_is_invalidated_by_a_tag_of_its_own)
{
    prepare();
    set_tagged(restorer, "k0000000", "newer", "hard");
    set_tagged(restorer, "k0000001", "newer", "soft");
    get_in(restorer, "k0000002", load_later_with_a_tag);
    CHECK_EQ(restore_prepared_during(write_by_newer_tags, ONEFLIGHT_OK), 2);
    oneflight_load_finish(pending, ONEFLIGHT_NOT_FOUND);
    for (size_t i = 0; i < 3; i++)
        cr_expect(has(restorer, numbered(i), NULL), "key %zu", i);
}

static void *load_a_deleted_row(void *unused)
{
    get_in(restorer, "k0000001", load_nothing);
    return unused;
}

SNAPSHOT_TEST(races, a_load_during_a_restore_wins_even_if_it_stores_nothing)
{
    CHECK_EQ(restore_during(load_a_deleted_row, ONEFLIGHT_OK), 4);
    CHECK(has(restorer, "k0000001", NULL));
}

static void *clear(void *unused)
{
    oneflight_clear(restorer);
    return unused;
}

SNAPSHOT_TEST(races, a_clear_during_a_restore_wins)
{
    CHECK_EQ(restore_during(clear, ONEFLIGHT_OK), 0);
}

static void *expire_all(void *unused)
{
    oneflight_expire_all(restorer);
    return unused;
}

SNAPSHOT_TEST(races, an_expiry_of_everything_during_a_restore_wins)
{
    CHECK_EQ(restore_during(expire_all, ONEFLIGHT_OK), 0);
}

static bool is_key_1(const char *key, size_t size, void *context)
{
    (void)size, (void)context;
    return strcmp(key, "k0000001") == 0;
}

static void *invalidate_matching(void *unused)
{
    oneflight_invalidate_matching(restorer, is_key_1, NULL);
    return unused;
}

SNAPSHOT_TEST(races, an_invalidation_by_filter_keeps_out_only_its_matches)
{
    CHECK_EQ(restore_during(invalidate_matching, ONEFLIGHT_OK), 4);
    CHECK(has(restorer, "k0000001", NULL));
}

static void *replace_the_file_and_filter(void *unused)
{
    oneflight_clear(cache);
    oneflight_save(cache, PATH, NULL);
    return invalidate_matching(unused);
}

SNAPSHOT_TEST(races, the_filter_sees_the_file_that_is_being_restored_and_not_its_successor)
{
    CHECK_EQ(restore_during(replace_the_file_and_filter, ONEFLIGHT_OK), 4);
    CHECK(has(restorer, "k0000001", NULL));
}

static void *restore_again(void *unused)
{
    oneflight_invalidate_tag(restorer, "tag");
    oneflight_invalidate(restorer, "k0000001", 8);
    oneflight_restore(restorer, SAMPLE_1, FOREVER, NULL);
    return unused;
}

SNAPSHOT_TEST(races, a_second_restore_that_ends_first_forgets_no_write)
{
    CHECK_EQ(restore_during(restore_again, ONEFLIGHT_OK), 3);
    CHECK(has(restorer, "user:42", "Ada"));
}

static long failing_allocation;

static void *write_short_of_memory(void *unused)
{
    fail_allocation(failing_allocation);
    oneflight_invalidate(restorer, "k0000000", 8);
    oneflight_invalidate_tag(restorer, "tag");
    invalidate_matching(NULL);
    failing_allocation = allocation_has_failed() ? failing_allocation + 1 : -1;
    fail_allocation(-1);
    return unused;
}

SNAPSHOT_TEST(races, a_write_wins_whichever_of_its_allocations_fails)
{
    int rounds = 0;
    for (; failing_allocation >= 0; rounds++) {
        restore_during(write_short_of_memory, ONEFLIGHT_OK);
        cr_assert(has(restorer, "k0000000", NULL) && has(restorer, "k0000001", NULL) &&
                      has(restorer, "tagged", NULL),
                  "round %d", rounds);
    }
    CHECK(rounds > 4);
}

static void *close_cache(void *unused)
{
    oneflight_close(restorer);
    return unused;
}

SNAPSHOT_TEST(races, a_close_ends_a_restore)
{
    CHECK_EQ(restore_during(close_cache, ONEFLIGHT_ECLOSED), 0);
}

/* ---- Another thread clears the cache, while a save is held as it writes a large value ---- */

static size_t freed_by_the_clear;

static void *clear_the_saver(void *unused)
{
    size_t before = heap.live;
    oneflight_clear(cache);
    oneflight_maintain(cache);
    freed_by_the_clear = before - heap.live;
    return unused;
}

SNAPSHOT_TEST(races, a_save_keeps_at_most_a_mebibyte_and_one_value_alive)
{
    enum { VALUES = 40, SIZE = MIB / 4, ROOM_FOR_A_PREFIX = 128 };
    static const char value[SIZE];
    renew(&cache);
    for (uint32_t key = 0; key < VALUES; key++)
        oneflight_set(cache, &key, sizeof key, value, sizeof value, 0);
    plan_interlude(ROOM_FOR_A_PREFIX, clear_the_saver);
    take_peak_bytes();
    CHECK(save() > 0);
    CHECK(freed_by_the_clear >= VALUES * SIZE - MIB - SIZE);
    cr_expect_leq(take_peak_bytes(), MIB + MIB / 5, "its buffers are too large");
}

/* ---- Free-running threads ---- */

enum { STEADY = 2000 };
static atomic_bool done;

/* Grows and shrinks the table, and replaces the steady keys' values with equal ones. */
static void *churn(void *unused)
{
    for (size_t i = 0; !done; i++) {
        const char *key = numbered(i % (8 * STEADY));
        if (i % (8 * STEADY) < STEADY || i / (8 * STEADY) % 2 == 0)
            oneflight_set(cache, key, strlen(key), key, strlen(key), 0);
        else
            oneflight_invalidate(cache, key, strlen(key));
    }
    return unused;
}

static void *save_often(void *failures)
{
    for (int i = 0; i < 5; i++)
        *(int *)failures += oneflight_save(cache, PATH, NULL) != ONEFLIGHT_OK;
    return NULL;
}

SNAPSHOT_TEST(races, every_file_is_whole_while_threads_write_and_save_to_one_path)
{
    fill(cache, STEADY);
    save();
    pthread_t writer, savers[3];
    int failures[3] = {0};
    pthread_create(&writer, NULL, churn, NULL);
    for (int i = 0; i < 3; i++)
        pthread_create(&savers[i], NULL, save_often, &failures[i]);
    for (int round = 0; round <= 3; round++) {
        oneflight_clear(restorer);
        restore(FOREVER);
        size_t right = 0;
        for (size_t i = 0; i < STEADY; i++)
            right += has(restorer, numbered(i), numbered(i));
        CHECK_EQ(right, STEADY);
        if (round < 3) {
            pthread_join(savers[round], NULL);
            CHECK_EQ(failures[round], 0);
        }
    }
    done = true;
    pthread_join(writer, NULL);
    CHECK_EQ(count_files("."), 1);
}

static void *restore_in_the_background(void *status)
{
    *(oneflight_status *)status = oneflight_restore(restorer, PATH, FOREVER, NULL);
    return NULL;
}

/* The restore stores nothing before it has begun to note writes, so a write that follows its first
 * value must win, wherever the restore then is. */
SNAPSHOT_TEST(races, writes_win_against_a_restore_that_runs_freely)
{
    for (size_t i = 0; i < STEADY; i++)
        set_tagged(cache, numbered(i), "v", numbered(i));
    save();
    oneflight_status status;
    pthread_t thread = spawn(restore_in_the_background, &status);
    AWAIT(stats_of(restorer).entries);
    for (size_t i = 2; i < STEADY; i += 4) {
        oneflight_invalidate_tag(restorer, numbered(i));
        oneflight_invalidate(restorer, numbered(i + 1), strlen(numbered(i + 1)));
        if (i == 10)
            invalidate_matching(NULL);
    }
    join(thread);
    CHECK_OK(status);
    for (size_t i = 0; i < STEADY; i++)
        cr_assert(has(restorer, numbered(i), i == 1 || i % 4 >= 2 ? NULL : "v"), "key %zu", i);
}

static void *save_and_restore_while_cancelled(void *statuses)
{
    pthread_cancel(pthread_self());
    ((oneflight_status *)statuses)[0] = oneflight_save(cache, PATH, NULL);
    ((oneflight_status *)statuses)[1] = oneflight_restore(restorer, PATH, FOREVER, NULL);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &(int){0});
    return NULL;
}

SNAPSHOT_TEST(races, neither_call_is_a_cancellation_point)
{
    oneflight_status statuses[] = {ONEFLIGHT_PENDING, ONEFLIGHT_PENDING};
    pthread_t thread;
    pthread_create(&thread, NULL, save_and_restore_while_cancelled, statuses);
    pthread_join(thread, NULL);
    CHECK(statuses[0] == ONEFLIGHT_OK && statuses[1] == ONEFLIGHT_OK);
}
