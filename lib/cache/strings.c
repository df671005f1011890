/* The library's constant strings. */
#include "flight/status.h"

#define QUOTED(number) #number
#define VERSION(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *oneflight_version(void)
{
    return VERSION(ONEFLIGHT_VERSION_MAJOR, ONEFLIGHT_VERSION_MINOR, ONEFLIGHT_VERSION_PATCH);
}

const char *oneflight_strerror(oneflight_status status)
{
    return of_status_text(status);
}
