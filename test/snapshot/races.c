/* Saves and restores of a cache that is in use. */
#include "rig.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

TestSuite(races, .init = rig_begin, .fini = rig_end, .timeout = 200);

Test(races, a_key_with_a_value_or_a_load_keeps_that)
{
    set(rig.saver, "set", "saved", 0);
    set(rig.saver, "loading", "saved", 0);
    set(rig.saver, "free", "saved", 0);
    save();
    set(rig.restorer, "set", "newer", 0);
    get(rig.restorer, "loading", load_later);
    cr_expect_eq(restore(NEVER), 1);
    cr_expect(has(rig.restorer, "loading", NULL));
    oneflight_load_finish(pending, oneflight_load_set(pending, "loaded", 6));
    cr_expect(has(rig.restorer, "set", "newer") && has(rig.restorer, "loading", "loaded"));
}

/* ---- Another thread writes, while the restore is held as it takes its buffer ---- */

static struct {
    size_t buffer_size; /* roughly; 0 once it has been taken */
    void *(*write)(void *);
} interlude;

static void *allocate_after_interlude(size_t size, void *context)
{
    if (interlude.buffer_size && size >= interlude.buffer_size &&
        size < 2 * interlude.buffer_size) {
        interlude.buffer_size = 0;
        pthread_t thread;
        pthread_create(&thread, NULL, interlude.write, NULL);
        pthread_join(thread, NULL);
    }
    return counting_allocator.allocate(size, context);
}

enum { PADDING = 50000 };

/* Saves "tagged", "key-0" to "key-3" and whatever the saver has, and makes a restorer. */
static void prepare(void)
{
    static char padding[PADDING];
    memset(padding, 'p', sizeof padding - 1);
    set_tagged(rig.saver, "tagged", padding, "tag");
    fill(rig.saver, 4);
    save();
    rig.options.allocator =
        &(oneflight_allocator){allocate_after_interlude, counting_allocator.deallocate, NULL};
    renew(&rig.restorer);
}

static size_t restore_prepared_during(void *(*write)(void *), oneflight_status expected)
{
    interlude.buffer_size = PADDING;
    interlude.write = write;
    size_t count;
    cr_assert_eq(oneflight_restore(rig.restorer, PATH, NEVER, &count), expected);
    cr_assert_eq(interlude.buffer_size, 0);
    return count;
}

static size_t restore_during(void *(*write)(void *), oneflight_status expected)
{
    prepare();
    return restore_prepared_during(write, expected);
}

static void *write_some(void *unused)
{
    set(rig.restorer, "key-0", "newer", 0);
    oneflight_invalidate(rig.restorer, "key-1", 5);
    oneflight_expire(rig.restorer, "key-2", 5);
    oneflight_invalidate_tag(rig.restorer, "tag");
    return unused;
}

Test(races, writes_during_a_restore_win)
{
    cr_expect_eq(restore_during(write_some, ONEFLIGHT_OK), 1);
    cr_expect(has(rig.restorer, "key-0", "newer") && has(rig.restorer, "key-3", "key-3"));
    cr_expect_eq(stats_of(rig.restorer).entries, 2);
}

enum { WRITES = 20000, BYSTANDERS = 500 };

static void *write_much_else(void *unused)
{
    oneflight_invalidate_tag(rig.restorer, "tag");
    oneflight_invalidate(rig.restorer, "key-1", 5);
    for (size_t i = 0; i < WRITES; i++) {
        const char *other = numbered(WRITES + i);
        oneflight_invalidate_tag(rig.restorer, other);
        oneflight_invalidate(rig.restorer, other, strlen(other));
    }
    return unused;
}

Test(races, writes_cost_a_restore_only_what_they_concern_however_many_they_are)
{
    for (size_t i = 4; i < 4 + BYSTANDERS; i++)
        set_tagged(rig.saver, numbered(i), "v", numbered(i));
    cr_expect_eq(restore_during(write_much_else, ONEFLIGHT_OK), BYSTANDERS + 3);
    cr_expect(has(rig.restorer, "tagged", NULL) && has(rig.restorer, "key-1", NULL));
    cr_expect_eq(restore(NEVER), 2, "the writes outlasted the restore that they overtook");
}

static oneflight_status load_later_with_a_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "hard");
    return load_later(load, context);
}

static void *write_by_newer_tags(void *unused)
{
    oneflight_invalidate_tag(rig.restorer, "hard");
    oneflight_expire_tag(rig.restorer, "soft");
    return unused;
}

