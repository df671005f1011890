/* Every system call of the writer and the reader fails, is interrupted or is the last, in turn. */
#include "scratch.h"
#include "seam.h"
#include "snapshot/reader.h"
#include "snapshot/writer.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

TestSuite(faults, .init = enter_scratch, .fini = leave_scratch, .timeout = 200);

#define PATH "cache"
#define TEMPORARY PATH ".oneflight-tmp"

/* ---- The seam ---- */

enum fault { NO_FAULT, FAIL_ONCE, FAIL_FROM_THEN_ON, INTERRUPT, DIE, RIVAL };

static struct plan {
    enum fault fault;
    long number, calls;
    const char *struck; /* the call with that number */
    size_t most_bytes;  /* in one transfer, or 0 */
    char log[4096];
} plan;

static void rival_tries_to_save(void);

bool call_fails(const char *name)
{
    size_t logged = strlen(plan.log);
    snprintf(plan.log + logged, sizeof plan.log - logged, "%s ", name);
    long number = plan.calls++;
    if (plan.fault == NO_FAULT || number < plan.number)
        return false;
    if (number == plan.number)
        plan.struck = name;
    else if (plan.fault != FAIL_FROM_THEN_ON)
        return false;

    if (plan.fault == DIE)
        raise(SIGKILL);
    if (plan.fault == RIVAL) {
        rival_tries_to_save();
        return false;
    }
    errno = plan.fault == INTERRUPT ? EINTR : ENOSPC;
    bool can_sleep = strstr("openat flock write pread fsync close", name) != NULL;
    return plan.fault != INTERRUPT || can_sleep;
}

size_t transfer_size(size_t size)
{
    return plan.most_bytes && plan.most_bytes < size ? plan.most_bytes : size;
}

static void arm(enum fault fault, long number)
{
    plan = (struct plan){.fault = fault, .number = number};
}

/* ---- Saving and reading ---- */

enum { RECORDS = 5 };
static size_t largest = OF_SNAPSHOT_BLOCK_SIZE;

/* A block that fills up, a record with a block to itself, and two blocks that are left to the end.
 * Files of different generations differ. */
static int save(int generation)
{
    static char data[9 << 20];
    static const char *const tags[] = {"tag"};
    const size_t sizes[RECORDS] = {100000, 100000, largest, 10, 10};
    struct of_snapshot_writer writer;
    int error = of_snapshot_writer_open(&writer, PATH, &heap_allocator);
    if (error)
        return error;
    error = of_snapshot_write_header(&writer, generation);
    for (unsigned i = 0; i < RECORDS && !error; i++)
        error = of_snapshot_write(
            &writer, &(struct of_snapshot_record){"k", 1, data, sizes[i], tags, 1, .rank = i / 4});
    return of_snapshot_writer_close(&writer, error);
}

static int count_record(const struct of_snapshot_record *record, void *count)
{
    (void)record;
    ++*(size_t *)count;
    return 0;
}

static int load(size_t *count, int64_t *generation)
{
    *count = 0;
    struct of_input_file file;
    int error = of_input_file_open(&file, PATH);
    if (error)
        return error;
    struct of_snapshot_reader reader;
    of_snapshot_reader_begin(&reader, file, &heap_allocator);
    error = of_snapshot_check(&reader, NULL, NULL);
    *generation = reader.header.saved_at;
    if (!error)
        error = of_snapshot_read(&reader, count_record, count);
    of_snapshot_reader_close(&reader);
    return error;
}

enum { OLD = 1, NEW, RIVALS };

/* Of the file, which has to be whole. */
static int64_t generation_on_disk(void)
{
    struct plan before = plan;
    arm(NO_FAULT, 0);
    size_t count;
    int64_t generation = 0;
    cr_assert_eq(load(&count, &generation), 0);
    cr_assert_eq(count, RECORDS);
    plan = before;
    return generation;
}

/* An old snapshot, and maybe what a crash has left beside it. */
static void set_up(bool leftover)
{
    static struct content old;
    arm(NO_FAULT, 0);
    if (!old.bytes) {
        cr_assert_eq(save(OLD), 0);
        old = read_file(PATH);
    }
    write_file(PATH, old.bytes, old.size);
    remove(TEMPORARY);
    if (leftover)
        write_file(TEMPORARY, "half", 4);
}

static void expect_the_next_save_to_clean_up(void)
{
    arm(NO_FAULT, 0);
    cr_assert_eq(save(NEW), 0);
    cr_assert_eq(count_files("."), 1);
}

/* ---- The tests ---- */

Test(faults, the_file_is_on_disk_before_its_name_and_the_name_before_the_return)
{
    cr_assert_eq(save(NEW), 0);
    cr_expect(strstr(plan.log, "write fsync renameat fsync flock close close "), "%s", plan.log);
}

