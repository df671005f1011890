/* The public calls that a loader makes on its load. */
#include "cache/arguments.h"
#include "cache/invalidate.h"
#include "flight/finish.h"
#include "flight/load_tags.h"
#include "flight/rows.h"
#include "sys/callout.h"

/* The argument and result of a call that takes locks, and so goes through of_call_in. */
struct load_call {
    oneflight_load *load;
    union {
        const char *tag;
        size_t size;
        oneflight_status status;
        void *bytes;
    };
};

static const void *sized(const void *data, size_t size, size_t *size_out)
{
    if (size_out)
        *size_out = size;
    return data;
}

static const void *value_of(struct of_entry *entry, size_t *size)
{
    return entry ? sized(of_entry_data(entry), of_entry_size(entry), size) : sized(NULL, 0, size);
}

/* ---- Reading ---- */

const char *oneflight_load_key(const oneflight_load *load, size_t *size)
{
    return load ? sized(load->listing.key.data, load->listing.key.size, size)
                : sized(NULL, 0, size);
}

const void *oneflight_load_input(const oneflight_load *load, size_t *size)
{
    return load ? sized(load->terms.input, load->terms.input_size, size) : sized(NULL, 0, size);
}

const void *oneflight_load_previous(const oneflight_load *load, size_t *size)
{
    return value_of(load ? load->terms.previous.value : NULL, size);
}

oneflight_duration oneflight_load_time_left(const oneflight_load *load)
{
    if (!load || of_store_closed(of_flight_store(load)) || of_flight_is(load, OF_ENDED))
        return 0;
    return of_time_until(of_flight_deadline(load), of_now(&of_flight_store(load)->clock));
}

size_t oneflight_load_waiters(const oneflight_load *load)
{
    if (!load)
        return 0;
    return of_atomic_load(&load->ticket.waiters, relaxed);
}

/* ---- The value ---- */

static void end_reservation(oneflight_load *load)
{
    of_store_unreserve(of_flight_store(load), load->reserved);
    load->draft.notes &= (uint16_t)~OF_RESERVED;
}

OF_NOINLINE static void discard_earlier_value(oneflight_load *load, struct of_entry *earlier)
{
    if (load->draft.notes & OF_RESERVED)
        end_reservation(load);
    of_entry_release(&of_flight_store(load)->allocator, earlier);
}

/* The earlier value goes even if this one could not be had, so that it is not delivered by mistake.
 */
static oneflight_status set_draft_value(oneflight_load *load, struct of_entry *value)
{
    struct of_entry *earlier = load->draft.value;
    load->draft.value = value;
    if (of_unlikely(earlier))
        discard_earlier_value(load, earlier);
    if (of_likely(value))
        return ONEFLIGHT_OK;
    load->draft.notes |= OF_NO_MEMORY;
    return ONEFLIGHT_ENOMEM;
}

OF_INLINE oneflight_status make_draft_value(oneflight_load *load, const struct of_value *value)
{
    return set_draft_value(load, of_entry_new(&of_flight_store(load)->allocator, &load->listing.key,
                                              value, of_draft_fields(load)));
}

oneflight_status oneflight_load_set(oneflight_load *load, const void *data, size_t size)
{
    if (!load || (!data && size))
        return ONEFLIGHT_EINVAL;
    return make_draft_value(load, &(struct of_value){.data = data, .size = size});
}

oneflight_status oneflight_load_set_object(oneflight_load *load, void *object, size_t weight,
                                           oneflight_destructor *destroy)
{
    struct of_value value = {
        .is_object = true, .object = object, .weight = weight, .destroy = destroy};
    oneflight_status status = load ? make_draft_value(load, &value) : ONEFLIGHT_EINVAL;
    if (status != ONEFLIGHT_OK)
        of_callout(destroy, object);
    return status;
}

static void reserve_value(void *argument)
{
    struct load_call *call = argument;
    oneflight_load *load = call->load;
    size_t size = call->size;
    struct of_store *store = of_flight_store(load);
    struct of_draft *draft = &load->draft;
    bool again = draft->notes & OF_RESERVED;
    if (again)
        of_store_unreserve(store, load->reserved);
    /* Room is made first, so that the old values are gone before the new bytes are there. */
    size_t reserved = of_store_reserve(store, size);
    bool made = again
                    ? of_entry_resize(&store->allocator, &draft->value, size)
                    : make_draft_value(load, &(struct of_value){.size = size, .unfilled = true}) ==
                          ONEFLIGHT_OK;
    if (!made) {
        of_store_unreserve(store, reserved);
        reserved = again ? of_store_reserve(store, of_entry_size(draft->value)) : 0;
    }
    if (made || again) {
        load->reserved = reserved;
        draft->notes |= OF_RESERVED;
    }
    call->bytes = made ? of_entry_data(draft->value) : NULL;
}

void *oneflight_load_reserve(oneflight_load *load, size_t size)
{
    struct load_call call = {load, {.size = size}};
    if (!load)
        return NULL;
    of_call_in(reserve_value, &call);
    return call.bytes;
}

static void add_previous_tags(void *load)
{
    of_flight_add_previous_tags(load);
}

