/*
 * Keeps a loop from recursing. Where the items of a loop call the program, which makes more items,
 * an inner call leaves those to the loop that its thread is already in.
 */
#ifndef OF_SYS_REENTRY_H
#define OF_SYS_REENTRY_H

#include <stdbool.h>

enum { OF_REENTRY_SUBJECTS = 8 };

/* Each thread has one for each kind of loop. It points into no stack, and is clear once all the
 * loops have ended in any order.
 */
struct of_reentry {
    /* What the loops work on, outermost first. Two loops may set each other off in turn, so the
     * innermost alone would not do. Loops that go deeper than this share the last place. */
    const void *subjects[OF_REENTRY_SUBJECTS];
    unsigned depth;
};

static inline const void **of_reentry_innermost(struct of_reentry *reentry)
{
    unsigned depth = reentry->depth < OF_REENTRY_SUBJECTS ? reentry->depth : OF_REENTRY_SUBJECTS;
    return &reentry->subjects[depth - 1];
}

/* Whether this thread is in a loop that works on the subject. */
static inline bool of_reentry_has(const struct of_reentry *reentry, const void *subject)
{
    for (unsigned i = 0; i < reentry->depth && i < OF_REENTRY_SUBJECTS; i++)
        if (reentry->subjects[i] == subject)
            return true;
    return false;
}

/* Returns the argument for of_reentry_leave. */
static inline const void *of_reentry_enter(struct of_reentry *reentry, const void *subject)
{
    reentry->depth++;
    const void *displaced = *of_reentry_innermost(reentry);
    *of_reentry_innermost(reentry) = subject;
    return displaced;
}

static inline void of_reentry_leave(struct of_reentry *reentry, const void *displaced)
{
    *of_reentry_innermost(reentry) = displaced;
    reentry->depth--;
}

#endif
