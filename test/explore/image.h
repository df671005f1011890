/*
 * The library's static and thread-local variables, taken as two blocks of memory. The explorer
 * loads the library as a shared object for this reason: whatever variables it has, each run starts
 * from the same bytes, and each fiber has thread-locals of its own.
 */
#ifndef EXPLORE_IMAGE_H
#define EXPLORE_IMAGE_H

struct thread_locals {
    unsigned char bytes[512];
};

/* Call before the library is first used. */
void image_capture(void);

/* Makes the library as good as newly loaded. It must have no cache and no thread. */
void image_restore(void);

void image_new_locals(struct thread_locals *locals);
void image_swap_locals(struct thread_locals *save, const struct thread_locals *load);

#endif