Test(races, no_older_value_replaces_one_that_is_invalidated_by_a_tag_of_its_own)
{
    prepare();
    set_tagged(rig.restorer, "key-0", "newer", "hard");
    set_tagged(rig.restorer, "key-1", "newer", "soft");
    get(rig.restorer, "key-2", load_later_with_a_tag);
    cr_expect_eq(restore_prepared_during(write_by_newer_tags, ONEFLIGHT_OK), 2);
    oneflight_load_finish(pending, ONEFLIGHT_NOT_FOUND);
    for (size_t i = 0; i < 3; i++)
        cr_expect(has(rig.restorer, numbered(i), NULL), "key-%zu", i);
}

static void *load_a_deleted_row(void *unused)
{
    get(rig.restorer, "key-1", load_nothing);
    return unused;
}

Test(races, a_load_during_a_restore_wins_even_if_it_stores_nothing)
{
    cr_expect_eq(restore_during(load_a_deleted_row, ONEFLIGHT_OK), 4);
    cr_expect(has(rig.restorer, "key-1", NULL));
}

static void *clear(void *unused)
{
    oneflight_clear(rig.restorer);
    return unused;
}

Test(races, a_clear_during_a_restore_wins)
{
    cr_expect_eq(restore_during(clear, ONEFLIGHT_OK), 0);
}

static void *expire_all(void *unused)
{
    oneflight_expire_all(rig.restorer);
    return unused;
}

Test(races, an_expiry_of_everything_during_a_restore_wins)
{
    cr_expect_eq(restore_during(expire_all, ONEFLIGHT_OK), 0);
}

static bool is_key_1(const char *key, size_t size, void *context)
{
    (void)size, (void)context;
    return strcmp(key, "key-1") == 0;
}

static void *invalidate_matching(void *unused)
{
    oneflight_invalidate_matching(rig.restorer, is_key_1, NULL);
    return unused;
}

Test(races, an_invalidation_by_filter_keeps_out_only_its_matches)
{
    cr_expect_eq(restore_during(invalidate_matching, ONEFLIGHT_OK), 4);
    cr_expect(has(rig.restorer, "key-1", NULL));
}

static void *replace_the_file_and_filter(void *unused)
{
    oneflight_clear(rig.saver);
    oneflight_save(rig.saver, PATH, NULL);
    return invalidate_matching(unused);
}

Test(races, the_filter_sees_the_file_that_is_being_restored_and_not_its_successor)
{
    cr_expect_eq(restore_during(replace_the_file_and_filter, ONEFLIGHT_OK), 4);
    cr_expect(has(rig.restorer, "key-1", NULL));
}

static void *restore_again(void *unused)
{
    oneflight_invalidate_tag(rig.restorer, "tag");
    oneflight_invalidate(rig.restorer, "key-1", 5);
    oneflight_restore(rig.restorer, SAMPLE_1, NEVER, NULL);
    return unused;
}

Test(races, a_second_restore_that_ends_first_forgets_no_write)
{
    cr_expect_eq(restore_during(restore_again, ONEFLIGHT_OK), 3);
    cr_expect(has(rig.restorer, "user:42", "Ada"));
}

static long failing_allocation;

static void *write_short_of_memory(void *unused)
{
    fail_allocation(failing_allocation);
    oneflight_invalidate(rig.restorer, "key-0", 5);
    oneflight_invalidate_tag(rig.restorer, "tag");
    invalidate_matching(NULL);
    failing_allocation = allocation_has_failed() ? failing_allocation + 1 : -1;
    fail_allocation(-1);
    return unused;
}

Test(races, a_write_wins_whichever_of_its_allocations_fails)
{
    int rounds = 0;
    for (; failing_allocation >= 0; rounds++) {
        restore_during(write_short_of_memory, ONEFLIGHT_OK);
        cr_assert(has(rig.restorer, "key-0", NULL) && has(rig.restorer, "key-1", NULL) &&
                      has(rig.restorer, "tagged", NULL),
                  "round %d", rounds);
    }
    cr_expect_gt(rounds, 4);
}

static void *close_cache(void *unused)
{
    oneflight_close(rig.restorer);
    return unused;
}

Test(races, a_close_ends_a_restore)
{
    cr_expect_eq(restore_during(close_cache, ONEFLIGHT_ECLOSED), 0);
}

/* ---- Another thread clears the cache, while a save is held as it writes a large value ---- */

static size_t freed_bytes, freed_by_the_clear;

static void deallocate_and_count(void *block, size_t size, void *context)
{
    freed_bytes += size;
    counting_allocator.deallocate(block, size, context);
}

