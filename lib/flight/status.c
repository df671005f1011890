/* The text of each status. */
#include "flight/status.h"

const char *of_status_text(oneflight_status status)
{
    switch (status) {
    case ONEFLIGHT_OK:
        return "success";
    case ONEFLIGHT_NOT_FOUND:
        return "not found";
    case ONEFLIGHT_PENDING:
        return "the outcome is still to come";
    case ONEFLIGHT_ELOAD:
        return "the loader failed";
    case ONEFLIGHT_ETIMEDOUT:
        return "the caller's timeout passed";
    case ONEFLIGHT_ECANCELED:
        return "the call was cancelled";
    case ONEFLIGHT_ELOADTIMEOUT:
        return "the load ran past load_timeout";
    case ONEFLIGHT_EDEADLK:
        return "loads are waiting for each other";
    case ONEFLIGHT_EBUSY:
        return "too many loads or waiters";
    case ONEFLIGHT_ECLOSED:
        return "the cache is closed";
    case ONEFLIGHT_EINVAL:
        return "invalid argument";
    case ONEFLIGHT_ENOMEM:
        return "out of memory or threads";
    case ONEFLIGHT_EUNAVAILABLE:
        return "the origin or the shared cache is unavailable";
    case ONEFLIGHT_ECONFLICT:
        return "the condition of the write was not met";
    case ONEFLIGHT_EIO:
        return "a file could not be read or written";
    case ONEFLIGHT_EFORMAT:
        return "not a snapshot that this release can read";
    }
    return "unknown status";
}
