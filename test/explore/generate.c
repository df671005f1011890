/* Writes random scenarios from a seed. */
#include "generate.h"

#include "fail.h"
#include "program.h"
#include "random.h"

#include <stdio.h>

enum { SEQUENCE_OPS = 30, RACE_OPS = 14 };

struct generator {
    FILE *out;
    uint64_t random;
    int ops;
    bool nonblocking, gated, reenters, refreshes;
    bool has_origin, by_bytes;
    unsigned tag_writes; /* in this phase, for the model follows one of each kind at a time */
};

static unsigned below(struct generator *generator, unsigned bound)
{
    return random_below(&generator->random, bound);
}

/* Adds the word, one time in `odds`. */
static bool maybe(struct generator *generator, unsigned odds, const char *word)
{
    if (below(generator, odds))
        return false;
    fprintf(generator->out, " %s", word);
    return true;
}

/* Likewise with a value of 1 to `most` times `unit`. */
static bool maybe_value(struct generator *generator, unsigned odds, const char *word, unsigned most,
                        unsigned unit)
{
    if (!maybe(generator, odds, word))
        return false;
    fprintf(generator->out, "=%u", (1 + below(generator, most)) * unit);
    return true;
}

/* The model knows max_queued_loads only where each load is a call of its own and none is a refresh,
 * which queues behind the others. */
static void add_queue_settings(struct generator *generator, bool batches, bool intercepts)
{
    generator->has_origin = maybe_value(generator, 3, "origin", 2, 1);
    generator->gated = maybe_value(generator, 3, "max_loads", 2, 1) || generator->has_origin;
    bool merges = batches && maybe_value(generator, 2, "merge", 3, 1);
    if (merges)
        maybe_value(generator, 2, "batch_delay", 2, 1);
    bool plain = !merges && !(generator->has_origin && (batches || intercepts));
    generator->refreshes = !(generator->gated && plain && maybe(generator, 2, "max_queued"));
}

static void add_settings(struct generator *generator)
{
    static const char *const switches[] = {"manual",        "custom_clock", "listener",
                                           "batch_returns", "thread_hooks", "cold"};
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++)
        maybe(generator, 2, switches[i]);
    generator->nonblocking = maybe(generator, 3, "nonblocking");
    if (!maybe(generator, 3, "split=2"))
        maybe(generator, 4, "split=3");
    maybe_value(generator, 3, "eviction", 2, 1);
    maybe(generator, 4, "collide");
    bool batches = maybe(generator, 2, "batch");
    bool intercepts = maybe(generator, 5, "intercept");
    maybe(generator, 20, "cache_nothing");
    if (!maybe(generator, 8, "ttl=0"))
        maybe_value(generator, 1, "ttl", 4, 2);
    maybe_value(generator, 2, "load_timeout", 6, 1);
    maybe_value(generator, 2, "cleanup_interval", 6, 1);
    maybe_value(generator, 3, "max_threads", 2, 1);
    generator->reenters =
        !maybe_value(generator, 3, "max_entries", 2, 1) && maybe(generator, 3, "reenter");
    maybe_value(generator, 4, "max_waiters", 2, 1);
    maybe_value(generator, 4, "idle_ttl", 8, 1);
    if (maybe_value(generator, 2, "stale_if_error", 6, 1))
        maybe_value(generator, 2, "stale_if_slow", 3, 1);
    generator->by_bytes = !generator->reenters && maybe(generator, 4, "by_bytes weight=16");
    if (!generator->by_bytes) {
        maybe_value(generator, 2, "weight", 1, 16);
        maybe_value(generator, 3, "not_found_ttl", 4, 1);
        maybe_value(generator, 3, "error_ttl", 4, 1);
    }
    add_queue_settings(generator, batches, intercepts);
    if (!generator->refreshes)
        return;
    maybe(generator, 3, "refresh");
    maybe_value(generator, 3, "stale_while_revalidate", 6, 1);
}

static void add_keyed(struct generator *generator, const char *verb)
{
    fprintf(generator->out, " %s %c", verb, "aaabbc"[below(generator, 6)]);
}

static void add_lifetime(struct generator *generator)
{
    maybe_value(generator, 3, "tagged", ALL_TAGS, 1);
    if (!maybe(generator, 12, "ttl=-1"))
        maybe_value(generator, 4, "ttl", 4, 2);
}

/* What the loader does. */
static void add_load(struct generator *generator, const char *verb)
{
    add_keyed(generator, verb);
    add_lifetime(generator);
    maybe(generator, 3, "pending");
    maybe(generator, 3, "keeps");
    if (maybe_value(generator, 4, "adds", ALL_TAGS, 1))
        maybe(generator, 3, "early");
    maybe_value(generator, 6, "expire_in", 4, 1);
    if (!maybe(generator, 12, "limit_stale=0"))
        maybe_value(generator, 12, "limit_stale", 3, 1);
    if (!maybe(generator, 5, "fails"))
        maybe(generator, 6, "missing");
    if (maybe(generator, 10, "private") && !generator->by_bytes)
        maybe_value(generator, 2, "remember", 4, 1);
    if (generator->has_origin)
        maybe_value(generator, 10, "pause", 3, 1);
    maybe(generator, 8, "reserves");
}

