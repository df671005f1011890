/*
 * Grace periods, on ck_epoch; nothing else in the library synchronises through it.
 *
 * A reader finds things only inside a section. A writer unlinks a thing, takes a ticket, and frees
 * it once of_epoch_poll has reached that ticket: by then every section that could have found it
 * has ended. One deferred call at a time stands for all the tickets of a period, so that the things
 * themselves need no room for ck's bookkeeping.
 */
#ifndef OF_SYS_EPOCH_H
#define OF_SYS_EPOCH_H

#include "sys/atomic.h"
#include "sys/process.h"

#include <ck_epoch.h>

#if defined(__SANITIZE_THREAD__)
#define OF_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define OF_THREAD_SANITIZER 1
#endif
#endif

/* ThreadSanitizer cannot see ck's assembly, so it is told of the one ordering that we take from
 * ck: the end of a section comes before the end of the grace period. */
#ifdef OF_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define of_epoch_annotate(operation) __tsan_##operation(&of_epoch)
#else
#define of_epoch_annotate(operation) ((void)0)
#endif

struct of_epoch_reader {
    ck_epoch_record_t record;
};

extern ck_epoch_t of_epoch;

/* For good: ck cannot forget a record, so its memory must never be freed. */
void of_epoch_register_locked(struct of_epoch_reader *reader) OF_REQUIRES(of_process_lock);

/* Ends the section of a thread that did not survive fork. */
void of_epoch_abandon(struct of_epoch_reader *reader);

/* A section takes no lock and calls no code of the program. */
OF_INLINE void of_epoch_enter(struct of_epoch_reader *reader)
{
    of_schedule_point(&of_epoch);
    /* Its store-load fence pairs with the full fence in of_epoch_ticket: either the writer's scan
     * sees this section, or this section sees the unlinking. */
    ck_epoch_begin(&reader->record, NULL);
    /* ck 0.7.1 lets the section's loads pass its load of the epoch. Pairs with the same fence. */
    ck_pr_fence_load();
}

OF_INLINE void of_epoch_leave(struct of_epoch_reader *reader)
{
    of_schedule_point(&of_epoch);
    of_epoch_annotate(release);
    ck_epoch_end(&reader->record, NULL); /* a release, to the fence in of_epoch_poll */
}

/* Call after unlinking. */
uint64_t of_epoch_ticket(void);

/* Moves toward `ticket` as far as the readers allow, without waiting for them. Returns the highest
 * ticket whose grace period is over. */
uint64_t of_epoch_poll(uint64_t ticket);

#endif
