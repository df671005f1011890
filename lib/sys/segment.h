/*
 * Segments: the mappings that an arena takes from the kernel and cuts into blocks. This is the only
 * code that maps memory, gives pages back or asks for huge ones.
 */
#ifndef OF_SYS_SEGMENT_H
#define OF_SYS_SEGMENT_H

#include "sys/list.h"

#include <stddef.h>

/* A segment begins with this header. */
struct of_segment {
    struct of_link link; /* among the segments of its arena */
    size_t size;         /* of the whole mapping */
};

/* Maps at least `size` bytes. Returns NULL if the kernel refuses. */
struct of_segment *of_segment_map(size_t size, bool huge_pages);
void of_segment_unmap(struct of_segment *segment);
void of_segment_end_huge_pages(struct of_segment *segment);

size_t of_page_size(void);

/* Gives the kernel the pages that lie wholly within the range. They stay mapped. */
void of_pages_give_back(char *start, char *end);

#endif
