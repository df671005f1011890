/* Parses the text of a scenario. */
#include "program.h"

#include "fail.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static const char *const verbs[VERBS] = {[GET] = "get",
                                         [ASYNC] = "async",
                                         [MANY] = "many",
                                         [PEEK] = "peek",
                                         [GET_IF_PRESENT] = "get_if_present",
                                         [REFRESH] = "refresh",
                                         [SET] = "set",
                                         [TOUCH] = "touch",
                                         [EXPIRE] = "expire",
                                         [INVALIDATE] = "invalidate",
                                         [FOR_EACH] = "for_each",
                                         [INVALIDATE_TAG] = "invalidate_tag",
                                         [EXPIRE_TAG] = "expire_tag",
                                         [INVALIDATE_MATCHING] = "invalidate_matching",
                                         [EXPIRE_ALL] = "expire_all",
                                         [CLEAR] = "clear",
                                         [RESIZE] = "resize",
                                         [CANCEL] = "cancel",
                                         [CLOSE] = "close",
                                         [FREE] = "free",
                                         [ROW] = "row",
                                         [ADVANCE] = "advance",
                                         [FINISH] = "finish",
                                         [RELEASE] = "release",
                                         [MAINTAIN] = "maintain",
                                         [RUN_QUEUE] = "run_queue",
                                         [WATCH] = "watch",
                                         [FILL] = "fill",
                                         [UNFILL] = "unfill"};

/* A word that sets an int: `name` for 1, or `name=value`. */
struct field {
    const char *name;
    size_t offset;
};

#define SETTING(name)                                                                              \
    {                                                                                              \
#name, offsetof(struct settings, name)                                                     \
    }
static const struct field setting_fields[] = {SETTING(manual),
                                              SETTING(nonblocking),
                                              SETTING(cache_nothing),
                                              SETTING(ttl),
                                              SETTING(load_timeout),
                                              SETTING(cleanup_interval),
                                              SETTING(max_threads),
                                              SETTING(max_entries),
                                              SETTING(max_loads),
                                              SETTING(max_queued),
                                              SETTING(max_waiters),
                                              SETTING(origin),
                                              SETTING(merge),
                                              SETTING(batch_delay),
                                              SETTING(refresh),
                                              SETTING(stale_while_revalidate),
                                              SETTING(stale_if_error),
                                              SETTING(not_found_ttl),
                                              SETTING(error_ttl),
                                              SETTING(custom_clock),
                                              SETTING(listener),
                                              SETTING(batch),
                                              SETTING(intercept),
                                              SETTING(weight),
                                              SETTING(by_bytes),
                                              SETTING(collide),
                                              SETTING(reenter),
                                              SETTING(split),
                                              SETTING(cold),
                                              SETTING(eviction),
                                              SETTING(stale_if_slow),
                                              SETTING(idle_ttl),
                                              SETTING(thread_hooks),
                                              SETTING(batch_returns),
                                              {NULL, 0}};

#define MODIFIER(name)                                                                             \
    {                                                                                              \
#name, offsetof(struct op, name)                                                           \
    }
static const struct field op_fields[] = {MODIFIER(ttl),       MODIFIER(timeout),
                                         MODIFIER(token),     MODIFIER(tagged),
                                         MODIFIER(queued),    MODIFIER(hold),
                                         MODIFIER(clone),     MODIFIER(if_absent),
                                         MODIFIER(if_same),   MODIFIER(stop),
                                         MODIFIER(keeps),     MODIFIER(adds),
                                         MODIFIER(early),     MODIFIER(limit_stale),
                                         MODIFIER(missing),   MODIFIER(fails),
                                         MODIFIER(pending),   MODIFIER(slow),
                                         MODIFIER(expire_in), MODIFIER(keep_ttl),
                                         MODIFIER(within),    MODIFIER(reserves),
                                         MODIFIER(private),   MODIFIER(remember),
                                         MODIFIER(pause),     {NULL, 0}};

const char *verb_name(enum verb verb)
{
    return verbs[verb];
}

bool in_one_batch(const struct program *program, int index, int neighbour)
{
    if (neighbour < 0 || neighbour >= program->op_count)
        return false;
    const struct op *one = &program->ops[index];
    const struct op *other = &program->ops[neighbour];
    return one->verb == MANY && other->verb == MANY && one->phase == other->phase &&
           one->thread == other->thread;
}

