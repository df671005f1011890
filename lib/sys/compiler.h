/* What the library asks of gcc and clang beyond C11. */
#ifndef OF_SYS_COMPILER_H
#define OF_SYS_COMPILER_H

#include <limits.h> /* for __GLIBC__ */

#define OF_INLINE static inline __attribute__((always_inline))
#define OF_FLATTEN __attribute__((flatten))
#define OF_NOINLINE __attribute__((noinline))
#define of_likely(condition) __builtin_expect(!!(condition), 1)
#define of_unlikely(condition) __builtin_expect(!!(condition), 0)

/* Starts fetching a cache line that is about to be written. Taking one from another core can cost
 * as much as a whole miss otherwise does, and this lets several such waits overlap. On x86-64 the
 * builtin would fetch it for reading only; processors without the instruction ignore it. */
OF_INLINE void of_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* glibc keeps static TLS in reserve for libraries that are opened later, so a hit need not call
 * __tls_get_addr. */
#ifdef __GLIBC__
#define OF_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define OF_THREAD_LOCAL _Thread_local
#endif

/* For -Wthread-safety. */
#ifdef __clang__
#define OF_CAPABILITY __attribute__((capability("mutex")))
#define OF_ACQUIRES(mutex) __attribute__((acquire_capability(mutex)))
#define OF_RELEASES(mutex) __attribute__((release_capability(mutex)))
#define OF_REQUIRES(mutex) __attribute__((requires_capability(mutex)))
#define OF_UNCHECKED_LOCKING __attribute__((no_thread_safety_analysis))
#else
#define OF_CAPABILITY
#define OF_ACQUIRES(mutex)
#define OF_RELEASES(mutex)
#define OF_REQUIRES(mutex)
#define OF_UNCHECKED_LOCKING
#endif

#endif
