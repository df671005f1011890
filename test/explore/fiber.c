/* Makes the fibers that stand for threads, and switches between them. */
#include "fiber.h"

#include "fail.h"

#include <sys/mman.h>

enum { STACK_SIZE = 1024 * 1024, GUARD_SIZE = 64 * 1024 };

/* Null without AddressSanitizer. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **fake_stack, const void *stack,
                                                          size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_stack,
                                                           size_t *old_size);

static struct fiber *left;

void fiber_init(struct fiber *fiber, void (*run)(void))
{
    char *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(stack != MAP_FAILED && mprotect(stack, GUARD_SIZE, PROT_NONE) == 0, "no stack");
    fiber->stack = stack;
    fiber->stack_size = STACK_SIZE;
    getcontext(&fiber->start);
    fiber->start.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->start, run, 0);
}

static void arrive(void *fake_stack)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(fake_stack, &left->stack, &left->stack_size);
}

void fiber_started(void)
{
    arrive(NULL);
}

__attribute__((noinline)) static void jump(struct fiber *to)
{
    if (to->has_run)
        __builtin_longjmp(to->resume, 1);
    setcontext(&to->start);
}

/* Not swapcontext or longjmp, at which AddressSanitizer forgets the red zones of the whole stack.
 * These builtins also spare the system calls for the signal mask. */
void fiber_switch(struct fiber *from, struct fiber *to)
{
    void *fake_stack = NULL;
    image_swap_locals(&from->locals, &to->locals);
    left = from;
    from->has_run = true;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_size);
    if (!__builtin_setjmp(from->resume))
        jump(to);
    arrive(fake_stack);
}
