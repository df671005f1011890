#include "sys/reader.h"

OF_THREAD_LOCAL struct of_reader *of_own_reader;

/* Changed under of_process_lock. */
static _Atomic(struct of_reader *) newest;
static pthread_key_t exit_key;
static bool has_exit_key;

static void give_back(void *record)
{
    struct of_reader *reader = record;
    of_own_reader = NULL; /* a later destructor of this thread may still call the library */
    of_lock(&of_process_lock);
    reader->taken = false;
    of_unlock(&of_process_lock);
}

static void give_back_others(struct of_fork_watch *watch)
{
    (void)watch;
    for (struct of_reader *reader = of_readers(); reader; reader = reader->next) {
        if (reader != of_own_reader) {
            of_epoch_abandon(&reader->epoch);
            reader->taken = false;
        }
    }
}

static bool setup_locked(void) OF_REQUIRES(of_process_lock)
{
    static struct of_fork_watch watch = {.in_child = give_back_others};
    if (!has_exit_key && pthread_key_create(&exit_key, give_back) == 0) {
        has_exit_key = true;
        of_fork_watch_locked(&watch);
    }
    return has_exit_key;
}

static struct of_reader *spare_locked(void) OF_REQUIRES(of_process_lock)
{
    struct of_reader *first = of_readers();
    for (struct of_reader *reader = first; reader; reader = reader->next)
        if (!reader->taken)
            return reader;

    struct of_reader *reader = aligned_alloc(_Alignof(struct of_reader), sizeof *reader);
    if (!reader)
        return NULL;
    memset(reader, 0, sizeof *reader);
    reader->number = first ? first->number + 1 : 0;
    reader->next = first;
    of_epoch_register_locked(&reader->epoch);
    of_store(&newest, reader, release); /* to of_readers */
    return reader;
}

struct of_reader *of_reader_adopt(void)
{
    of_lock(&of_process_lock);
    struct of_reader *reader = setup_locked() ? spare_locked() : NULL;
    if (reader && pthread_setspecific(exit_key, reader) == 0) {
        reader->taken = true;
        of_own_reader = reader;
    }
    of_unlock(&of_process_lock);
    return of_own_reader;
}

struct of_reader *of_readers(void)
{
    return of_load(&newest, acquire); /* from spare_locked */
}

void of_pins_find(void *const *objects, size_t count, bool *pinned)
{
    memset(pinned, 0, count * sizeof *pinned);
    of_schedule_point(&newest); /* one for the scan: its pins are cleared independently */
    for (struct of_reader *reader = of_readers(); reader; reader = reader->next) {
        for (int p = 0; p < OF_PINS; p++) {
            /* From of_pin_clear and of_pin_take. */
            const void *object = atomic_load_explicit(&reader->pins[p], memory_order_acquire);
            for (size_t i = 0; object && i < count; i++)
                pinned[i] |= objects[i] == object;
        }
    }
}
