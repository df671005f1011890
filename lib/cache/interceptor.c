/* The public calls of interceptor.h on a load. */
#include "flight/load_tags.h"
#include "flight/run.h"
#include "sys/callout.h"

oneflight_status oneflight_load_on_finish(oneflight_load *load, oneflight_finish_hook *hook,
                                          void *context)
{
    if (!load || !hook)
        return ONEFLIGHT_EINVAL;
    struct of_extras *extras = of_flight_make_extras(load);
    if (!extras)
        return ONEFLIGHT_ENOMEM;
    if (extras->hook_count == OF_HOOKS)
        return ONEFLIGHT_EBUSY;
    extras->hooks[extras->hook_count++] = (struct of_hook){hook, context};
    return ONEFLIGHT_OK;
}

struct proceeding {
    oneflight_load *const *loads;
    size_t count;
};

static void proceed_for_program(void *argument)
{
    const struct proceeding *proceeding = argument;
    of_flights_proceed(proceeding->loads, proceeding->count);
}

void oneflight_load_proceed(oneflight_load *const *loads, size_t count)
{
    if (loads)
        of_call_in(proceed_for_program, &(struct proceeding){loads, count});
}

const void *oneflight_load_value(const oneflight_load *load, size_t *size)
{
    struct of_entry *value = load ? load->draft.value : NULL;
    if (size)
        *size = value ? of_entry_size(value) : 0;
    return value ? of_entry_data(value) : NULL;
}

bool oneflight_load_is_object(const oneflight_load *load)
{
    return load && load->draft.value && of_entry_is_object(load->draft.value);
}

const char *oneflight_load_error(const oneflight_load *load, int *code)
{
    if (code)
        *code = load ? load->draft.error_code : 0;
    if (!load || !load->draft.failure)
        return "";
    return of_entry_negative(load->draft.failure)->message;
}

oneflight_duration oneflight_load_ttl(const oneflight_load *load)
{
    return load ? of_draft_ttl(load) : ONEFLIGHT_NO_CACHE;
}

void oneflight_load_expire_by(oneflight_load *load, int64_t time)
{
    if (load)
        load->draft.expire_by = of_earlier(load->draft.expire_by, time);
}

oneflight_duration oneflight_load_stale_limit(const oneflight_load *load)
{
    return load ? load->draft.stale_limit : ONEFLIGHT_FOREVER;
}

bool oneflight_load_is_refresh(const oneflight_load *load, int64_t *expires_at)
{
    if (!load || load->terms.cause == OF_MISS)
        return false;
    if (expires_at)
        *expires_at = load->terms.previous.expires_at;
    return true;
}

const char *oneflight_load_tag(const oneflight_load *load, size_t index)
{
    return load ? of_flight_tag(load, index) : NULL;
}

bool oneflight_load_beaten(const oneflight_load *load)
{
    return load && of_flight_is(load, OF_BEATEN);
}

bool oneflight_load_is_private(const oneflight_load *load)
{
    return load && (load->draft.notes & OF_PRIVATE || of_flight_is(load, OF_SOLO));
}

void oneflight_load_set_stale(oneflight_load *load)
{
    if (load)
        load->draft.notes |= OF_STALE_VALUE;
}