static void *clear_the_saver(void *unused)
{
    size_t before = freed_bytes;
    oneflight_clear(rig.saver);
    oneflight_maintain(rig.saver);
    freed_by_the_clear = freed_bytes - before;
    return unused;
}

Test(races, a_save_keeps_at_most_a_mebibyte_and_one_value_alive)
{
    enum { MIB = 1 << 20, VALUES = 40, SIZE = MIB / 4, ROOM_FOR_A_PREFIX = 128 };
    static const char value[SIZE];
    rig.options.allocator =
        &(oneflight_allocator){allocate_after_interlude, deallocate_and_count, NULL};
    renew(&rig.saver);
    for (uint32_t key = 0; key < VALUES; key++)
        oneflight_set(rig.saver, &key, sizeof key, value, sizeof value, 0);
    interlude.buffer_size = ROOM_FOR_A_PREFIX;
    interlude.write = clear_the_saver;
    take_peak_bytes();
    cr_expect_gt(save(), 0);
    cr_expect_geq(freed_by_the_clear, VALUES * SIZE - MIB - SIZE);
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
            oneflight_set(rig.saver, key, strlen(key), key, strlen(key), 0);
        else
            oneflight_invalidate(rig.saver, key, strlen(key));
    }
    return unused;
}

static void *save_often(void *failures)
{
    for (int i = 0; i < 5; i++)
        *(int *)failures += oneflight_save(rig.saver, PATH, NULL) != ONEFLIGHT_OK;
    return NULL;
}

Test(races, every_file_is_whole_while_threads_write_and_save_to_one_path)
{
    fill(rig.saver, STEADY);
    save();
    pthread_t writer, savers[3];
    int failures[3] = {0};
    pthread_create(&writer, NULL, churn, NULL);
    for (int i = 0; i < 3; i++)
        pthread_create(&savers[i], NULL, save_often, &failures[i]);
    for (int round = 0; round <= 3; round++) {
        oneflight_clear(rig.restorer);
        restore(NEVER);
        size_t right = 0;
        for (size_t i = 0; i < STEADY; i++)
            right += has(rig.restorer, numbered(i), numbered(i));
        cr_expect_eq(right, STEADY);
        if (round < 3) {
            pthread_join(savers[round], NULL);
            cr_expect_eq(failures[round], 0);
        }
    }
    done = true;
    pthread_join(writer, NULL);
    cr_expect_eq(count_files("."), 1);
}

static void *restore_in_the_background(void *status)
{
    *(oneflight_status *)status = oneflight_restore(rig.restorer, PATH, NEVER, NULL);
    return NULL;
}

/* The restore stores nothing before it has begun to note writes, so a write that follows its first
 * value must win, wherever the restore then is. */
Test(races, writes_win_against_a_restore_that_runs_freely)
{
    for (size_t i = 0; i < STEADY; i++)
        set_tagged(rig.saver, numbered(i), "v", numbered(i));
    save();
    oneflight_status status;
    pthread_t restorer;
    pthread_create(&restorer, NULL, restore_in_the_background, &status);
    while (!stats_of(rig.restorer).entries)
        sched_yield();
    for (size_t i = 2; i < STEADY; i += 4) {
        oneflight_invalidate_tag(rig.restorer, numbered(i));
        oneflight_invalidate(rig.restorer, numbered(i + 1), strlen(numbered(i + 1)));
        if (i == 10)
            invalidate_matching(NULL);
    }
    pthread_join(restorer, NULL);
    cr_assert_eq(status, ONEFLIGHT_OK);
    for (size_t i = 0; i < STEADY; i++)
        cr_assert(has(rig.restorer, numbered(i), i == 1 || i % 4 >= 2 ? NULL : "v"), "key-%zu", i);
}

static void *save_and_restore_while_cancelled(void *statuses)
{
    pthread_cancel(pthread_self());
    ((oneflight_status *)statuses)[0] = oneflight_save(rig.saver, PATH, NULL);
    ((oneflight_status *)statuses)[1] = oneflight_restore(rig.restorer, PATH, NEVER, NULL);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &(int){0});
    return NULL;
}

Test(races, neither_call_is_a_cancellation_point)
{
    oneflight_status statuses[] = {ONEFLIGHT_PENDING, ONEFLIGHT_PENDING};
    pthread_t thread;
    pthread_create(&thread, NULL, save_and_restore_while_cancelled, statuses);
    pthread_join(thread, NULL);
    cr_expect(statuses[0] == ONEFLIGHT_OK && statuses[1] == ONEFLIGHT_OK);
}
