/* The ghost remembers recently evicted keys, within a bounded amount of memory. */
#include "model.h"

#include "sys/hash.h"

#include <criterion/criterion.h>

enum { NOTES = 40000, NOTE_VALUES = 1 << OF_GHOST_NOTE_BITS };

static struct of_ghost ghost;

static void resize(size_t notes)
{
    of_ghost_resize(&ghost, notes);
    while (of_ghost_settle(&ghost, &heap_allocator))
        continue;
}

static void set_up(void)
{
    resize(NOTES);
}

static void tear_down(void)
{
    resize(0);
}

static uint64_t hash_of(uint64_t key)
{
    return of_hash(0, &key, sizeof key);
}

static void put_keys(uint64_t first, uint64_t count)
{
    for (uint64_t key = first; key < first + count; key++)
        of_ghost_put(&ghost, hash_of(key), key % NOTE_VALUES);
}

/* The share of the keys that come back with their own note. */
static double recalled(uint64_t first, uint64_t count)
{
    double found = 0;
    for (uint64_t key = first; key < first + count; key++)
        found += of_ghost_take(&ghost, hash_of(key), 0) == (int)(key % NOTE_VALUES);
    return found / count;
}

TestSuite(ghost, .init = set_up, .fini = tear_down, .timeout = 60);

Test(ghost, gives_a_note_back_once_whatever_the_hash)
{
    for (uint64_t hash = 0; hash <= UINT16_MAX; hash += 127) {
        of_ghost_put(&ghost, hash, hash % NOTE_VALUES);
        cr_assert_eq(of_ghost_take(&ghost, hash, 0), (int)(hash % NOTE_VALUES));
        cr_assert_eq(of_ghost_take(&ghost, hash, 0), OF_GHOST_NONE);
    }
}

Test(ghost, tells_whether_the_mark_has_changed)
{
    for (uint64_t hash = 0; hash <= UINT16_MAX; hash += 127) {
        cr_assert_eq(of_ghost_take(&ghost, hash, OF_GHOST_MARK), OF_GHOST_NONE);
        of_ghost_put(&ghost, hash, 1);
        cr_assert_eq(of_ghost_take(&ghost, hash, OF_GHOST_MARK), 1);
        of_ghost_put(&ghost, hash ^ OF_GHOST_MARK, 1);
        cr_assert_eq(of_ghost_take(&ghost, hash, 0), OF_GHOST_NONE);
        cr_assert_eq(of_ghost_take(&ghost, hash, OF_GHOST_MARK), 1 | OF_GHOST_MARK);
    }
}

Test(ghost, gives_the_newest_note_of_a_key_first)
{
    of_ghost_put(&ghost, hash_of(7), 1);
    of_ghost_put(&ghost, hash_of(7), 2);
    cr_assert_eq(of_ghost_take(&ghost, hash_of(7), 0), 2);
}

Test(ghost, keeps_new_notes_and_forgets_old_ones)
{
    put_keys(0, 5 * NOTES);
    cr_assert_gt(recalled(5 * NOTES - NOTES / 4, NOTES / 4), 0.97);
    cr_assert_lt(recalled(0, NOTES), 0.01);
}

Test(ghost, seldom_mistakes_a_stranger)
{
    put_keys(0, 5 * NOTES);
    size_t mistakes = 0;
    for (uint64_t key = 5 * NOTES; key < 6 * NOTES; key++)
        mistakes += of_ghost_take(&ghost, hash_of(key), 0) != OF_GHOST_NONE;
    cr_assert_lt(mistakes, NOTES / 100);
}

Test(ghost, keeps_most_notes_through_small_changes_of_size)
{
    put_keys(0, NOTES / 8);
    resize(NOTES + NOTES / 16);
    cr_assert_gt(recalled(0, NOTES / 16), 0.9);
    resize(NOTES - NOTES / 16);
    cr_assert_gt(recalled(NOTES / 16, NOTES / 16), 0.9);
}

Test(ghost, of_no_size_holds_nothing)
{
    resize(0);
    cr_assert_eq(heap.live, 0);
    of_ghost_put(&ghost, hash_of(7), 1);
    cr_assert_eq(of_ghost_take(&ghost, hash_of(7), 0), OF_GHOST_NONE);
}
