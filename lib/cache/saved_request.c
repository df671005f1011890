/* Copies a request with its key, input and tags, and frees that copy. */
#include "cache/saved_request.h"

#include "cache/arguments.h"
#include "sys/alloc.h"
#include "sys/callout.h"

/* Followed by the input, the tags' pointers, the key and the tags. */
struct saved {
    _Alignas(max_align_t) oneflight_request request;
    size_t size;
};

static char *append(char **end, const void *data, size_t size)
{
    char *copy = *end;
    of_copy(copy, data, size);
    *end += size;
    return copy;
}

static void *input_of(struct saved *saved)
{
    return saved->request.input_size ? saved + 1 : NULL;
}

oneflight_request *of_request_save(const oneflight_allocator *allocator,
                                   const oneflight_request *request)
{
    if (request->input_size > OF_MAX_BLOCK)
        return NULL;
    size_t input_room = of_round_up(request->input_size, sizeof(char *));
    uint64_t size = sizeof(struct saved) + input_room + request->key_size;
    for (size_t i = 0; i < request->tag_count; i++)
        size += sizeof(char *) + strlen(request->tags[i]) + 1;
    struct saved *saved = size < 2 * OF_MAX_BLOCK ? of_allocate(allocator, (size_t)size) : NULL;
    if (!saved)
        return NULL;
    of_request_copy(request, &saved->request);
    saved->size = (size_t)size;
    of_copy(saved + 1, request->input, request->input_size);
    const char **tags = (void *)((char *)(saved + 1) + input_room);
    char *end = (char *)(tags + request->tag_count);
    saved->request.input = input_of(saved);
    saved->request.tags = tags;
    saved->request.key = append(&end, request->key, request->key_size);
    for (size_t i = 0; i < request->tag_count; i++)
        tags[i] = append(&end, request->tags[i], strlen(request->tags[i]) + 1);

    of_callout_begin();
    bool retained = !request->input_retain || request->input_retain(input_of(saved));
    of_callout_end();
    if (!retained)
        of_deallocate(allocator, saved, saved->size);
    return retained ? &saved->request : NULL;
}

void of_request_discard(const oneflight_allocator *allocator, oneflight_request *request)
{
    if (!request)
        return;
    struct saved *saved = OF_CONTAINER(request, struct saved, request);
    if (request->input_retain)
        of_callout(request->input_release, input_of(saved));
    of_deallocate(allocator, saved, saved->size);
}
