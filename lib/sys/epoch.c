#include "sys/epoch.h"

#include "sys/alloc.h"

/* Finishing the period that is running, and then one more, takes at most this many steps. */
enum { MAX_POLLS = 2 * CK_EPOCH_LENGTH };

_Alignas(OF_CACHE_LINE) ck_epoch_t of_epoch;

/* Changed under of_process_lock. */
static ck_epoch_record_t collector;
static ck_epoch_entry_t deferred;
static uint64_t periods_ended;
static _Alignas(OF_CACHE_LINE) _Atomic uint64_t periods_begun;

static void setup_locked(void) OF_REQUIRES(of_process_lock)
{
    if (collector.global)
        return;
    ck_epoch_init(&of_epoch);
    ck_epoch_register(&of_epoch, &collector, NULL);
}

void of_epoch_register_locked(struct of_epoch_reader *reader)
{
    setup_locked();
    ck_epoch_register(&of_epoch, &reader->record, NULL);
}

void of_epoch_abandon(struct of_epoch_reader *reader)
{
    if (reader->record.active)
        ck_epoch_end(&reader->record, NULL);
}

static void full_fence(void)
{
#ifdef OF_THREAD_SANITIZER
    ck_pr_fence_memory(); /* gcc refuses the standard one there */
#else
    atomic_thread_fence(memory_order_seq_cst); /* cheaper than ck's mfence */
#endif
}

uint64_t of_epoch_ticket(void)
{
    /* Orders the unlinking before the load below, and so before the start of the next period. Pairs
     * with the fences in of_epoch_enter and at the start of a period. */
    full_fence();
    return of_load(&periods_begun, relaxed) + 1;
}

static void end_period(ck_epoch_entry_t *entry)
{
    (void)entry;
    periods_ended++;
}

uint64_t of_epoch_poll(uint64_t ticket)
{
    of_lock(&of_process_lock);
    setup_locked();
    for (int polls = 0; periods_ended < ticket && polls < MAX_POLLS; polls++) {
        if (periods_ended == of_load(&periods_begun, relaxed)) {
            of_store(&periods_begun, periods_ended + 1, relaxed);
            full_fence(); /* pairs with of_epoch_ticket; ck_epoch_call has none */
            ck_epoch_call(&collector, &deferred, end_period);
        }
        of_schedule_point(&of_epoch);
        if (!ck_epoch_poll(&collector))
            break;
    }
    /* From of_epoch_leave: what the ended sections did, their pins above all, is visible now. */
    ck_pr_fence_acquire();
    of_epoch_annotate(acquire);
    uint64_t ended = periods_ended;
    of_unlock(&of_process_lock);
    return ended;
}
