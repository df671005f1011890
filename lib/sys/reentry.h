/*
 * Keeps a loop from recursing. Where the items of a loop call the program, which makes more items,
 * an inner call leaves those to the loop that its thread is already in.
 */
#ifndef OF_SYS_REENTRY_H
#define OF_SYS_REENTRY_H

#include <stddef.h>

/* Each thread has one for each kind of loop. It points into no stack, and is clear once all the
 * loops have ended in any order.
 */
struct of_reentry {
    const void *innermost; /* what that loop works on */
    unsigned depth;
};

/* Returns the argument for of_reentry_leave. */
static inline const void *of_reentry_enter(struct of_reentry *reentry, const void *subject)
{
    const void *outer = reentry->innermost;
    reentry->innermost = subject;
    reentry->depth++;
    return outer;
}

static inline void of_reentry_leave(struct of_reentry *reentry, const void *outer)
{
    reentry->innermost = --reentry->depth ? outer : NULL;
}

#endif
