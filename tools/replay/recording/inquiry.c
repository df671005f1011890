/* Turns a recording into findings: the busy keys, the causes of loads and other settings. */
#include "inquiry.h"

#include "cache.h"
#include "rerun.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { TOP_KEYS = 10 };

struct inquiry {
    const struct recording *recording;
    const struct settings *settings;
    struct findings *findings;
    struct trial recorded;
    struct figures at_recorded; /* every table has this trial, so it is run once */
    double all_bytes;           /* that the recording's keys take, each with its largest value */
};

static struct finding finding_of(const struct tally *tally)
{
    return (struct finding){.gets = tally->gets,
                            .hits = tally->hits,
                            .loads = tally->loads,
                            .load_seconds = tally->load_seconds};
}

/* ---- Trials ---- */

static struct text limits_text(const struct trial *trial)
{
    if (trial->max_entries && trial->max_bytes)
        return text_of_format("%s, %zu entries", bytes_text(trial->max_bytes).chars,
                              trial->max_entries);
    if (trial->max_bytes)
        return bytes_text(trial->max_bytes);
    return trial->max_entries ? text_of_format("%zu entries", trial->max_entries)
                              : text_of_format("no limit");
}

static struct finding trial_finding(const struct inquiry *inquiry, const struct trial *trial,
                                    const struct figures *figures, struct text name)
{
    struct finding finding = finding_of(&figures->whole);
    oneflight_duration ttl = trial->ttl ? trial->ttl : inquiry->recording->typical_ttl;
    finding.name = name;
    finding.share = ratio_of(figures->later_hits, figures->later_gets);
    finding.max_entries = trial->max_entries;
    finding.max_bytes = trial->max_bytes;
    if (ttl != ONEFLIGHT_FOREVER)
        finding.ttl = (oneflight_duration)((double)ttl * (trial->ttl ? 1 : trial->ttl_factor));
    finding.eviction = policy_names[trial->eviction];
    finding.size =
        (double)(inquiry->findings->sizes_are_bytes ? trial->max_bytes : trial->max_entries);
    return finding;
}

static void add_trial(const struct inquiry *inquiry, struct section *section,
                      const struct trial *trial, struct text name)
{
    bool is_recorded = trial->follows_resizes && !trial->ttl && trial->ttl_factor == 1 &&
                       trial->eviction == inquiry->recorded.eviction;
    struct figures figures = is_recorded ? inquiry->at_recorded : rerun(inquiry->recording, trial);
    struct finding finding = trial_finding(inquiry, trial, &figures, name);
    finding.is_recorded = is_recorded;
    add_finding(section, finding);
}

static void try_limits(const struct inquiry *inquiry, struct section *section, double max_entries,
                       double max_bytes)
{
    struct trial trial = inquiry->recorded;
    trial.follows_resizes = false;
    trial.max_entries = (size_t)fmin(ceil(max_entries), (double)(SIZE_MAX / 2));
    trial.max_bytes = (size_t)fmin(ceil(max_bytes), (double)(SIZE_MAX / 2));
    add_trial(inquiry, section, &trial, limits_text(&trial));
}

/* Halves and doubles the recorded limits, and stops at the first that hold every key. A cache
 * without limits gets fractions of what it held. */
static void try_usual_limits(const struct inquiry *inquiry, struct section *section)
{
    const struct trial *recorded = &inquiry->recorded;
    double entries = (double)recorded->max_entries, bytes = (double)recorded->max_bytes;
    bool limited = entries > 0 || bytes > 0;
    if (!limited)
        bytes = exp2(ceil(log2(inquiry->all_bytes + 1)));
    for (int power = limited ? -3 : -6; power < (limited ? 0 : 1); power++)
        try_limits(inquiry, section, ldexp(entries, power), ldexp(bytes, power));
    add_trial(inquiry, section, recorded, limits_text(recorded));
    for (int power = 1; limited && power <= 3; power++) {
        try_limits(inquiry, section, ldexp(entries, power), ldexp(bytes, power));
        if ((entries == 0 || ldexp(entries, power) >= (double)inquiry->recording->key_count) &&
            (bytes == 0 || ldexp(bytes, power) >= inquiry->all_bytes))
            break;
    }
    if (limited)
        try_limits(inquiry, section, 0, 0);
}

static void try_sizes(const struct inquiry *inquiry)
{
    const struct choices *entries = &inquiry->settings->entries, *bytes = &inquiry->settings->bytes;
    struct section *section =
        add_section(inquiry->findings, (struct section){.name = "size",
                                                        .title = "With other sizes",
                                                        .subject = "size",
                                                        .series = "replayed",
                                                        .shape = SHAPE_TRIALS});
    if (inquiry->recording->held_count)
        section->note = "A larger cache starts with only what the live one held, so it would do "
                        "better than this in time.\nThe second half of the gets comes closer.";
    if (!entries->count && !bytes->count) {
        try_usual_limits(inquiry, section);
        return;
    }
    add_trial(inquiry, section, &inquiry->recorded, limits_text(&inquiry->recorded));
    for (size_t i = 0; i < entries->count; i++)
        try_limits(inquiry, section, (double)entries->values[i], 0);
    for (size_t i = 0; i < bytes->count; i++)
        try_limits(inquiry, section, 0, (double)bytes->values[i]);
}