oneflight_status oneflight_load_keep(oneflight_load *load)
{
    struct of_entry *previous = load ? load->terms.previous.value : NULL;
    if (!previous)
        return ONEFLIGHT_EINVAL;
    of_call_in(add_previous_tags, load);
    if (!(load->draft.notes & OF_LIMITS_STALE))
        load->draft.stale_limit = of_entry_time(previous, OF_STALE_LIMIT);
    struct of_entry *kept =
        of_entry_new_kept(&of_flight_store(load)->allocator, previous, of_draft_fields(load));
    if (kept)
        *of_entry_cost(kept) = *of_entry_cost(previous);
    return set_draft_value(load, kept);
}

/* ---- Other rows ---- */

static bool hook_admits_row(const oneflight_load *load, const void *key, size_t key_size)
{
    oneflight_write write = of_write_of_key(ONEFLIGHT_WRITE_OFFER, key, key_size);
    return of_announce_write(OF_CONTAINER(of_flight_store(load), oneflight_cache, store), &write) ==
           ONEFLIGHT_OK;
}

oneflight_status oneflight_load_also_set(oneflight_load *load, const void *key, size_t key_size,
                                         const void *data, size_t size)
{
    if (!load || !of_key_valid(key, key_size) || (!data && size))
        return ONEFLIGHT_EINVAL;
    if (!hook_admits_row(load, key, key_size))
        return ONEFLIGHT_OK;
    return of_flight_add_row(load, key, key_size, &(struct of_value){.data = data, .size = size});
}

oneflight_status oneflight_load_also_set_object(oneflight_load *load, const void *key,
                                                size_t key_size, void *object, size_t weight,
                                                oneflight_destructor *destroy)
{
    struct of_value value = {
        .is_object = true, .object = object, .weight = weight, .destroy = destroy};
    oneflight_status status = load && of_key_valid(key, key_size) ? ONEFLIGHT_OK : ONEFLIGHT_EINVAL;
    bool admitted = status == ONEFLIGHT_OK && hook_admits_row(load, key, key_size);
    if (admitted)
        status = of_flight_add_row(load, key, key_size, &value);
    if (!admitted || status != ONEFLIGHT_OK)
        of_callout(destroy, object);
    return status;
}

/* ---- How the outcome is kept ---- */

static void add_one_tag(void *argument)
{
    struct load_call *call = argument;
    call->status = of_flight_add_tag(call->load, call->tag);
}

oneflight_status oneflight_load_add_tag(oneflight_load *load, const char *tag)
{
    struct load_call call = {load, {.tag = tag}};
    if (!load || !of_tag_valid(tag))
        return ONEFLIGHT_EINVAL;
    of_call_in(add_one_tag, &call);
    return call.status;
}

void oneflight_load_set_private(oneflight_load *load, oneflight_duration remember)
{
    if (!load)
        return;
    load->private_for = remember;
    load->draft.notes |= OF_PRIVATE;
}

void oneflight_load_set_ttl(oneflight_load *load, oneflight_duration ttl)
{
    if (load)
        load->draft.ttl = ttl;
}

void oneflight_load_limit_stale(oneflight_load *load, oneflight_duration limit)
{
    if (!load)
        return;
    struct of_draft *draft = &load->draft;
    draft->stale_limit =
        of_earlier(draft->notes & OF_LIMITS_STALE ? draft->stale_limit : ONEFLIGHT_FOREVER,
                   of_later(limit, 0));
    draft->notes |= OF_LIMITS_STALE;
}

void oneflight_load_set_cost(oneflight_load *load, oneflight_duration cost)
{
    if (load)
        load->draft.cost = of_cost_encode(cost);
}

/* ---- Failing and finishing ---- */

oneflight_status oneflight_load_fail(oneflight_load *load, int code, const char *message)
{
    if (!load)
        return ONEFLIGHT_EINVAL;
    of_draft_fail(load, code, message);
    return ONEFLIGHT_ELOAD;
}

oneflight_status oneflight_load_fail_object(oneflight_load *load, int code, const char *message,
                                            void *object, oneflight_destructor *destroy)
{
    oneflight_status status = oneflight_load_fail(load, code, message);
    struct of_entry *failure = load ? load->draft.failure : NULL;
    if (failure) {
        of_entry_negative(failure)->object = object;
        of_entry_negative(failure)->destroy = destroy;
    } else {
        of_callout(destroy, object);
    }
    return status;
}

void oneflight_load_pause_origin(oneflight_load *load, oneflight_duration pause)
{
    oneflight_origin *origin = load ? of_flight_options(load)->origin : NULL;
    if (!origin || pause <= 0)
        return;
    of_origin_pause(origin, pause);
    /* The queued loads are refused when this one finishes, and not from inside its loader. */
    load->draft.notes |= OF_SAMPLED;
}

static void finish_for_program(void *argument)
{
    const struct load_call *call = argument;
    of_flight_finish(call->load, call->status, NULL, NULL);
}

void oneflight_load_finish(oneflight_load *load, oneflight_status status)
{
    /* Relaxed: the program orders its own hand-over of the load. */
    if (load && of_atomic_exchange(&load->stage, OF_FINISHED, relaxed) != OF_FINISHED)
        of_call_in(finish_for_program, &(struct load_call){load, {.status = status}});
}
