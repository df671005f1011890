/* What the library asks of gcc and clang beyond C11. */
#ifndef OF_SYS_COMPILER_H
#define OF_SYS_COMPILER_H

#include <limits.h> /* for __GLIBC__ */

#define OF_INLINE static inline __attribute__((always_inline))
#define OF_FLATTEN __attribute__((flatten))
#define OF_NOINLINE __attribute__((noinline))

/* This marks the definition of a function that a plain miss calls from another file. An optimised
 * build compiles the files of that miss as one unit (lib/CMakeLists.txt). The function is then
 * inlined, and what does not apply to its caller's constant arguments is left out. */
#ifndef OF_ONE_UNIT
#define OF_HOT
#elif defined(__clang__)
#define OF_HOT __attribute__((always_inline))
#else
#define OF_HOT inline __attribute__((always_inline))
#endif

#define of_likely(condition) __builtin_expect(!!(condition), 1)
#define of_unlikely(condition) __builtin_expect(!!(condition), 0)

/* Starts fetching a cache line that is about to be written. Taking one from another core can cost
 * as much as a whole miss otherwise does, and this lets several such waits overlap. On x86-64 the
 * builtin would fetch it for reading only; processors without the instruction ignore it. */
#ifdef OF_COUNT_SHARING
void of_prefetch_to_write(const void *address); /* the benchmark's gauge counts it as a write */
#else
OF_INLINE void of_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}
#endif

/* glibc keeps static TLS in reserve for libraries that are opened later, so a hit need not call
 * __tls_get_addr. */
#ifdef __GLIBC__
#define OF_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define OF_THREAD_LOCAL _Thread_local
#endif

/* These annotations are for -Wthread-safety. Each takes a kind of lock, as declared with
 * OF_LOCK_KIND in os.h. */
#ifdef __clang__
#define OF_ANALYSED(annotation) __attribute__((annotation))
#else
#define OF_ANALYSED(annotation)
#endif
#define OF_GUARDED_BY(kind) OF_ANALYSED(guarded_by(kind))
#define OF_ACQUIRES(kind) OF_ANALYSED(acquire_capability(kind))
#define OF_RELEASES(kind) OF_ANALYSED(release_capability(kind))
#define OF_REQUIRES(...) OF_ANALYSED(requires_capability(__VA_ARGS__))
/* This marks a function whose thread is alone with the data, as in setting up and tearing down. */
#define OF_UNCHECKED_LOCKING OF_ANALYSED(no_thread_safety_analysis)

#endif
