/* Checks the calls of the loaders against the limits. */
#include "client/permits.h"

#include "cache/cache.h"
#include "client/state.h"
#include "fail.h"

/* What the running calls hold, and how much of that they may have lent to nested loads. */
struct holdings {
    int calls, loads;
    int lent_calls, lent_loads;
};

static bool makes_nested_get(uint64_t loads)
{
    for (int i = 0; i < client.program->op_count; i++)
        if (loads & bit(i) && client.program->ops[i].needs && client.history->records[i + 1].called)
            return true;
    return false;
}

static struct holdings count_holdings(void)
{
    struct holdings held = {0};
    for (const struct loader_call *call = client.calls; call < client.calls + client.call_count;
         call++) {
        int loads = __builtin_popcountll(call->not_done);
        bool lends = loads && makes_nested_get(call->loads);
        held.calls += loads > 0;
        held.loads += loads;
        held.lent_calls += lends;
        held.lent_loads += lends ? loads : 0;
    }
    return held;
}

void count_call(uint64_t loads)
{
    const struct settings *settings = &client.program->settings;
    client.calls[client.call_count++] = (struct loader_call){loads, loads};
    client.key_count += __builtin_popcountll(loads);
    struct holdings held = count_holdings();
    require(!settings->max_loads || held.loads <= settings->max_loads + held.lent_loads,
            "more loads run than max_loads allows");
    require(!settings->origin || held.calls <= settings->origin + held.lent_calls,
            "more calls run than the origin allows");
}

void count_load_done(int index)
{
    for (int i = 0; i < client.call_count; i++)
        client.calls[i].not_done &= ~bit(index);
}

bool is_loading(int index)
{
    for (int i = 0; i < client.call_count; i++)
        if (client.calls[i].not_done & bit(index))
            return true;
    return false;
}

int running_calls(void)
{
    return count_holdings().calls;
}

void check_origin_at_rest(void)
{
    if (!client.origin)
        return;
    oneflight_origin_stats stats = ONEFLIGHT_ORIGIN_STATS_INIT;
    oneflight_origin_get_stats(client.origin, &stats);
    require(stats.running == (uint64_t)running_calls(), "a permit of the origin's is leaked");
    require(client.cache || !stats.queued, "a freed cache has loads in the origin's queue");
    require(stats.calls == (uint64_t)client.call_count && stats.keys == (uint64_t)client.key_count,
            "the origin miscounts its calls");
}

static bool is_unused(struct of_permits *permits)
{
    return !(atomic_load(&permits->taken) & ~OF_WANTED) && !atomic_load(&permits->lent);
}

/* A leaked permit shows in the public API only once enough loads come to miss it, and a scenario
 * has few. So this looks at the counts themselves. */
OF_UNCHECKED_LOCKING void check_permits_at_rest(uint64_t unfinished_loads)
{
    struct of_line *line = &client.cache->loads.line;
    oneflight_origin *origin = client.origin;
    check_origin_at_rest();
    if (unfinished_loads)
        return;
    require(is_unused(&line->loads) && is_unused(&line->threads) && !atomic_load(&line->retries),
            "a permit of the cache's is leaked");
    require(!line->queued && !line->places && !line->spares, "a place in the queue is leaked");
    require(!origin || (is_unused(&origin->permits) && !atomic_load(&origin->retries) &&
                        !origin->overdue && !origin->queued),
            "the origin counts a load that has finished");
}
