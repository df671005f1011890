/* Reads a recording into memory. */
#include "recording.h"

#include "cache.h"
#include "history.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* Sizes are cut to this, so that a charge cannot overflow. */
#define LARGEST_SIZE (SIZE_MAX / 4)

struct reader {
    struct recording *recording;
    oneflight_cache *numbers;
    size_t step_room, key_room, value_room, text_room;
};

/* Returns where the copy is in the recording's text. It has a NUL behind it. */
static size_t add_text(struct reader *reader, const char *text, size_t size)
{
    struct recording *recording = reader->recording;
    size_t at = recording->text_size;
    recording->text_size += size + 1;
    recording->text = grow(recording->text, &reader->text_room, recording->text_size, 1);
    memcpy(recording->text + at, text, size);
    recording->text[at + size] = '\0';
    return at;
}

static uint32_t add_key(struct reader *reader, const struct of_event *event)
{
    struct recording *recording = reader->recording;
    size_t known = recording->key_count;
    size_t number = number_of(reader->numbers, event->key, event->key_size);
    if (number == known) {
        recording->keys = grow(recording->keys, &reader->key_room, known + 1, sizeof(struct key));
        recording->keys[number] = (struct key){
            .text = add_text(reader, event->key, event->key_size), .size = event->key_size};
    }
    return (uint32_t)number;
}

static uint32_t add_value(struct reader *reader, struct value value)
{
    struct recording *recording = reader->recording;
    recording->values =
        grow(recording->values, &reader->value_room, recording->value_count + 1, sizeof value);
    recording->values[recording->value_count] = value;
    return (uint32_t)recording->value_count++;
}

static size_t to_size(uint64_t number)
{
    return number < LARGEST_SIZE ? (size_t)number : LARGEST_SIZE;
}

static struct value value_of(struct reader *reader, const struct decoded *record)
{
    const struct of_event *event = &record->event;
    return (struct value){
        .status = event->status,
        .size = to_size(event->size),
        .duration = event->duration,
        .loader_time = event->loader_time,
        .cost = event->cost,
        .ttl = event->ttl,
        .place = event->place,
        .tags = record->tags_size ? add_text(reader, record->tags, record->tags_size) : 0,
        .tags_size = record->tags_size};
}

static bool is_named(const struct of_event *setting, const char *name)
{
    return setting->key_size == strlen(name) && memcmp(setting->key, name, setting->key_size) == 0;
}

/* The options stay valid whatever the file says. */
static void take_setting(struct recording *recording, const struct of_event *setting)
{
    oneflight_options *options = &recording->options;
    const struct {
        const char *name;
        oneflight_duration *field;
    } durations[] = {{"default_ttl", &options->default_ttl},
                     {"stale_while_revalidate", &options->stale_while_revalidate},
                     {"stale_if_error", &options->stale_if_error},
                     {"not_found_ttl", &options->not_found_ttl},
                     {"error_ttl", &options->error_ttl},
                     {"idle_ttl", &options->idle_ttl}};
    uint64_t value = setting->size;
    for (size_t i = 0; i < sizeof durations / sizeof *durations; i++)
        if (is_named(setting, durations[i].name))
            *durations[i].field = value < LONGEST_TIME ? (int64_t)value : ONEFLIGHT_FOREVER;
    if (is_named(setting, "max_entries"))
        options->max_entries = to_size(value);
    else if (is_named(setting, "max_bytes"))
        options->max_bytes = to_size(value);
    else if (is_named(setting, "eviction") && value <= ONEFLIGHT_EVICTION_RECENCY)
        options->eviction = value;
    else if (is_named(setting, "refresh_ahead") && value <= 1000000000)
        options->refresh_ahead = (double)value / 1e9;
    else if (is_named(setting, "share"))
        recording->lessons.share = (int64_t)value;
    else if (is_named(setting, "trust"))
        recording->lessons.trust = (int64_t)of_unzigzag(value);
    else if (is_named(setting, "credit_sum"))
        recording->lessons.credit_sum = (int64_t)value;
    else if (is_named(setting, "unix_time"))
        recording->unix_time = value;
    else if (is_named(setting, "all_held"))
        recording->all_held = value;
}

static void take_step(struct reader *reader, const struct decoded *record)
{
    struct recording *recording = reader->recording;
    const struct of_event *event = &record->event;
    /* A step adds up to two values, and their numbers have to fit too. */
    if (recording->step_count == UINT32_MAX / 2)
        errx(EXIT_FAILURE, "the recording has too many events; replay its start with head -c");
    struct step step = {.time = event->time,
                        .duration = event->duration,
                        .order = (uint32_t)recording->step_count,
                        .kind = (uint8_t)event->kind,
                        .flags = (uint8_t)event->flags,
                        .detail = (uint8_t)event->detail,
                        .status = (int8_t)event->status};
    if (event->kind == OF_EVENT_INVALIDATE_TAG)
        step.value = add_value(
            reader, (struct value){.tags = add_text(reader, event->key, event->key_size)});
    else if (event->kind != OF_EVENT_GET && event->kind != OF_EVENT_INVALIDATE_KEY)
        step.value = add_value(reader, value_of(reader, record));
    if (has_key(&step))
        step.key = add_key(reader, event);
    recording->steps =
        grow(recording->steps, &reader->step_room, recording->step_count + 1, sizeof step);
    recording->steps[recording->step_count++] = step;
}

static void take_record(const struct decoded *record, void *context)
{
    struct reader *reader = context;
    const struct of_event *event = &record->event;
    if (event->kind == OF_EVENT_LOST || event->kind == OF_EVENT_END)
        reader->recording->lost = event->size;
    else if (event->kind == OF_EVENT_SETTING)
        take_setting(reader->recording, event);
    else
        take_step(reader, record);
}

void recording_read(struct recording *recording, FILE *file)
{
    *recording = (struct recording){.options = ONEFLIGHT_OPTIONS_INIT};
    struct reader reader = {.recording = recording, .numbers = numbers_new(&recording->key_count)};
    add_value(&reader, (struct value){0}); /* NO_VALUE */
    add_text(&reader, "", 0);
    recording->ending = decode(file, take_record, &reader);
    oneflight_free(reader.numbers);
    follow_history(recording);
}

void recording_free(struct recording *recording)
{
    free(recording->steps);
    free(recording->keys);
    free(recording->values);
    free(recording->text);
    free(recording->by_rank);
    free(recording->by_place);
}

size_t charge_of(const struct recording *recording, const struct key *key,
                 const struct value *value)
{
    size_t charge = ONEFLIGHT_ENTRY_OVERHEAD + key->size + value->size;
    for (const char *tag = NULL; (tag = next_tag(recording, value, tag));)
        charge += ONEFLIGHT_TAG_OVERHEAD + strlen(tag);
    return charge;
}
