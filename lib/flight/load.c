/* What a loader, an interceptor or a hook can read and set on its load. */
#include "flight/record.h"
#include "store/lifetime.h"

static const void *sized(const void *data, size_t size, size_t *size_out)
{
    if (size_out)
        *size_out = size;
    return data;
}

const char *oneflight_load_key(const oneflight_load *load, size_t *size)
{
    return load ? sized(load->key.data, load->key.size, size) : sized(NULL, 0, size);
}

const void *oneflight_load_input(const oneflight_load *load, size_t *size)
{
    return load ? sized(load->input, load->input_size, size) : sized(NULL, 0, size);
}

const void *oneflight_load_value(const oneflight_load *load, size_t *size)
{
    if (!load || !load->value)
        return sized(NULL, 0, size);
    return sized(of_entry_data(load->value), of_entry_size(load->value), size);
}

bool oneflight_load_is_object(const oneflight_load *load)
{
    return load && load->value && load->value->flags & OF_ENTRY_OBJECT;
}

/* The earlier value goes even if this one cannot be had, so that it is not delivered by mistake. */
static oneflight_status set(oneflight_load *load, const struct of_value *value)
{
    struct of_store *store = load->tower->store;
    struct of_entry *earlier = load->value;
    load->value = of_value_entry_new(store, &load->key, value, load->tags != NULL);
    bool failed = load->out_of_memory = !load->value;
    of_entry_release(&store->allocator, earlier);
    if (failed)
        of_value_discard(value);
    return failed ? ONEFLIGHT_ENOMEM : ONEFLIGHT_OK;
}

oneflight_status oneflight_load_set(oneflight_load *load, const void *data, size_t size)
{
    if (!load || (!data && size))
        return ONEFLIGHT_EINVAL;
    return set(load, &(struct of_value){.data = data, .size = size});
}

oneflight_status oneflight_load_set_object(oneflight_load *load, void *object, size_t weight,
                                           oneflight_destructor *destroy)
{
    struct of_value value = {
        .is_object = true, .object = object, .weight = weight, .destroy = destroy};
    if (load)
        return set(load, &value);
    of_value_discard(&value);
    return ONEFLIGHT_EINVAL;
}

void oneflight_load_set_ttl(oneflight_load *load, oneflight_duration ttl)
{
    if (load)
        load->ttl = ttl;
}

oneflight_duration oneflight_load_ttl(const oneflight_load *load)
{
    if (!load)
        return ONEFLIGHT_NO_CACHE;
    return of_effective_ttl(load->tower->options, load->ttl ? load->ttl : load->request_ttl);
}

void oneflight_load_expire_by(oneflight_load *load, int64_t time)
{
    if (load)
        load->expire_by = of_earlier(load->expire_by, time);
}

oneflight_status oneflight_load_fail(oneflight_load *load, int code, const char *message)
{
    if (!load)
        return ONEFLIGHT_EINVAL;
    struct of_entry *earlier = load->failure; /* the message may be within it */
    load->error_code = code;
    load->failure = of_negative_new(load, message);
    of_entry_release(&load->tower->store->allocator, earlier);
    return ONEFLIGHT_ELOAD;
}

const char *oneflight_load_error(const oneflight_load *load, int *code)
{
    if (code)
        *code = load ? load->error_code : 0;
    return load && load->failure ? of_entry_data(load->failure) : "";
}

oneflight_duration oneflight_load_time_left(const oneflight_load *load)
{
    if (!load || of_store_closed(load->tower->store))
        return 0;
    return of_time_until(load->deadline, of_now(&load->tower->store->clock));
}

const char *oneflight_load_tag(const oneflight_load *load, size_t index)
{
    if (!load || !load->tags || index >= load->tags->count)
        return NULL;
    return of_tagset_name(load->tags, index);
}

bool oneflight_load_is_refresh(const oneflight_load *load, int64_t *expires_at)
{
    if (!load || !load->is_refresh)
        return false;
    if (expires_at)
        *expires_at = load->refreshing;
    return true;
}

bool oneflight_load_beaten(const oneflight_load *load)
{
    return load && of_load(&load->beaten, relaxed);
}

oneflight_status oneflight_load_on_finish(oneflight_load *load, oneflight_finish_hook *hook,
                                          void *context)
{
    if (!load || !hook)
        return ONEFLIGHT_EINVAL;
    if (load->hook_count == OF_HOOKS)
        return ONEFLIGHT_EBUSY;
    load->hooks[load->hook_count++] = (struct of_hook){hook, context};
    return ONEFLIGHT_OK;
}