/* A `ttl` of 0 is none, as on the command line. */
static void try_ttl(const struct inquiry *inquiry, struct section *section, oneflight_duration ttl)
{
    struct trial trial = inquiry->recorded;
    trial.ttl = ttl ? ttl : ONEFLIGHT_FOREVER;
    add_trial(inquiry, section, &trial, ttl ? duration_text(ttl) : text_of_format("none"));
}

static void try_ttl_factor(const struct inquiry *inquiry, struct section *section, double factor)
{
    oneflight_duration typical = inquiry->recording->typical_ttl;
    struct trial trial = inquiry->recorded;
    trial.ttl_factor = factor;
    struct text name = text_of_format("none");
    if (typical != ONEFLIGHT_FOREVER)
        name = text_of_format("%gx, typically %s", factor,
                              seconds_text((double)typical * factor / ONEFLIGHT_SECOND).chars);
    add_trial(inquiry, section, &trial, name);
}

/* Keys may have TTLs of their own, so the usual trials are multiples of each key's. */
static void try_ttls(const struct inquiry *inquiry)
{
    const struct recording *recording = inquiry->recording;
    struct section *section = add_section(
        inquiry->findings,
        (struct section){
            .name = "ttl", .title = "With other TTLs", .subject = "TTL", .shape = SHAPE_TRIALS});
    struct choices ttls = inquiry->settings->ttls;
    if (!ttls.count && recording->typical_ttl != ONEFLIGHT_FOREVER) {
        for (int power = -2; power <= 2; power++)
            try_ttl_factor(inquiry, section, ldexp(1, power));
        try_ttl(inquiry, section, 0);
        return;
    }
    if (!ttls.count)
        choose_ttls_within(&ttls, recording->span);
    for (size_t i = 0; i < ttls.count; i++)
        try_ttl(inquiry, section, (oneflight_duration)ttls.values[i]);
    try_ttl_factor(inquiry, section, 1);
}

static void try_policies(const struct inquiry *inquiry)
{
    const struct choices *policies = &inquiry->settings->policies;
    struct section *section =
        add_section(inquiry->findings, (struct section){.name = "eviction",
                                                        .title = "With other policies",
                                                        .subject = "eviction",
                                                        .shape = SHAPE_TRIALS});
    for (size_t i = 0; i < policies->count; i++) {
        struct trial trial = inquiry->recorded;
        trial.eviction = policies->values[i];
        add_trial(inquiry, section, &trial, text_of_format("%s", policy_names[trial.eviction]));
    }
}

/* ---- Causes and keys ---- */

static void list_causes(const struct inquiry *inquiry)
{
    static const char *const names[CAUSES] = {[CAUSE_NEVER_SEEN] = "never seen",
                                              [CAUSE_EXPIRED] = "expired",
                                              [CAUSE_EVICTED] = "evicted",
                                              [CAUSE_INVALIDATED] = "invalidated",
                                              [CAUSE_NOT_CACHEABLE] = "not cacheable",
                                              [CAUSE_FAILED] = "failed before",
                                              [CAUSE_REFRESH] = "refreshed"};
    const struct recording *recording = inquiry->recording;
    struct section *section =
        add_section(inquiry->findings, (struct section){.name = "cause",
                                                        .title = "Why loads happened",
                                                        .subject = "the key was",
                                                        .shape = SHAPE_CAUSES});
    if (recording->held_count)
        section->note = "\"Never seen\" includes the keys that had left the cache before the "
                        "recording began.";
    for (size_t cause = 0; cause < CAUSES; cause++) {
        struct finding finding = finding_of(&recording->causes[cause]);
        finding.name = text_of_format("%s", names[cause]);
        finding.share = ratio_of(finding.loads, recording->live.whole.loads);
        add_finding(section, finding);
    }
}

enum measure { BY_GETS, BY_LOADS, BY_LOAD_TIME };

static double measure_of(const struct key *key, enum measure measure)
{
    if (measure == BY_LOAD_TIME)
        return key->tally.load_seconds;
    return (double)(measure == BY_GETS ? key->tally.gets : key->tally.loads);
}

