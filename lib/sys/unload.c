/*
 * Keeps the library mapped after dlclose, however it was linked.
 *
 * Every thread that has used the library calls into it when it exits, which may be long after the
 * last cache is freed. The shared library is linked with -z nodelete for that. The static one may
 * be part of a plug-in that was not, so it asks the dynamic linker for the same.
 */
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>

/* A program that lacks these unloads nothing, and so need not be linked with them. */
#pragma weak dladdr
#pragma weak dlerror
#pragma weak dlsym

/* The thread that runs constructors already has the dynamic linker's lock. Any other could wait for
 * it for ever, if the plug-in's own constructor were waiting for that thread. */
__attribute__((constructor)) static void stay_loaded(void)
{
    static const char within_library;
    Dl_info library, program;
    if (!dladdr || !dlerror || !dlsym || !dladdr(&within_library, &library))
        return;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval returns addresses as integers. */
    if (dladdr((void *)getauxval(AT_PHDR), &program) && program.dli_fbase == library.dli_fbase)
        return;
    /* A reference to dlopen itself would make glibc warn in every program linked with -static. */
    void *symbol = dlsym(RTLD_DEFAULT, "dlopen");
    void *(*open_library)(const char *path, int flags);
    memcpy(&open_library, &symbol, sizeof open_library);
    if (!open_library || !open_library(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror(); /* the program must not find our error in place of its own */
}
