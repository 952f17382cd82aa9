#include "store/region.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t alignment_of(struct region region) {
    return region.size > HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
}

static char *align_up(char *address, size_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

static char *align_down(char *address, size_t alignment) {
    return address - ((uintptr_t)address & (alignment - 1));
}

bool tierce__regions_map(struct region *mapping, struct region *regions, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += regions[i].size + alignment_of(regions[i]);
    char *next = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (next == MAP_FAILED)
        return false;
    *mapping = (struct region){next, size};
    madvise(next, size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++) {
        regions[i].start = align_up(next, alignment_of(regions[i]));
        next = regions[i].start + regions[i].size;
    }
    return true;
}

void tierce__regions_unmap(struct region mapping) {
    munmap(mapping.start, mapping.size);
}

void tierce__region_prefer_huge(struct region region, size_t end) {
    end &= ~(HUGE_PAGE - 1);
    if (end > HUGE_PAGE)
        madvise(region.start + HUGE_PAGE, end - HUGE_PAGE, MADV_HUGEPAGE);
}

static struct region whole_pages(struct region region, size_t from, size_t to) {
    size_t page = (size_t)getpagesize();
    char *first = align_up(region.start + from, page);
    char *end = align_down(region.start + to, page);
    return (struct region){first, first < end ? (size_t)(end - first) : 0};
}

static bool release(struct region pages) {
    return pages.size && madvise(pages.start, pages.size, MADV_DONTNEED) == 0;
}

void tierce__region_release(struct region region, size_t from, size_t to) {
    release(whole_pages(region, from, to));
}

void tierce__region_zero(struct region region, size_t to) {
    struct region pages = whole_pages(region, 0, to);
    if (!release(pages)) { /* it also fails in a process that has locked its memory */
        memset(region.start, 0, to);
        return;
    }
    size_t head = (size_t)(pages.start - region.start);
    memset(region.start, 0, head);
    memset(pages.start + pages.size, 0, to - head - pages.size);
}
