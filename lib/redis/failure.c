/* Keeps the message of each thread's latest failure. */
#include "redis/failure.h"

static _Thread_local struct ofr_problem last_failure;

oneflight_status ofr_fail(oneflight_status status, const char *why)
{
    last_failure =
        ofr_problem(false, "%s", status == ONEFLIGHT_ENOMEM ? oneflight_strerror(status) : why);
    return status;
}

oneflight_status ofr_unavailable(const struct ofr_context *context)
{
    const char *why = context->stats.last_error;
    return ofr_fail(ONEFLIGHT_EUNAVAILABLE, *why ? why : "Redis has not answered yet");
}

const char *oneflight_redis_error(void)
{
    return last_failure.text;
}
