/* Finds, saves and restores the library's variables. */
#include "image.h"

#include "fail.h"
#include "sys/reader.h"

#include <link.h>

static uintptr_t *statics, *first_statics;
static size_t static_words;
static void *locals_in_use;
static size_t locals_size;
static struct thread_locals first_locals;

/* AddressSanitizer keeps red zones between the variables; volatile keeps this from being memcpy. */
__attribute__((no_sanitize("address", "undefined"))) static void
copy_statics(volatile uintptr_t *to, const uintptr_t *from)
{
    for (size_t i = 0; i < static_words; i++)
        to[i] = from[i];
}

static int inspect(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    if (!strstr(object->dlpi_name, "libexplored"))
        return 0;
    uintptr_t start = 0;
    uintptr_t end = 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_TLS)
            locals_size = segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            require(!start, "the library has more than one writable segment");
            start = object->dlpi_addr + segment->p_vaddr;
            end = start + segment->p_memsz;
        }
    }
    statics = (uintptr_t *)start;
    static_words = (end - start + sizeof *statics - 1) / sizeof *statics;
    locals_in_use = object->dlpi_tls_data;
    return 1;
}

void image_capture(void)
{
    dl_iterate_phdr(inspect, NULL);
    require(static_words && locals_in_use, "cannot find the library's variables");
    require(locals_size <= sizeof first_locals, "struct thread_locals is too small");
    first_statics = malloc(static_words * sizeof *statics);
    require(first_statics, "out of memory");
    copy_statics(first_statics, statics);
    memcpy(&first_locals, locals_in_use, locals_size);
}

void image_restore(void)
{
    require(of_readers_free(), "a pin is still set, or a thread has not given its record back");
    copy_statics(statics, first_statics);
}

void image_new_locals(struct thread_locals *locals)
{
    *locals = first_locals;
}

void image_swap_locals(struct thread_locals *save, const struct thread_locals *load)
{
    memcpy(save, locals_in_use, locals_size);
    memcpy(locals_in_use, load, locals_size);
}
