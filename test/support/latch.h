/* A latch holds threads until another thread opens it. It serves C and C++. */
#ifndef TEST_SUPPORT_LATCH_H
#define TEST_SUPPORT_LATCH_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A zeroed latch is closed. A test may zero it again while no other thread uses it. */
struct latch {
    bool open;
};

void latch_open(struct latch *latch);
void latch_wait(struct latch *latch);

#ifdef __cplusplus
}
#endif

#endif
