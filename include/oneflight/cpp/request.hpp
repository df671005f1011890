// Part of <oneflight/oneflight.hpp>: what one call asks for beyond its key.
#ifndef ONEFLIGHT_CPP_REQUEST_HPP
#define ONEFLIGHT_CPP_REQUEST_HPP

#include <oneflight/cpp/lifetime.hpp>
#include <oneflight/cpp/options.hpp>

#include <any>
#include <iterator>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#if __cplusplus >= 202002L && __has_include(<stop_token>)
#include <stop_token>
#endif

namespace oneflight
{

namespace detail
{
template <class Callback> class async_wait;
}

// Ends the waits of the gets that carry it, as a std::stop_token does from C++20. Copies are the
// same token, and each get keeps one.
class cancel_token
{
public:
    cancel_token() : native_(oneflight_cancel_new(), oneflight_cancel_free)
    {
        if (!native_)
            throw std::bad_alloc();
    }

    void trigger() const noexcept
    {
        oneflight_cancel_trigger(native_.get());
    }

    oneflight_cancel *native_handle() const noexcept
    {
        return native_.get();
    }

private:
    friend class stop_signal;
    std::shared_ptr<oneflight_cancel> native_;
};

// Brings the outcomes of async gets to the thread of an event loop. Once it is destroyed, the
// callbacks of those gets are destroyed without being called.
class queue
{
public:
    queue() = default;
    queue(queue &&) = default;

    queue &operator=(queue other) noexcept
    {
        state_.swap(other.state_);
        return *this;
    }

    ~queue()
    {
        if (state_) {
            state_->is_abandoned = true;
            state_->run();
        }
    }

    int fd() const noexcept
    {
        return oneflight_queue_fd(native_handle());
    }

    std::size_t run()
    {
        auto state = state_;
        return state ? state->run() : 0;
    }

    oneflight_queue *native_handle() const noexcept
    {
        return state_ ? state_->native : nullptr;
    }

private:
    template <class Callback> friend class detail::async_wait;
    std::shared_ptr<detail::queue_state> state_ = std::make_shared<detail::queue_state>();
};

// Holds a cancel_token, a std::stop_token or nothing. Its layout is the same in C++17 and C++20, so
// that a program may mix the two.
class stop_signal
{
public:
    stop_signal() = default;

    stop_signal(const cancel_token &token) noexcept : given_(token.native_)
    {
    }

    stop_signal(cancel_token &&) = delete;

#ifdef __cpp_lib_jthread
    stop_signal(std::stop_token token)
    {
        if (!token.stop_possible())
            return;
        stop_token_ = std::move(token);
        subscribe_ = [](const std::any &stop_token) {
            struct trigger {
                oneflight_cancel *cancel;
                void operator()() const noexcept
                {
                    oneflight_cancel_trigger(cancel);
                }
            };
            struct subscription {
                explicit subscription(const std::stop_token &stop)
                    : callback(stop, trigger{cancel.native_handle()})
                {
                }
                cancel_token cancel;
                std::stop_callback<trigger> callback;
            };
            auto owner =
                std::make_shared<subscription>(std::any_cast<const std::stop_token &>(stop_token));
            return std::shared_ptr<oneflight_cancel>(owner, owner->cancel.native_handle());
        };
    }
#endif

    explicit operator bool() const noexcept
    {
        return given_ || subscribe_;
    }

    // Whether this is a std::stop_token, for which native() has to allocate a C token.
    bool needs_subscription() const noexcept
    {
        return subscribe_ != nullptr;
    }

    // The C token of a cancel_token, or null.
    oneflight_cancel *token() const noexcept
    {
        return given_.get();
    }

    // The C token or null, to be held until the get has its outcome.
    std::shared_ptr<oneflight_cancel> native() const
    {
        return subscribe_ ? subscribe_(stop_token_) : given_;
    }

private:
    std::shared_ptr<oneflight_cancel> given_;
    std::any stop_token_;
    std::shared_ptr<oneflight_cancel> (*subscribe_)(const std::any &) = nullptr;
};

// Each field means what it does in oneflight_request, but a TTL of zero or less caches nothing. A
// set uses only `ttl`, `tags` and `keep_ttl`. The request itself is needed only during the call.
struct request {
    duration timeout = forever;
    stop_signal stop = {};
    std::optional<duration> ttl = {};
    std::vector<std::string> tags = {};
    oneflight::queue *queue = nullptr;
    bool keep_ttl = false; // ONEFLIGHT_KEEP_TTL
};

namespace detail
{

// A tag that a NUL would cut short becomes null, which the library refuses.
inline const char *tag_name(const std::string &tag) noexcept
{
    return tag.find('\0') == std::string::npos ? tag.c_str() : nullptr;
}

// The C form of a key and a request. It points into both, and the caller has to add the token.
class native_request : public oneflight_request
{
public:
    native_request(std::string_view key_bytes, const request &given)
        : oneflight_request ONEFLIGHT_REQUEST_INIT
    {
        key = key_bytes.data();
        key_size = key_bytes.size();
        timeout = given.timeout.native();
        ttl = given.ttl ? given.ttl->native_ttl() : 0;
        queue = given.queue ? given.queue->native_handle() : nullptr;

        tag_count = given.tags.size();
        if (tag_count > std::size(few_tags_))
            many_tags_.resize(tag_count);
        const char **names = many_tags_.empty() ? few_tags_ : many_tags_.data();
        for (std::size_t i = 0; i < tag_count; i++)
            names[i] = tag_name(given.tags[i]);
        tags = names;
    }

    native_request(const native_request &) = delete;
    native_request &operator=(const native_request &) = delete;

private:
    const char *few_tags_[8];
    std::vector<const char *> many_tags_;
};

// Makes the get if that takes no wait, and returns whether it has. A hit is so spared what only a
// wait needs. If the value goes after the peek, the caller's next get joins the load led here.
inline bool get_cached(oneflight_cache *cache, oneflight_request request, bool async,
                       oneflight_result *result)
{
    bool cached = oneflight_peek(cache, request.key, request.key_size, result) == ONEFLIGHT_OK;
    oneflight_release(result);
    if (!cached)
        return false;
    request.timeout = 0;
    // With no time to wait there is no callback. The call is still an async one, because only
    // that starts a refresh on the request's queue.
    auto never_called = [](oneflight_result *, void *) {};
    oneflight_status status =
        async ? oneflight_get_async(cache, &request, result, never_called, nullptr)
              : oneflight_get_with(cache, &request, result);
    if (status != ONEFLIGHT_ETIMEDOUT)
        return true;
    oneflight_release(result);
    return false;
}

} // namespace detail

} // namespace oneflight

#endif
