#include "sys/errands.h"

#include "sys/process.h"

void of_errands_init(struct of_errands *errands)
{
    of_list_init(&errands->running);
    atomic_init(&errands->begun, 0);
    atomic_init(&errands->ended, 0);
}

void of_errand_begin(struct of_errands *errands, struct of_errand *errand)
{
    errand->number = 0;
    if (!of_in_background())
        return;
    of_lock(&of_process_lock);
    /* Relaxed: whoever misses work that the errand took has since held a lock that it held. */
    errand->number = of_fetch_add(&errands->begun, 1, relaxed) + 1;
    of_list_append(&errands->running, &errand->link);
    of_unlock(&of_process_lock);
}

void of_errand_end(struct of_errands *errands, struct of_errand *errand)
{
    if (!errand->number)
        return;
    of_lock(&of_process_lock);
    of_unlink(&errand->link);
    of_fetch_add(&errands->ended, 1, release); /* to of_errands_mark */
    of_cond_broadcast(&of_process_changed);
    of_unlock(&of_process_lock);
}

uint64_t of_errands_mark(struct of_errands *errands)
{
    return of_load(&errands->ended, acquire); /* from of_errand_end */
}

bool of_errands_wait(struct of_errands *errands, uint64_t mark)
{
    uint64_t last = of_load(&errands->begun, relaxed);
    if (last == mark || of_callout_depth())
        return false;
    of_lock(&of_process_lock);
    while (!of_list_empty(&errands->running) &&
           OF_CONTAINER(errands->running.next, struct of_errand, link)->number <= last)
        of_cond_wait(&of_process_changed, &of_process_lock, ONEFLIGHT_FOREVER);
    of_unlock(&of_process_lock);
    return true;
}