/* This has to come last, because it adds an operation behind the one that it belongs to. */
static void add_row(struct generator *generator)
{
    static const char *const rows[KEYS] = {"also=a", "also=b", "also=c"};
    generator->ops += maybe(generator, 5, rows[below(generator, KEYS)]);
}

static void add_get(struct generator *generator, const char *verb)
{
    add_load(generator, verb);
    if (!maybe(generator, 10, "timeout=0"))
        maybe_value(generator, 4, "timeout", 4, 1);
    maybe_value(generator, 5, "token", TOKENS, 1);
    maybe(generator, 3, "hold");
    maybe(generator, 6, "clone");
}

static void add_async(struct generator *generator)
{
    add_get(generator, "async");
    maybe(generator, 4, "queued");
    if (!generator->nonblocking)
        maybe(generator, 3, "slow");
    if (!generator->gated && maybe(generator, 4, below(generator, 2) ? "then=a" : "then=b"))
        generator->ops++;
    add_row(generator);
}

static void add_batch(struct generator *generator)
{
    add_get(generator, "many");
    fputc(',', generator->out);
    add_get(generator, "many");
    generator->ops++;
}

static void add_blocking_get(struct generator *generator)
{
    if (below(generator, 6)) {
        add_get(generator, "get");
    } else {
        add_load(generator, "get");
        maybe(generator, 1, "within");
    }
    add_row(generator);
}

static void add_refresh(struct generator *generator)
{
    add_load(generator, generator->refreshes ? "refresh" : "get");
}

static void add_look(struct generator *generator)
{
    if (maybe(generator, 4, "for_each")) {
        maybe(generator, 4, "stop");
        generator->ops += KEYS - 1;
        return;
    }
    add_keyed(generator, below(generator, 2) ? "peek" : "get_if_present");
    maybe(generator, 2, "hold");
    maybe(generator, 6, "clone");
}

static void add_set(struct generator *generator)
{
    add_keyed(generator, "set");
    add_lifetime(generator);
    maybe(generator, 5, "keep_ttl");
    maybe(generator, 5, "if_absent");
    maybe(generator, 5, "if_same");
}

static void add_write(struct generator *generator)
{
    static const char *const verbs[] = {"touch", "expire", "invalidate"};
    unsigned choice = below(generator, 3);
    add_keyed(generator, verbs[choice]);
    if (choice == 0)
        add_lifetime(generator);
    else if (choice == 2)
        maybe(generator, 2, "if_same");
}

static void add_tag_write(struct generator *generator)
{
    unsigned kind = below(generator, 2 * TAGS);
    if (generator->tag_writes >> kind & 1) {
        add_write(generator);
        return;
    }
    generator->tag_writes |= 1U << kind;
    fprintf(generator->out, " %s tagged=%u", kind < TAGS ? "invalidate_tag" : "expire_tag",
            1U << kind % TAGS);
}

static void add_finish(struct generator *generator)
{
    add_keyed(generator, "finish");
}

static void add_advance(struct generator *generator)
{
    fprintf(generator->out, " advance %u", 1 + below(generator, 4));
}

static void add_rare_op(struct generator *generator)
{
    static const char *const plain[] = {"clear",
                                        "expire_all",
                                        "invalidate_matching a",
                                        "invalidate_matching bc",
                                        "maintain",
                                        "watch",
                                        "release",
                                        "run_queue"};
    unsigned count = sizeof plain / sizeof *plain;
    unsigned choice = below(generator, count + 4);
    if (choice < count)
        maybe(generator, 1, plain[choice]);
    else if (choice < count + 2 ||
             generator->reenters) /* a close or a limit would meet its fillers */
        fprintf(generator->out, " cancel token=%u", 1 + below(generator, TOKENS));
    else if (!maybe(generator, 4, "close"))
        fprintf(generator->out, " resize %u", below(generator, KEYS));
}

static void add_op(struct generator *generator)
{
    static const struct {
        unsigned percent;
        void (*add)(struct generator *);
    } kinds[] = {{16, add_blocking_get}, {14, add_async},   {4, add_batch},   {3, add_refresh},
                 {7, add_look},          {9, add_set},      {8, add_write},   {6, add_tag_write},
                 {10, add_finish},       {13, add_advance}, {10, add_rare_op}};
    unsigned choice = below(generator, 100);
    size_t kind = 0;
    for (; choice >= kinds[kind].percent; kind++)
        choice -= kinds[kind].percent;
    generator->ops++;
    kinds[kind].add(generator);
}

static void add_phase(struct generator *generator, unsigned max_threads)
{
    unsigned threads = 1 + below(generator, max_threads);
    generator->tag_writes = 0;
    for (unsigned thread = 0; thread < threads; thread++) {
        fputs(thread ? " |" : "", generator->out);
        add_op(generator);
        if (threads > 1 && below(generator, 2)) {
            fputc(',', generator->out);
            add_op(generator);
        }
    }
}

char *generate_scenario(uint64_t seed, unsigned max_threads)
{
    char *text;
    size_t size;
    struct generator generator = {.out = open_memstream(&text, &size), .random = seed};
    require(generator.out, "out of memory");
    add_settings(&generator);
    fputc(':', generator.out);
    while (generator.ops < (max_threads == 1 ? SEQUENCE_OPS : RACE_OPS)) {
        add_phase(&generator, max_threads);
        fputc(';', generator.out);
    }
    fputs(" peek a, peek b, peek c", generator.out);
    fclose(generator.out);
    return text;
}
