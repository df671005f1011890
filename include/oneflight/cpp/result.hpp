// Part of <oneflight/oneflight.hpp>: the outcome of a get.
#ifndef ONEFLIGHT_CPP_RESULT_HPP
#define ONEFLIGHT_CPP_RESULT_HPP

#include <oneflight/cpp/lifetime.hpp>
#include <oneflight/cpp/value.hpp>

namespace oneflight
{

namespace detail
{

inline oneflight_result bare_result(oneflight_status status) noexcept
{
    return {status, ONEFLIGHT_SOURCE_NONE, nullptr, 0, 0, 0, "", {}};
}

// Selects the constructor that has a function fill in the C result.
struct filled_by {
};

// What a result holds beside the C result, which without a codec is nothing.
template <class Value, class Codec> struct decoded {
    typename value_format<Value, Codec>::pointer value_;
    std::exception_ptr failure_;
};

template <class Value> struct decoded<Value, void> {
};

// What -> gives where it has to reach a copy.
template <class Copy> struct arrow {
    const Copy *operator->() const noexcept
    {
        return std::addressof(copy);
    }

    Copy copy;
};

// A C result that holds its data and its message for as long as it lives.
template <class Result> struct held_native : oneflight_result {
    const oneflight_result *operator&() const noexcept
    {
        return this;
    }

    Result holder;
};

} // namespace detail

// A value, a missing row or a failure. Copies share the one value, which stays as it is whatever
// happens to its entry. Results must be destroyed before their cache is: a hit counts nothing that
// threads share, so the cache cannot know of them.
//
// A result that has a name gives references to its value. A temporary one gives a copy that owns
// its contents, such as a std::string in place of a std::string_view.
template <class Value, class Codec = void> class result : detail::decoded<Value, Codec>
{
    using format = detail::value_format<Value, Codec>;
    using decoded = detail::decoded<Value, Codec>;
    static constexpr bool has_codec = !std::is_void_v<Codec>;

public:
    // Value, or what the codec decodes it to.
    using value_type = typename format::type;

    // An empty result reads as a missing row, and so does one that has been moved from.
    result() noexcept : native_(detail::bare_result(ONEFLIGHT_NOT_FOUND))
    {
    }

    template <class Fill> result(detail::filled_by, Fill &&fill)
    {
        fill(&native_);
        if constexpr (has_codec) {
            if (native_.status == ONEFLIGHT_OK)
                this->failure_ = detail::thrown_by(
                    [this] { this->value_ = format::read(native_.data, native_.size); });
        } else if (native_.size != 0) { // bytes from the C API, which must not be taken for a Value
            oneflight_release(&native_);
            native_.status = ONEFLIGHT_EFORMAT;
        }
    }

    // Takes over a C result. With a share of its cache, it may outlive the C++ cache.
    result(const oneflight_result &native, detail::share cache)
        : result(detail::filled_by(), [&](oneflight_result *into) { *into = native; })
    {
        cache_ = std::move(cache);
    }

    result(const result &other) noexcept : decoded(other), cache_(other.cache_)
    {
        oneflight_result_clone(&other.native_, &native_);
    }

    result(result &&other) noexcept : result()
    {
        swap(*this, other);
    }

    result &operator=(result other) noexcept
    {
        swap(*this, other);
        return *this;
    }

    ~result()
    {
        if constexpr (has_codec)
            this->value_.reset(); // first, because it may point into the bytes
        oneflight_release(&native_);
    }

    friend void swap(result &a, result &b) noexcept
    {
        std::swap(static_cast<decoded &>(a), static_cast<decoded &>(b));
        std::swap(a.native_, b.native_);
        a.cache_.swap(b.cache_);
    }

    // Whether there is a value.
    explicit operator bool() const noexcept
    {
        return status() == ONEFLIGHT_OK;
    }

    // Without a value, value(), * and -> throw the failure, or for a missing row a
    // std::system_error with ONEFLIGHT_NOT_FOUND.
    const value_type &value() const &
    {
        if (!*this)
            throw_for_no_value();
        if constexpr (has_codec)
            return *this->value_;
        else
            return *static_cast<const Value *>(native_.data);
    }

    decltype(auto) value() const &&
    {
        return detail::copy_as(format::copy_type(), value());
    }

    const value_type &operator*() const &
    {
        return value();
    }

    decltype(auto) operator*() const &&
    {
        return std::move(*this).value();
    }

    const value_type *operator->() const &
    {
        return std::addressof(value());
    }

    // No copy can outlast the statement here, so one is made only where the members of a view would
    // be views themselves.
    auto operator->() const &&
    {
        if constexpr (has_codec &&
                      detail::view<value_type, !std::is_same_v<value_type, Value>>::holds())
            return detail::arrow<std::decay_t<decltype(*std::move(*this))>>{*std::move(*this)};
        else
            return std::addressof(value());
    }

    void throw_if_failed() const
    {
        if (status() < 0)
            std::rethrow_exception(exception());
    }

    // ELOAD if the loader threw, and EFORMAT if the codec did.
    oneflight_status status() const noexcept
    {
        if constexpr (has_codec)
            if (this->failure_)
                return ONEFLIGHT_EFORMAT;
        return native_.status;
    }

    // Empty for a value and for a missing row.
    std::error_code error() const noexcept
    {
        return status() < 0 ? make_error_code(status()) : std::error_code();
    }

    // What get would throw, or the failure that a stale value covers for, or null.
    std::exception_ptr exception() const
    {
        if constexpr (has_codec)
            if (this->failure_)
                return this->failure_;
        return detail::exception_of(native_);
    }

    oneflight_source source() const noexcept
    {
        return native_.source;
    }

    // For expires_at, error_code and error_message, and for the C API. Do not release it.
    const oneflight_result &native() const &noexcept
    {
        return native_;
    }

    detail::held_native<result> native() const &&noexcept
    {
        result holder = *this;
        return {holder.native_, std::move(holder)};
    }

private:
    [[noreturn]] void throw_for_no_value() const
    {
        throw_if_failed();
        throw std::system_error(ONEFLIGHT_NOT_FOUND);
    }

    oneflight_result native_;
    detail::share cache_;
};

} // namespace oneflight

#endif