static void fail_each_call_of_a_save(enum fault fault, bool leftover)
{
    for (long number = 0;; number++) {
        set_up(leftover);
        arm(fault, number);
        int error = save(NEW);
        if (!plan.struck) {
            cr_assert(error == 0 && number > 15);
            return;
        }
        const char *renamed = strstr(plan.log, "renameat fsync");
        cr_assert_eq(generation_on_disk(), renamed ? NEW : OLD, "%s", plan.log);
        cr_assert(error == ENOSPC || (error == 0 && renamed), "%d after %s", error, plan.log);

        bool matters = !strstr("fchmod flock close sync_file_range", plan.struck);
        cr_assert(error || !matters, "the failure of %s went unreported", plan.struck);
        /* A temporary file stays only if it could not be locked or removed. */
        bool was_locked = strstr(plan.log, "fchmod") != NULL;
        cr_assert_leq(count_files("."), fault == FAIL_ONCE && was_locked ? 1 : 2, "%s", plan.log);
        expect_the_next_save_to_clean_up();
    }
}

Test(faults, a_failed_save_leaves_the_old_file)
{
    fail_each_call_of_a_save(FAIL_ONCE, false);
    fail_each_call_of_a_save(FAIL_FROM_THEN_ON, false);
}

Test(faults, a_failed_save_after_a_crash_leaves_the_old_file)
{
    fail_each_call_of_a_save(FAIL_ONCE, true);
}

Test(faults, early_writeback_is_only_a_hint)
{
    largest = 9 << 20;
    cr_assert_eq(save(OLD), 0);
    const char *hint = strstr(plan.log, "sync_file_range");
    cr_assert(hint);
    long number = 0;
    for (const char *letter = plan.log; letter < hint; letter++)
        number += *letter == ' ';
    arm(FAIL_ONCE, number);
    cr_expect_eq(save(NEW), 0);
    cr_expect_str_eq(plan.struck, "sync_file_range");
    cr_expect_eq(generation_on_disk(), NEW);
}

Test(faults, kills_leave_a_whole_file_and_never_more_than_one_other)
{
    for (int leftover = 0; leftover < 2; leftover++) {
        size_t kills_with[] = {[OLD] = 0, [NEW] = 0};
        for (long number = 0;; number++) {
            set_up(leftover);
            pid_t child = fork();
            if (child == 0) {
                arm(DIE, number);
                _exit(save(NEW));
            }
            int status;
            cr_assert_eq(waitpid(child, &status, 0), child);
            if (status == 0)
                break;
            cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
            kills_with[generation_on_disk()]++;
            cr_assert_leq(count_files("."), 2);
            expect_the_next_save_to_clean_up();
        }
        cr_expect(kills_with[OLD] > 10 && kills_with[NEW] > 0);
    }
}

/* A whole save by another writer, unless that would have to wait for ours. */
static void rival_tries_to_save(void)
{
    int file = open(TEMPORARY, O_WRONLY);
    bool held = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0;
    close(file);
    if (!held)
        cr_assert_eq(save(RIVALS), 0);
}

Test(faults, another_writer_may_come_between_any_two_calls)
{
    for (int leftover = 0; leftover < 2; leftover++) {
        for (long number = 0; number == 0 || plan.struck; number++) {
            set_up(leftover);
            arm(RIVAL, number);
            cr_assert_eq(save(NEW), 0, "%s", plan.log);
            cr_assert_neq(generation_on_disk(), OLD);
            cr_assert_eq(count_files("."), 1);
        }
    }
}

Test(faults, signals_and_short_transfers_change_nothing)
{
    size_t count;
    int64_t generation;
    for (long number = 0; number == 0 || plan.struck; number++) {
        set_up(true);
        arm(INTERRUPT, number);
        cr_assert_eq(save(NEW), 0, "%s", plan.log);
        cr_assert_eq(load(&count, &generation), 0, "%s", plan.log);
        cr_assert(count == RECORDS && generation == NEW);
    }
    plan = (struct plan){.most_bytes = 31};
    cr_assert_eq(save(OLD), 0);
    cr_assert_eq(load(&count, &generation), 0);
    cr_assert(count == RECORDS && generation == OLD);
}

Test(faults, a_failed_read_is_reported_as_that_and_not_as_damage)
{
    set_up(false);
    for (long number = 0; number == 0 || plan.struck; number++) {
        arm(FAIL_ONCE, number);
        size_t count;
        int64_t generation;
        int error = load(&count, &generation);
        if (plan.struck && strcmp(plan.struck, "close") != 0)
            cr_assert_eq(error, ENOSPC, "%s", plan.log);
        else
            cr_assert(error == 0 && count == RECORDS && number > 10);
    }
}

Test(faults, without_memory_nothing_is_replaced_and_nothing_handed_out)
{
    for (long number = 0;; number++) {
        set_up(false);
        fail_allocation(number);
        int error = save(NEW);
        if (!allocation_has_failed())
            break;
        cr_assert_eq(error, ENOMEM);
        cr_assert(generation_on_disk() == OLD && count_files(".") == 1);
    }
    for (long number = 0;; number++) {
        fail_allocation(number);
        size_t count;
        int64_t generation;
        int error = load(&count, &generation);
        if (!allocation_has_failed()) {
            cr_assert(error == 0 && number > 1);
            break;
        }
        cr_assert(error == ENOMEM && count == 0);
    }
}
