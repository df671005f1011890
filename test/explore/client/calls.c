/* Turns each operation of a program into a call of the library. */
#include "client/calls.h"

#include "client/loader.h"
#include "client/notes.h"
#include "client/permits.h"
#include "client/values.h"
#include "fail.h"
#include "scheduler.h"

#include <string.h>

/* The library has a second copy of the miss, for a blocking get that asks for nothing special. */
static bool can_be_plain(const struct op *op)
{
    const struct settings *settings = &client.program->settings;
    return op->verb == GET && !op->tagged && !op->token && !op->within && op->timeout == NEVER &&
           !settings->merge && !settings->intercept;
}

static oneflight_request request_for(int index)
{
    const struct op *op = &client.program->ops[index];
    oneflight_request request;
    require(oneflight_request_init(&request, sizeof request) == ONEFLIGHT_OK, "no request");
    request.key = key_names[op->key];
    request.key_size = 1;
    if (can_be_plain(op)) {
        request.loader = load_one;
        request.loader_context = &client.names[index];
    } else {
        request.input = &client.names[index];
        request.input_size = sizeof(int);
    }
    if (request.input && weight()) {
        request.input_retain = retain_input;
        request.input_release = release_input;
    }
    request.ttl = duration(op->ttl);
    request.timeout = duration(op->timeout);
    request.cancel = client.tokens[op->token];
    request.queue = op->queued ? client.queue : NULL;
    request.tags = &tag_names[op->tagged == 2];
    request.tag_count = (size_t)__builtin_popcount((unsigned)op->tagged);
    request.flags = (op->if_absent ? ONEFLIGHT_IF_ABSENT : 0U) |
                    (op->keep_ttl ? ONEFLIGHT_KEEP_TTL : 0U) |
                    (op->within ? ONEFLIGHT_LOAD_WITHIN_CALL : 0U);
    return request;
}

/* ---- Reading ---- */

static void call_back(oneflight_result *result, void *context)
{
    called_out("a callback");
    int index = name_in(context);
    note_result(index, result);
    if (client.program->ops[index].then)
        client_call(index + 1);
    require(client.cache, "a callback is still running when oneflight_free returns");
}

/* A get waits once, and again for each load of its key that can make it start over. Its loader may
 * wait too, and a load within a call wakes its sleepers when it finishes as well as when it ends.
 */
static int most_waits(int index)
{
    const struct op *ops = client.program->ops;
    int waits = 1 + ops[index].needs + client.program->settings.refresh;
    for (const struct op *op = ops; op < ops + client.program->op_count; op++)
        if (op->key == ops[index].key)
            waits += (op->adds || op->keeps || op->private) + 2 * op->within;
    return waits;
}

static void note_outcome_of_get(int index, oneflight_result *result)
{
    require(!client.program->ops[index].within || (!client.inputs[index] && !is_loading(index)),
            "#%d returns while its load within the call is in use", index);
    note_result(index, result);
}

static void get(int index)
{
    enum verb verb = client.program->ops[index].verb;
    oneflight_request request = request_for(index);
    oneflight_result result;
    note(CALLED, index);
    if (verb == PEEK) {
        oneflight_peek(client.cache, request.key, request.key_size, &result);
    } else if (verb == GET_IF_PRESENT) {
        oneflight_get_if_present(client.cache, request.key, request.key_size, &result);
    } else if (verb == GET) {
        int wakes = thread_wakes();
        oneflight_get_with(client.cache, &request, &result);
        require(thread_wakes() - wakes <= most_waits(index), "#%d is woken for another's sake",
                index);
    } else if (oneflight_get_async(client.cache, &request, &result, call_back,
                                   &client.names[index]) == ONEFLIGHT_PENDING) {
        note(WENT_PENDING, index);
        return;
    }
    note_outcome_of_get(index, &result);
}

static void get_many(int first)
{
    oneflight_request requests[MAX_OPS];
    oneflight_result results[MAX_OPS];
    int count = 0;
    do {
        requests[count] = request_for(first + count);
        note(CALLED, first + count);
        count++;
    } while (in_one_batch(client.program, first + count - 1, first + count));
    oneflight_get_many(client.cache, requests, (size_t)count, results);
    for (int i = 0; i < count; i++)
        note_outcome_of_get(first + i, &results[i]);
}

struct tour {
    int first; /* the operation for the first key */
    uint64_t fillers;
    bool stopped;
};

static void visit_filler(struct tour *tour, const oneflight_entry_info *entry)
{
    int number;
    if (entry->key_size != sizeof number)
        return;
    memcpy(&number, entry->key, sizeof number);
    require(!(tour->fillers & bit(number)), "for_each visits a key twice");
    tour->fillers |= bit(number);
}

static bool visit(const oneflight_entry_info *entry, void *context)
{
    struct tour *tour = context;
    called_out("a visitor");
    require(!tour->stopped, "for_each goes on after its visitor has stopped it");
    if (entry->key_size != 1) {
        visit_filler(tour, entry);
        return true;
    }
    int key = key_named(entry->key);
    int value = value_in(entry->data, entry->size, key);
    struct record *record = &client.history->records[tour->first + key];
    require(!record->answered, "for_each visits a key twice");
    require(entry->is_object == !entry->size, "for_each mistakes bytes and objects");
    for (size_t i = 0; i < entry->tag_count; i++)
        record->tags = (int16_t)(record->tags | tag_named(entry->tags[i]));
    note_answer(tour->first + key,
                (struct answer){ONEFLIGHT_OK, ONEFLIGHT_SOURCE_NONE, (int16_t)value, NOBODY,
                                seconds(entry->expires_at)});
    reenter();
    schedule_point();
    require(value_in(entry->data, entry->size, key) == value, "a value changes during its visit");
    for (size_t i = 0; i < entry->tag_count; i++)
        require(record->tags & tag_named(entry->tags[i]), "a tag changes during its visit");
    tour->stopped = client.program->ops[tour->first].stop;
    return !tour->stopped;
}

