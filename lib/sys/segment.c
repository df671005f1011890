/* Maps and unmaps the segments of the arenas, and gives their pages back. */
#include "sys/segment.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 * 1024 * 1024 };

static size_t distance_to_multiple(uintptr_t number, size_t power_of_two)
{
    return -number & (power_of_two - 1);
}

size_t of_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The advice is a wish, so a kernel without huge pages may refuse it. */
static void advise(void *start, size_t size, bool huge_pages)
{
    madvise(start, size, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

struct of_segment *of_segment_map(size_t size, bool huge_pages)
{
    /* An arena marks the end of a segment at once. That mark gets a small page after the last huge
     * one, so that it does not make 2 MiB resident. */
    size += distance_to_multiple(size, HUGE_PAGE) + of_page_size();
    char *mapped =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t skipped = distance_to_multiple((uintptr_t)mapped, HUGE_PAGE);
    if (skipped)
        munmap(mapped, skipped);
    munmap(mapped + skipped + size, HUGE_PAGE - skipped);
    struct of_segment *segment = (void *)(mapped + skipped);
    advise(segment, size, huge_pages);
    segment->size = size;
    return segment;
}

void of_segment_unmap(struct of_segment *segment)
{
    munmap(segment, segment->size);
}

void of_segment_end_huge_pages(struct of_segment *segment)
{
    advise(segment, segment->size, false);
}

void of_pages_give_back(char *start, char *end)
{
    size_t page = of_page_size();
    start += distance_to_multiple((uintptr_t)start, page);
    end -= (uintptr_t)end & (page - 1);
    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
}
