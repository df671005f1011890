/* Chooses between the arenas and malloc for a cache that has no allocator. */
#include "sys/alloc.h"

/* These are defined only in a program that has AddressSanitizer, LeakSanitizer or HWASan. */
extern void of_leak_sanitizer(void) __asm__("__lsan_do_leak_check") __attribute__((weak));
extern void of_tag_sanitizer(void) __asm__("__hwasan_init") __attribute__((weak));

/* Set once and for all, with release, when the arenas are ready. */
static _Atomic bool uses_arenas;

/* A checker has to see each block to catch a use after its release, and looks for pointers to the
 * program's objects only in the blocks that it knows. It may well be built into the program and not
 * into the library, so this is decided at run time. */
static bool checker_watches_malloc(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return of_leak_sanitizer || of_tag_sanitizer ||
           (preloaded && strstr(preloaded, "vgpreload_memcheck"));
}

static void choose(void)
{
    bool ready = !checker_watches_malloc() && of_arenas_setup() && of_spares_setup();
    atomic_store_explicit(&uses_arenas, ready, memory_order_release); /* to arenas_are_ready */
}

static bool arenas_are_ready(void)
{
    return atomic_load_explicit(&uses_arenas, memory_order_acquire); /* from choose */
}

/* A larger block gets a mapping of its own from malloc, which leaves no gap behind. */
static bool is_in_arenas(size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!arenas_are_ready())
        pthread_once(&once, choose);
    return size <= OF_ARENA_LARGEST && arenas_are_ready();
}

void *of_allocate_without_spare(const oneflight_allocator *allocator, size_t size)
{
    if (allocator->allocate)
        return allocator->allocate(size, allocator->context);
    return is_in_arenas(size) ? of_spares_refill(size) : malloc(size);
}

void of_deallocate_without_spare(const oneflight_allocator *allocator, void *block, size_t size)
{
    if (allocator->allocate)
        allocator->deallocate(block, size, allocator->context);
    else if (is_in_arenas(size))
        of_spares_spill(block, size);
    else
        free(block);
}

void *of_reallocate(const oneflight_allocator *allocator, void *block, size_t size, size_t new_size)
{
    if (!allocator->allocate) {
        if (!is_in_arenas(size) && !is_in_arenas(new_size))
            return realloc(block, new_size);
        if (is_in_arenas(size) && is_in_arenas(new_size) && of_arenas_resize(block, new_size))
            return block;
    }
    void *moved = of_allocate(allocator, new_size);
    if (moved) {
        memcpy(moved, block, size < new_size ? size : new_size);
        of_deallocate(allocator, block, size);
    }
    return moved;
}

bool of_memory_has_surplus(const oneflight_allocator *allocator)
{
    return !allocator->allocate && arenas_are_ready() && of_arenas_have_surplus();
}

void of_memory_trim(const oneflight_allocator *allocator)
{
    if (!of_memory_has_surplus(allocator))
        return;
    of_spares_drain();
    of_arenas_trim();
}