static int number(const char *word)
{
    char *end;
    long value = strtol(word, &end, 10);
    require(end != word && !*end && labs(value) < NEVER, "scenario: '%s' is not a number", word);
    return (int)value;
}

static int key(const char *word)
{
    require(word && word[0] >= 'a' && word[0] < 'a' + KEYS && !word[1], "scenario: bad key");
    return word[0] - 'a';
}

static int keys(const char *word)
{
    require(word, "scenario: no keys");
    int set = 0;
    for (; *word; word++)
        set |= 1 << key((char[]){*word, 0});
    return set;
}

static void set_field(void *target, const struct field *fields, char *word)
{
    const char *name = strsep(&word, "=");
    while (fields->name && strcmp(fields->name, name) != 0)
        fields++;
    require(fields->name, "scenario: unknown word '%s'", name);
    int value = word ? number(word) : 1;
    memcpy((char *)target + fields->offset, &value, sizeof value);
}

static char *next_word(char **text)
{
    return strtok_r(*text, " ", text);
}

static struct op *add_op(struct program *program, enum verb verb, int thread)
{
    require(program->op_count < MAX_OPS, "scenario: more than %d operations", MAX_OPS);
    struct op *op = &program->ops[program->op_count++];
    *op = (struct op){.verb = verb,
                      .phase = program->phase_count,
                      .thread = thread,
                      .parent = NOBODY,
                      .keys = ALL_KEYS,
                      .tagged = verb == INVALIDATE_TAG || verb == EXPIRE_TAG,
                      .timeout = NEVER,
                      .limit_stale = NEVER};
    return op;
}

/* Adds the operation that a word such as needs=b makes, and returns its index. */
static int add_child(struct program *program, const struct op *parent, enum verb verb,
                     const char *word)
{
    struct op *child = add_op(program, verb, parent->thread);
    child->key = key(strchr(word, '=') + 1);
    child->parent = (int)(parent - program->ops);
    return (int)(child - program->ops);
}

static void parse_op(struct program *program, char *text, int thread)
{
    const char *name = next_word(&text);
    enum verb verb = GET;
    while (name && verb < VERBS && strcmp(verbs[verb], name) != 0)
        verb++;
    require(name && verb < VERBS, "scenario: unknown operation '%s'", name ? name : "");
    struct op *op = add_op(program, verb, thread);
    program->frees |= verb == FREE;
    if (verb <= INVALIDATE || verb == FINISH)
        op->key = key(next_word(&text));
    if (verb == INVALIDATE_MATCHING)
        op->keys = keys(next_word(&text));
    for (int other = 1; verb == FOR_EACH && other < KEYS; other++) {
        struct op *visit = add_op(program, FOR_EACH, thread);
        visit->key = other;
        visit->parent = (int)(op - program->ops);
    }
    for (char *word; (word = next_word(&text));) {
        bool needs = strncmp(word, "needs=", strlen("needs=")) == 0;
        if (needs || strncmp(word, "then=", strlen("then=")) == 0) {
            require(add_child(program, op, needs ? GET : ASYNC, word) == op - program->ops + 1,
                    "scenario: '%s' has to come before any also=", word);
            op->needs = needs;
            op->then = !needs;
        } else if (strncmp(word, "also=", strlen("also=")) == 0) {
            op->also = add_child(program, op, ROW, word);
        } else if (word[0] <= '9') {
            op->amount = number(word);
        } else {
            set_field(op, op_fields, word);
        }
    }
}

void program_parse(struct program *program, const char *text)
{
    *program = (struct program){.settings = {.ttl = 300,
                                             .load_timeout = 60,
                                             .cleanup_interval = 60,
                                             .max_threads = 8,
                                             .split = 1024}};
    char *copy = strdup(text);
    char *rest = copy;
    char *settings = strsep(&rest, ":");
    require(rest, "scenario: no colon in '%s'", text);
    for (char *word; (word = next_word(&settings));)
        set_field(&program->settings, setting_fields, word);
    for (char *phase; (phase = strsep(&rest, ";")); program->phase_count++) {
        int thread = 0;
        for (char *ops; (ops = strsep(&phase, "|")); thread++)
            for (char *op; (op = strsep(&ops, ","));)
                parse_op(program, op, thread);
    }
    free(copy);
}
