/* Interruptions and rivals. */
#include "races.h"

#include "check.h"
#include "tasks.h"
#include "threads.h"

#include <sched.h>
#include <unistd.h>

static _Thread_local struct {
    void (*run)(void); /* NULL when no interruption is due */
    enum moment moment;
    int to_skip;
} interruption;

void interrupt_at(enum moment moment, int skipped, void (*run)(void))
{
    check_interrupted();
    interruption.run = run;
    interruption.moment = moment;
    interruption.to_skip = skipped;
}

void check_interrupted(void)
{
    if (!end_interruption())
        fail_at(HERE, "the moment for an interruption never came");
}

bool end_interruption(void)
{
    bool took_place = !interruption.run;
    interruption.run = NULL;
    return took_place;
}

void reach_moment(enum moment moment)
{
    void (*run)(void) = interruption.run;
    if (run && (interruption.moment == moment || interruption.moment == ANY_MOMENT) &&
        interruption.to_skip-- == 0) {
        interruption.run = NULL;
        run();
    }
}

void use_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

void give_way_to_others(void)
{
    CHECK_EQ(pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0}), 0);
}

static void note_done(void *rival)
{
    ((struct rival *)rival)->done = true;
}

static void *run_rival(void *argument)
{
    struct rival *rival = argument;
    pthread_cleanup_push(note_done, rival);
    rival->id = gettid();
    rival->run();
    check_interrupted();
    pthread_cleanup_pop(true);
    return NULL;
}

void start_rival(struct rival *rival, void (*run)(void))
{
    rival->run = run;
    rival->id = 0;
    rival->done = false;
    rival->thread = spawn(run_rival, rival);
}

bool let_rival_run(struct rival *rival)
{
    AWAIT(rival->done || (rival->id && is_asleep(rival->id)));
    return rival->done;
}

bool join_rival(struct rival *rival)
{
    return join(rival->thread) != PTHREAD_CANCELED;
}
