#include "script.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char source[] = {
#include "script.inc"
};

struct ofr_bytes ofr_script_source(void)
{
    return (struct ofr_bytes){source, sizeof source};
}

struct ofr_token ofr_token_new(void)
{
    struct ofr_token token;
    snprintf(token.text, sizeof token.text, "%016" PRIx64 "%016" PRIx64, ofr_random(),
             ofr_random());
    return token;
}

struct ofr_bytes ofr_number(struct ofr_number *buffer, int64_t number)
{
    snprintf(buffer->text, sizeof buffer->text, "%" PRId64, number);
    return ofr_text(buffer->text);
}

void ofr_names_init(struct ofr_names *names, const char *prefix, int database)
{
    snprintf(names->keys, sizeof names->keys, "{%s}:", prefix);
    snprintf(names->channels, sizeof names->channels, "{%s}:%d:", prefix, database);
}

struct command {
    struct ofr_bytes arguments[OFR_MAX_ARGUMENTS];
    size_t count;
    char epoch[OFR_EPOCH_SIZE];
    char *keys, *keys_end; /* from malloc */
};

static void add(struct command *command, struct ofr_bytes argument)
{
    command->arguments[command->count++] = argument;
}

static void add_key(struct command *command, const char *prefix, const char *kind,
                    struct ofr_bytes name)
{
    char *start = command->keys_end, *end = stpcpy(stpcpy(start, prefix), kind);
    command->keys_end = name.data ? mempcpy(end, name.data, name.size) : end;
    add(command, (struct ofr_bytes){start, (size_t)(command->keys_end - start)});
}

/* Every call declares the same four keys, whether it needs them or not. */
static bool build(struct command *command, struct ofr_script *script,
                  const struct ofr_operation *operation)
{
    command->count = 0;
    command->keys = command->keys_end = malloc(4 * OFR_NAME_SIZE + 2 * operation->key.size);
    if (!command->keys)
        return false;

    /* Any call may have to begin an epoch, and no epoch may ever come back. */
    script->nonce++;
    memcpy(mempcpy(command->epoch, script->server, sizeof script->server), &script->nonce,
           sizeof script->nonce);

    const char *prefix = script->names->keys;
    add(command, ofr_text("EVALSHA"));
    add(command, ofr_text(script->sha));
    add(command, ofr_text("4"));
    add_key(command, prefix, "state", ofr_text(""));
    add_key(command, prefix, "v:", operation->key);
    add_key(command, prefix, "l:", operation->key);
    add_key(command, prefix, "o:", ofr_text(operation->outcome ? operation->outcome : ""));
    add(command, ofr_text(operation->name));
    add(command, (struct ofr_bytes){command->epoch, sizeof command->epoch});
    add(command, ofr_text(script->names->channels));
    size_t most = sizeof operation->arguments / sizeof *operation->arguments;
    for (size_t i = 0; i < most && operation->arguments[i].data; i++)
        add(command, operation->arguments[i]);
    return true;
}

bool ofr_script_call(struct ofr_script *script, struct ofr_link *link,
                     const struct ofr_operation *operation, ofr_reply_handler *handler,
                     void *context)
{
    struct command command;
    bool sent = build(&command, script, operation) &&
                ofr_link_call(link, command.arguments, command.count, handler, context);
    free(command.keys);
    return sent;
}

redisReply *ofr_script_blocking_call(struct ofr_script *script, redisContext *redis,
                                     const struct ofr_operation *operation)
{
    struct command command;
    if (!build(&command, script, operation))
        return NULL;
    redisReply *reply = ofr_blocking_call(redis, command.arguments, command.count);
    free(command.keys);
    return reply;
}
