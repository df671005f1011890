/* Lets a call wait for the maintenance that library threads have begun. */
#include "sys/activity.h"

#include "sys/callout.h"

OF_UNCHECKED_LOCKING void of_activities_init(struct of_activities *activities)
{
    of_mutex_init(&activities->lock);
    of_cond_init(&activities->changed);
    of_list_init(&activities->running);
    atomic_init(&activities->begun, 0);
    atomic_init(&activities->ended, 0);
}

void of_activities_destroy(struct of_activities *activities)
{
    of_cond_destroy(&activities->changed);
    of_mutex_destroy(&activities->lock);
}

void of_activity_begin(struct of_activities *activities, struct of_activity *activity)
{
    activity->number = 0;
    if (!of_in_background)
        return;
    OF_LOCK(&activities->lock, of_activities_lock);
    /* This can be relaxed. A thread that misses work because the activity took it has since held a
     * lock that the activity held, and so sees the count. */
    activity->number = of_atomic_fetch_add(&activities->begun, 1, relaxed) + 1;
    of_list_append(&activities->running, &activity->link);
    OF_UNLOCK(&activities->lock, of_activities_lock);
}

void of_activity_end(struct of_activities *activities, struct of_activity *activity)
{
    if (!activity->number)
        return;
    OF_LOCK(&activities->lock, of_activities_lock);
    of_unlink(&activity->link);
    of_atomic_fetch_add(&activities->ended, 1, release); /* to of_activities_mark */
    of_cond_broadcast(&activities->changed);
    OF_UNLOCK(&activities->lock, of_activities_lock);
}

uint64_t of_activities_mark(struct of_activities *activities)
{
    return of_atomic_load(&activities->ended, acquire); /* from of_activity_end */
}

bool of_activities_wait(struct of_activities *activities, uint64_t mark)
{
    uint64_t last = of_atomic_load(&activities->begun, relaxed);
    if (last == mark || of_callouts.depth)
        return false;
    OF_LOCK(&activities->lock, of_activities_lock);
    while (!of_list_empty(&activities->running) &&
           OF_CONTAINER(activities->running.next, struct of_activity, link)->number <= last)
        of_cond_wait(&activities->changed, &activities->lock, ONEFLIGHT_FOREVER);
    OF_UNLOCK(&activities->lock, of_activities_lock);
    return true;
}
