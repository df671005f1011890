/* Counts steps in the compiler's coverage hook, and sees locks through the linker's --wrap. */
#include "steps.h"

void (*_Atomic on_step)(void);

static _Atomic uint64_t all_steps;
static _Thread_local uint64_t own_steps, locked_at, longest;
static _Thread_local unsigned locks_held;

void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
    atomic_fetch_add_explicit(&all_steps, 1, memory_order_relaxed);
    own_steps++;
    reach_moment(STEP);
    void (*hook)(void) = on_step;
    if (hook)
        hook();
}

uint64_t steps(void)
{
    return all_steps;
}

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

static int note_lock(int error)
{
    if (!error && locks_held++ == 0)
        locked_at = own_steps;
    return error;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return note_lock(__real_pthread_mutex_lock(mutex));
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return note_lock(__real_pthread_mutex_trylock(mutex));
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (--locks_held == 0 && own_steps - locked_at > longest)
        longest = own_steps - locked_at;
    return __real_pthread_mutex_unlock(mutex);
}

uint64_t longest_lock(void)
{
    uint64_t result = longest;
    longest = 0;
    return result;
}

void check_flat(const char *file, int line, uint64_t (*cost)(size_t count), size_t count)
{
    uint64_t few = cost(count), many = cost(10 * count);
    if (few == 0 || many > 2 * few)
        fail_at(file, line, "%llu steps each for %zu, and %llu for ten times as many",
                (unsigned long long)few, count, (unsigned long long)many);
}
