/* Records which thread touches which cache line, and counts the transfers. */
#include "lines.h"

#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 64, TABLE_BITS = 20, TABLE_SIZE = 1 << TABLE_BITS };

static struct line {
    uintptr_t number; /* its address over LINE_SIZE, or 0 for an unused place */
    uint64_t holders; /* a bit for each core that has a copy */
    uint64_t transfers;
    uintptr_t taken_at;
} table[TABLE_SIZE];

static size_t lines_seen;
static _Thread_local uint64_t own_bit;

void lines_run_on(unsigned core)
{
    own_bit = UINT64_C(1) << core;
}

void lines_restart_counts(void)
{
    for (size_t i = 0; i < TABLE_SIZE; i++)
        table[i].transfers = 0;
}

struct transfers lines_transfers(void)
{
    struct transfers counts = {0};
    for (const struct line *line = table; line < table + TABLE_SIZE; line++) {
        counts.all += line->transfers;
        if (line->transfers > counts.hottest) {
            counts.hottest = line->transfers;
            counts.hottest_at = line->taken_at;
        }
    }
    return counts;
}

static struct line *line_numbered(uintptr_t number)
{
    size_t place = (size_t)(number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS));
    while (table[place].number && table[place].number != number)
        place = (place + 1) % TABLE_SIZE;
    if (!table[place].number && ++lines_seen > TABLE_SIZE - TABLE_SIZE / 8)
        errx(EXIT_FAILURE, "the scenario touches more cache lines than the model has");
    table[place].number = number;
    return &table[place];
}

static void touch(const volatile void *start, size_t size, bool writes, void *code)
{
    if (!own_bit || !start || !size)
        return;
    uintptr_t last = ((uintptr_t)start + size - 1) / LINE_SIZE;
    for (uintptr_t number = (uintptr_t)start / LINE_SIZE; number <= last; number++) {
        struct line *line = line_numbered(number);
        if (writes && line->holders & ~own_bit) {
            line->transfers++;
            line->taken_at = (uintptr_t)code - 1; /* within the call, and not after it */
        }
        line->holders = writes ? own_bit : line->holders | own_bit;
    }
}

/* ---- What the compiler and the linker call ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses):
 * they choose these names, and a type cannot stand in parentheses. */

#define READ(start, size) touch(start, size, false, __builtin_return_address(0))
#define WRITE(start, size) touch(start, size, true, __builtin_return_address(0))
#define HOOK(signature, ...)                                                                       \
    signature;                                                                                     \
    signature                                                                                      \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
    }

HOOK(void __tsan_init(void), )
HOOK(void __tsan_func_entry(void *caller), (void)caller)
HOOK(void __tsan_func_exit(void), )
HOOK(void __tsan_atomic_thread_fence(int order), (void)order)
HOOK(void __tsan_atomic_signal_fence(int order), (void)order)
HOOK(void __tsan_read_range(void *at, size_t size), READ(at, size))
HOOK(void __tsan_write_range(void *at, size_t size), WRITE(at, size))
HOOK(void *__tsan_memcpy(void *to, const void *from, size_t size), return memcpy(to, from, size))
HOOK(void *__tsan_memmove(void *to, const void *from, size_t size), return memmove(to, from, size))
HOOK(void *__tsan_memset(void *to, int byte, size_t size), return memset(to, byte, size))

#define PLAIN_HOOKS(size)                                                                          \
    HOOK(void __tsan_read##size(void *at), READ(at, size))                                         \
    HOOK(void __tsan_write##size(void *at), WRITE(at, size))                                       \
    HOOK(void __tsan_unaligned_read##size(void *at), READ(at, size))                               \
    HOOK(void __tsan_unaligned_write##size(void *at), WRITE(at, size))

PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)

/* One thread runs at a time, so these need not be atomic themselves. */
#define UPDATE_HOOK(bits, type, name, result)                                                      \
    HOOK(type __tsan_atomic##bits##_##name(type *at, type value, int order), (void)order;          \
         type old = *at; WRITE(at, sizeof old); *at = (type)(result); return old)

#define SWAP_HOOK(bits, type, name)                                                                \
    HOOK(int __tsan_atomic##bits##_##name(type *at, type *expected, type value), type old = *at;   \
         bool same = old == *expected; WRITE(at, sizeof old); *at = same ? value : old;            \
         *expected = old; return same)

#define ATOMIC_HOOKS(bits, type)                                                                   \
    HOOK(type __tsan_atomic##bits##_load(const type *at), READ(at, sizeof *at); return *at)        \
    HOOK(type __tsan_atomic##bits##_compare_exchange_val(type *at, type expected, type value),     \
         type old = *at;                                                                           \
         WRITE(at, sizeof old); *at = old == expected ? value : old; return old)                   \
    SWAP_HOOK(bits, type, compare_exchange_strong)                                                 \
    SWAP_HOOK(bits, type, compare_exchange_weak)                                                   \
    UPDATE_HOOK(bits, type, store, value)                                                          \
    UPDATE_HOOK(bits, type, exchange, value)                                                       \
    UPDATE_HOOK(bits, type, fetch_add, old + value)                                                \
    UPDATE_HOOK(bits, type, fetch_sub, old - value)                                                \
    UPDATE_HOOK(bits, type, fetch_and, old &value)                                                 \
    UPDATE_HOOK(bits, type, fetch_or, old | value)                                                 \
    UPDATE_HOOK(bits, type, fetch_xor, old ^ value)

ATOMIC_HOOKS(8, uint8_t)
ATOMIC_HOOKS(16, uint16_t)
ATOMIC_HOOKS(32, uint32_t)
ATOMIC_HOOKS(64, uint64_t)

/* A prefetch takes the line as the write would. */
HOOK(void of_prefetch_to_write(const void *at), WRITE(at, 1))

/* No lock is ever found taken, so the library gets each with its first attempt. */
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
HOOK(int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex), WRITE(mutex, sizeof(int));
     return __real_pthread_mutex_trylock(mutex))

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */
