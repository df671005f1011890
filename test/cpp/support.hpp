// What the tests of the C++ layer share. They use few cache types, for each takes long to compile.
#ifndef TEST_CPP_SUPPORT_HPP
#define TEST_CPP_SUPPORT_HPP

#include "support/check.h"
#include "support/heap.h"
#include "support/latch.h"

#include <criterion/criterion.h>
#include <oneflight/oneflight.hpp>
#include <oneflight/testing.h>

#include <stdexcept>
#include <thread>
#include <unistd.h>

using namespace std::chrono_literals;

// This thread's allocations so far: all of them under a sanitizer, or else those by operator new.
std::size_t allocations();

// The bytes that this thread has asked operator new for, whether or not it has freed them since.
std::size_t allocated_bytes();

using names = oneflight::cache<int, std::string>;
using name_bytes = oneflight::cache<int, std::string, oneflight::string_codec>;

// Counts its live copies.
struct outage : std::runtime_error {
    static inline std::atomic<int> alive;

    explicit outage(const std::string &text) : runtime_error(text)
    {
        alive++;
    }

    outage(const outage &other) : runtime_error(other)
    {
        alive++;
    }

    ~outage() override
    {
        alive--;
    }
};

// "outage: " and the text, the name of a status, "other", or "" for no exception.
std::string describe(const std::exception_ptr &exception);
std::string describe(oneflight_status status);

#define THROWN(...) describe(oneflight::detail::thrown_by([&] { (void)(__VA_ARGS__); }))

// The what() of a std::exception, or "" for no exception.
std::string text_of(const std::exception_ptr &exception);

#define THROWN_TEXT(...) text_of(oneflight::detail::thrown_by([&] { (void)(__VA_ARGS__); }))

inline bool mentions(const std::string &text, const char *part)
{
    return text.find(part) != std::string::npos;
}

// Options whose clock moves only by advance().
struct on_fake_clock : oneflight::options {
    on_fake_clock()
    {
        oneflight_use_fake_clock(&native, clock.get());
    }

    void advance(oneflight::duration span) const
    {
        oneflight_fake_clock_advance(clock.get(), span.native());
    }

    std::shared_ptr<oneflight_fake_clock> clock{oneflight_fake_clock_new(0),
                                                oneflight_fake_clock_free};
};

// A cache whose loads wait until the test answers their promises.
struct held_names {
    explicit held_names(oneflight::options options = {});

    std::vector<names::promise> promises;
    names cache;
};

inline void wait_for_gets(oneflight_cache *cache, std::uint64_t count)
{
    CHECK(oneflight_wait_for_gets(cache, count, ONEFLIGHT_MINUTE));
}

#endif
