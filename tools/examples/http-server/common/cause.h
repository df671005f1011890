/* Says why a call of the library that works on a file has failed. */
#ifndef CAUSE_H
#define CAUSE_H

#include <errno.h>
#include <oneflight/oneflight.h>
#include <string.h>

/* It reads errno, so call it right after the failure. */
static inline const char *cause_of(oneflight_status status)
{
    return status == ONEFLIGHT_EIO ? strerror(errno) : oneflight_strerror(status);
}

#endif
