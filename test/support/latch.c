/* All latches share one mutex and one condition, so that a latch needs no setting up. */
#include "latch.h"

#include <pthread.h>

static pthread_mutex_t latch_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t latch_opened = PTHREAD_COND_INITIALIZER;

void latch_open(struct latch *latch)
{
    pthread_mutex_lock(&latch_mutex);
    latch->open = true;
    pthread_cond_broadcast(&latch_opened);
    pthread_mutex_unlock(&latch_mutex);
}

void latch_wait(struct latch *latch)
{
    pthread_mutex_lock(&latch_mutex);
    while (!latch->open)
        pthread_cond_wait(&latch_opened, &latch_mutex);
    pthread_mutex_unlock(&latch_mutex);
}
