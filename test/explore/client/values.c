/* Makes and checks the keys, tags, inputs and values of a run. */
#include "client/values.h"

#include "fail.h"
#include "scheduler.h"

#include <stdlib.h>
#include <string.h>

struct client client;

char key_names[KEYS][2];
const char *const tag_names[TAGS] = {"first", "second"};

int key_named(const void *name)
{
    for (int key = 0; key < KEYS; key++)
        if (*(const char *)name == *key_names[key])
            return key;
    fail("a key is corrupt");
}

int tag_named(const char *name)
{
    for (int i = 0; i < TAGS; i++)
        if (strcmp(name, tag_names[i]) == 0)
            return 1 << i;
    fail("a tag is corrupt");
}

int name_in(const void *data)
{
    int name;
    memcpy(&name, data, sizeof name);
    require(name >= 0 && name < client.program->op_count, "a value or an input is corrupt");
    return name;
}

int value_in(const void *data, size_t size, int key)
{
    int name = name_in(data);
    require(size || client.objects & bit(name), "an object in use was destroyed");
    require(client.program->ops[name].key == key, "a value turns up under the wrong key");
    return name;
}

void called_out(const char *what)
{
    require(client.cache, "%s runs after oneflight_free has returned", what);
    require(!*thread_locks_held(), "%s runs under one of the library's locks", what);
    schedule_minor_point();
}

void reenter(void)
{
    if (!client.program->settings.reenter)
        return;
    oneflight_set(client.cache, "filler", strlen("filler"), "", 0, ONEFLIGHT_FOREVER);
    oneflight_invalidate(client.cache, "filler", strlen("filler"));
    oneflight_maintain(client.cache);
}

void *new_object(int index)
{
    int *object = malloc(sizeof *object);
    require(object, "out of memory");
    *object = index;
    client.objects |= bit(index);
    return object;
}

void destroy_object(void *object)
{
    called_out("a destructor");
    require(client.objects & bit(name_in(object)), "an object is destroyed twice");
    client.objects &= ~bit(name_in(object));
    free(object);
    reenter();
}

void listen_to_removal(const void *key, size_t key_size, const void *data, size_t size,
                       oneflight_removal why, void *context)
{
    (void)context;
    called_out("the listener");
    if (key_size != 1)
        return; /* a filler */
    int index = value_in(data, size, key_named(key));
    require((unsigned)why < REASONS, "the listener gets an unknown reason");
    for (int i = 0; i < REASONS; i++)
        require(!(client.reported[i] & bit(index)), "value #%d is reported twice", index);
    client.reported[why] |= bit(index);
    reenter();
    require(name_in(data) == index, "a value changes while the listener has it");
}

bool retain_input(void *input)
{
    called_out("input_retain");
    client.inputs[name_in(input)]++;
    return true;
}

void release_input(void *input)
{
    called_out("input_release");
    client.inputs[name_in(input)]--;
}
