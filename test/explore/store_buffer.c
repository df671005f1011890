/* Delays a reader's stores to its pins, as a processor may. */
#include "store_buffer.h"

#include "scheduler.h"
#include "sys/reader.h"

static struct buffer {
    struct of_reader *reader; /* while its thread is at a point, and its stores are held back */
    uint64_t point;           /* the last at which they were */
    const void *own[OF_ALL_PINS], *visible[OF_ALL_PINS];
} buffers[MAX_THREADS];

static void hold_back(struct buffer *buffer, struct of_reader *reader)
{
    bool drained = buffer->point != thread_last_point();
    buffer->reader = reader;
    for (int i = 0; i < OF_ALL_PINS; i++) {
        buffer->own[i] = reader->pins[i];
        if (drained)
            buffer->visible[i] = buffer->own[i];
        else if (buffer->visible[i] != buffer->own[i])
            reader->pins[i] = buffer->visible[i];
    }
}

/* A pin with no store held back may meanwhile have been cleared by another thread. */
static void show(struct buffer *buffer)
{
    for (int i = 0; i < OF_ALL_PINS; i++) {
        if (buffer->visible[i] != buffer->own[i])
            buffer->reader->pins[i] = buffer->own[i];
        else
            buffer->visible[i] = buffer->reader->pins[i];
    }
    buffer->reader = NULL;
}

void store_buffer_point(void)
{
    struct buffer *buffer = &buffers[thread_self()];
    if (of_own_reader)
        hold_back(buffer, of_own_reader);
    schedule_point();
    if (buffer->reader) {
        show(buffer);
        buffer->point = thread_last_point();
    }
}

void store_buffers_drain(void)
{
    for (struct buffer *buffer = buffers; buffer < buffers + MAX_THREADS; buffer++)
        if (buffer->reader)
            show(buffer);
}