static void list_top_keys(const struct inquiry *inquiry, enum measure measure)
{
    static const struct section sections[] = {
        [BY_GETS] = {.name = "keys_by_gets", .title = "The keys with the most gets"},
        [BY_LOADS] = {.name = "keys_by_loads", .title = "The keys with the most loads"},
        [BY_LOAD_TIME] = {.name = "keys_by_load_time",
                          .title = "The keys with the most load time"}};
    const struct recording *recording = inquiry->recording;
    const struct key *top[TOP_KEYS + 1];
    size_t count = 0;
    for (size_t i = 0; i < recording->key_count; i++) {
        const struct key *key = &recording->keys[i];
        if (measure_of(key, measure) <= 0)
            continue;
        size_t at = count;
        for (; at && measure_of(top[at - 1], measure) < measure_of(key, measure); at--)
            top[at] = top[at - 1];
        top[at] = key;
        if (count < TOP_KEYS)
            count++;
    }
    if (!count)
        return;
    struct section *section = add_section(inquiry->findings, sections[measure]);
    section->subject = "key";
    section->shape = SHAPE_KEYS;
    for (size_t i = 0; i < count; i++) {
        struct finding finding = finding_of(&top[i]->tally);
        finding.key = recording->text + top[i]->text;
        finding.key_size = top[i]->size;
        add_finding(section, finding);
    }
}

/* ---- The summary ---- */

static void state_facts(const struct inquiry *inquiry)
{
    const struct recording *recording = inquiry->recording;
    const struct tally *live = &recording->live.whole, *replayed = &inquiry->at_recorded.whole;
    struct findings *findings = inquiry->findings;
    char date[64] = "an unknown time";
    time_t start = (time_t)recording->unix_time;
    struct tm parts;
    if (start > 0 && gmtime_r(&start, &parts))
        strftime(date, sizeof date, "%F %T UTC", &parts);
    add_fact(findings, "Recorded for %s from %s%s.", duration_text(recording->span).chars, date,
             recording->ending == ENDING_FULL ? ", until the file was full" : "");
    add_fact(findings, "Gets: %" PRIu64 ". Loads: %" PRIu64 ", which took %s. Keys: %zu.",
             live->gets, live->loads, seconds_text(live->load_seconds).chars, recording->key_count);
    add_fact(findings, "The cache began with %s%zu of those keys. All of them fit in %s.",
             recording->all_held ? "" : "at least ", recording->held_count,
             bytes_text((size_t)fmin(inquiry->all_bytes, (double)(SIZE_MAX / 2))).chars);
    add_fact(findings, "Hit ratio: %.2f%% live, and %.2f%% in a replay at the recorded settings.",
             100 * ratio_of(live->hits, live->gets),
             100 * ratio_of(replayed->hits, replayed->gets));
    if (recording->refused)
        add_fact(findings, "Gets that were refused, and are left out: %" PRIu64 ".",
                 recording->refused);
    size_t plain_facts = findings->fact_count;
    if (recording->lost)
        add_fact(findings,
                 "Events that were dropped because the disk did not keep up: %" PRIu64
                 " (%.1f%%). The figures are less exact for that.",
                 recording->lost,
                 100 * (double)recording->lost /
                     ((double)recording->lost + (double)recording->step_count));
    if (recording->ending == ENDING_CUT || recording->ending == ENDING_DAMAGED)
        add_fact(findings, "The file is %s. These are the events before that point.",
                 recording->ending == ENDING_CUT ? "cut short, or still being written" : "damaged");
    findings->warning_count = findings->fact_count - plain_facts;
}

static double bytes_of_all_keys(const struct recording *recording)
{
    size_t *largest = resize(NULL, recording->key_count + 1, sizeof *largest);
    for (size_t i = 0; i < recording->key_count; i++) {
        const struct key *key = &recording->keys[i];
        largest[i] = charge_of(recording, key, &recording->values[key->held]);
    }
    for (size_t i = 0; i < recording->step_count; i++) {
        const struct step *step = &recording->steps[i];
        if (step->kind != OF_EVENT_LOAD && step->kind != OF_EVENT_SET)
            continue;
        size_t charge =
            charge_of(recording, &recording->keys[step->key], &recording->values[step->value]);
        if (charge > largest[step->key])
            largest[step->key] = charge;
    }
    double bytes = 0;
    for (size_t i = 0; i < recording->key_count; i++)
        bytes += (double)largest[i];
    free(largest);
    return bytes;
}

void inquire(const struct recording *recording, const struct settings *settings,
             struct findings *findings)
{
    struct inquiry inquiry = {.recording = recording,
                              .settings = settings,
                              .findings = findings,
                              .recorded = recorded_trial(recording),
                              .all_bytes = bytes_of_all_keys(recording)};
    inquiry.at_recorded = rerun(recording, &inquiry.recorded);
    if (settings->bytes.count || settings->entries.count)
        findings->sizes_are_bytes = settings->bytes.count;
    else
        findings->sizes_are_bytes = inquiry.recorded.max_bytes || !inquiry.recorded.max_entries;
    findings->live =
        trial_finding(&inquiry, &inquiry.recorded, &recording->live, text_of_format("live"));
    state_facts(&inquiry);
    list_causes(&inquiry);
    try_sizes(&inquiry);
    try_ttls(&inquiry);
    try_policies(&inquiry);
    list_top_keys(&inquiry, BY_GETS);
    list_top_keys(&inquiry, BY_LOADS);
    list_top_keys(&inquiry, BY_LOAD_TIME);
}
