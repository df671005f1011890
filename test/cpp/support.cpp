// Counts what operator new allocates, and describes exceptions as text.
#include "support.hpp"

#include <cstdlib>

static thread_local std::size_t allocation_count, byte_count;

static void count_allocation(std::size_t size)
{
    allocation_count++;
    byte_count += size;
}

std::size_t allocated_bytes()
{
    return byte_count;
}

std::size_t allocations()
{
    // A thread's first hit in any cache allocates its record, which is not to count.
    static thread_local bool has_hit;
    if (!std::exchange(has_hit, true)) {
        names cache;
        cache.set(1, "v");
        cache.get(1);
    }
    return allocation_count;
}

#ifdef SANITIZER_OWNS_THE_HEAP
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *,
                                                                           std::size_t),
                                                         void (*on_free)(const volatile void *));

[[maybe_unused]] static int hooks = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void *, std::size_t size) { count_allocation(size); },
    [](const volatile void *) {});
#else
void *operator new(std::size_t size, const std::nothrow_t &) noexcept
{
    count_allocation(size);
    return std::malloc(size ? size : 1);
}

void *operator new(std::size_t size)
{
    if (void *block = operator new(size, std::nothrow))
        return block;
    throw std::bad_alloc();
}

void operator delete(void *block) noexcept
{
    std::free(block);
}

void operator delete(void *block, std::size_t) noexcept
{
    std::free(block);
}
#endif

std::string describe(oneflight_status status)
{
    return oneflight_strerror(status);
}

std::string describe(const std::exception_ptr &exception)
{
    try {
        if (exception)
            std::rethrow_exception(exception);
        return "";
    } catch (const outage &error) {
        return std::string("outage: ") + error.what();
    } catch (const std::system_error &error) {
        return error.code().message();
    } catch (...) {
        return "other";
    }
}

std::string text_of(const std::exception_ptr &exception)
{
    try {
        if (exception)
            std::rethrow_exception(exception);
        return "";
    } catch (const std::exception &error) {
        return error.what();
    }
}

static oneflight::options nonblocking(oneflight::options options)
{
    options.nonblocking_loader = true;
    return options;
}

held_names::held_names(oneflight::options options)
    : cache([this](const int &, const names::promise &answer) { promises.push_back(answer); },
            nonblocking(options))
{
}