/* A key that was not visited is NOT_FOUND, or PENDING if the visitor stopped early. */
static void for_each(int first)
{
    struct tour tour = {.first = first};
    for (int key = 0; key < KEYS; key++)
        note(CALLED, first + key);
    int fillers = client.fillers_throughout;
    oneflight_status status = oneflight_for_each(client.cache, visit, &tour);
    if (status == ONEFLIGHT_OK)
        status = tour.stopped ? ONEFLIGHT_PENDING : ONEFLIGHT_NOT_FOUND;
    if (client.fillers_throughout < fillers)
        fillers = client.fillers_throughout;
    require(status != ONEFLIGHT_NOT_FOUND || !(~tour.fillers & (bit(fillers) - 1)),
            "for_each leaves out a key that had a value throughout");
    for (int key = 0; key < KEYS; key++)
        if (!client.history->records[first + key].answered)
            note_status(first + key, status);
}

/* ---- Writing ---- */

/* Returns the result that an if_same names. If none is held, that is a result without a value. */
static struct held *held_for(int index)
{
    const struct op *ops = client.program->ops;
    for (int i = index - 1; i >= 0 && ops[index].if_same; i--) {
        if (ops[i].key == ops[index].key && client.held[i].present) {
            client.history->records[index].seen = client.history->records[i].answer.value;
            return &client.held[i];
        }
    }
    return &client.held[index];
}

static oneflight_status set(int index, const oneflight_request *request)
{
    oneflight_cache *cache = client.cache;
    if (weight() && (request->tag_count || request->flags || request->if_same))
        return oneflight_set_object_with(cache, request, new_object(index), weight(),
                                         destroy_object);
    if (weight())
        return oneflight_set_object(cache, request->key, request->key_size, new_object(index),
                                    weight(), destroy_object, request->ttl);
    return oneflight_set_with(cache, request, &index, sizeof index);
}

static bool matches(const char *key, size_t key_size, void *context)
{
    called_out("a filter");
    reenter();
    return key_size == 1 && client.program->ops[name_in(context)].keys >> key_named(key) & 1;
}

static oneflight_status resize(size_t entries)
{
    if (client.program->settings.by_bytes)
        return oneflight_resize(client.cache, 0, bytes_for(entries));
    return oneflight_resize(client.cache, entries, 0);
}

static oneflight_status change(int index, const oneflight_request *request)
{
    const struct op *op = &client.program->ops[index];
    oneflight_cache *cache = client.cache;
    switch (op->verb) {
    case REFRESH:
        return oneflight_refresh(cache, request);
    case SET:
        return set(index, request);
    case TOUCH:
        return oneflight_touch(cache, request->key, request->key_size, request->ttl);
    case EXPIRE:
        return oneflight_expire(cache, request->key, request->key_size);
    case INVALIDATE:
        return op->if_same ? oneflight_invalidate_if_same(cache, request->key, request->key_size,
                                                          request->if_same)
                           : oneflight_invalidate(cache, request->key, request->key_size);
    case INVALIDATE_TAG:
        return oneflight_invalidate_tag(cache, *request->tags);
    case EXPIRE_TAG:
        return oneflight_expire_tag(cache, *request->tags);
    case INVALIDATE_MATCHING:
        return oneflight_invalidate_matching(cache, matches, &client.names[index]);
    case EXPIRE_ALL:
        return oneflight_expire_all(cache);
    case CLEAR:
        return oneflight_clear(cache);
    case RESIZE:
        return resize((size_t)op->amount);
    case CANCEL:
        oneflight_cancel_trigger(request->cancel);
        return ONEFLIGHT_OK;
    default:
        oneflight_close(cache);
        return ONEFLIGHT_OK;
    }
}

static void write_to_cache(int index)
{
    struct held *seen = held_for(index);
    oneflight_request request = request_for(index);
    request.if_same = client.program->ops[index].if_same ? &seen->result : NULL;
    note(CALLED, index);
    seen->users++;
    oneflight_status status = change(index, &request);
    seen->users--;
    note_status(index, status);
}

void client_call(int index)
{
    enum verb verb = client.program->ops[index].verb;
    if (verb == MANY)
        get_many(index);
    else if (verb == FOR_EACH)
        for_each(index);
    else if (verb <= GET_IF_PRESENT)
        get(index);
    else
        write_to_cache(index);
}

void client_warm_up(void)
{
    oneflight_result result;
    client.warm_ups +=
        oneflight_get_if_present(client.cache, "", 0, &result) == ONEFLIGHT_NOT_FOUND;
}

void client_fill(int change)
{
    for (; change > 0; change--, client.fillers++)
        oneflight_set(client.cache, &client.fillers, sizeof client.fillers, "", 0,
                      ONEFLIGHT_FOREVER);
    for (; change < 0; change++) {
        if (--client.fillers < client.fillers_throughout)
            client.fillers_throughout = client.fillers;
        oneflight_invalidate(client.cache, &client.fillers, sizeof client.fillers);
    }
}
