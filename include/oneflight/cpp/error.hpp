// Part of <oneflight/oneflight.hpp>: statuses as error codes, and exceptions as failures of loads.
#ifndef ONEFLIGHT_CPP_ERROR_HPP
#define ONEFLIGHT_CPP_ERROR_HPP

#include <oneflight/oneflight.h>

#include <exception>
#include <new>
#include <string>
#include <system_error>
#include <utility>

namespace oneflight
{

// The category of statuses. It is exported so that a program and its shared objects have one.
ONEFLIGHT_API inline const std::error_category &category() noexcept
{
    struct statuses final : std::error_category {
        const char *name() const noexcept override
        {
            return "oneflight";
        }

        std::string message(int status) const override
        {
            return oneflight_strerror(static_cast<oneflight_status>(status));
        }

        std::error_condition default_error_condition(int status) const noexcept override
        {
            switch (status) {
            case ONEFLIGHT_ETIMEDOUT:
            case ONEFLIGHT_ELOADTIMEOUT:
                return std::errc::timed_out;
            case ONEFLIGHT_ECANCELED:
                return std::errc::operation_canceled;
            case ONEFLIGHT_EDEADLK:
                return std::errc::resource_deadlock_would_occur;
            case ONEFLIGHT_EBUSY:
                return std::errc::device_or_resource_busy;
            case ONEFLIGHT_EINVAL:
                return std::errc::invalid_argument;
            case ONEFLIGHT_ENOMEM:
                return std::errc::not_enough_memory;
            default:
                return {status, *this};
            }
        }
    };
    // It is never destroyed, for loads may still be failing while the program exits.
    alignas(statuses) static char storage[sizeof(statuses)];
    static const statuses *const instance = new (storage) statuses;
    return *instance;
}

} // namespace oneflight

// An error code compares with a status (ONEFLIGHT_ETIMEDOUT) as well as with a std::errc.
template <> struct std::is_error_code_enum<oneflight_status> : std::true_type {
};

inline std::error_code make_error_code(oneflight_status status) noexcept
{
    return {status, oneflight::category()};
}

namespace oneflight::detail
{

// Throws for a negative status other than `refusal`, and returns whether the status is OK.
inline bool check(oneflight_status status, oneflight_status refusal = ONEFLIGHT_OK)
{
    if (status < 0 && status != refusal)
        throw std::system_error(status);
    return status == ONEFLIGHT_OK;
}

// Calls `function`, and returns what it threw, or null.
template <class Function> std::exception_ptr thrown_by(Function &&function)
{
    try {
        function();
        return nullptr;
    } catch (...) {
        if (auto exception = std::current_exception())
            return exception;
        throw; // pthread_exit and cancellation unwind with a foreign exception, which has to go on
    }
}

template <class Object> void destroy(void *object) noexcept
{
    delete static_cast<Object *>(object);
}

// Records an exception as the load's failure, which owns it for as long as a caller holds that
// failure or the cache remembers it. C callers and other processes get only its text and code.
// `thrown` is emptied, because ThreadSanitizer would report a race if the loader's thread dropped
// a reference after the load had finished.
inline oneflight_status fail(oneflight_load *load, std::exception_ptr &&thrown) noexcept
{
    const std::exception_ptr exception = std::exchange(thrown, nullptr);
    auto record = [&](int code, const char *message) {
        auto *owned = new (std::nothrow) std::exception_ptr(exception);
        if (!owned)
            return ONEFLIGHT_ENOMEM;
        return oneflight_load_fail_object(load, code, message, owned, destroy<std::exception_ptr>);
    };
    if (!exception)
        return oneflight_load_fail(load, 0, "the loader failed without an exception");
    try {
        std::rethrow_exception(exception);
    } catch (const std::system_error &error) {
        return record(error.code().value(), error.what());
    } catch (const std::exception &error) {
        return record(0, error.what());
    } catch (...) {
        return record(0, "the loader threw an exception");
    }
}

// Returns the loader's exception if there is one, a std::system_error for any other failure, and
// otherwise null.
inline std::exception_ptr exception_of(const oneflight_result &result)
{
    if (const void *thrown = oneflight_result_error_object(&result))
        return *static_cast<const std::exception_ptr *>(thrown);
    bool covered = result.status == ONEFLIGHT_OK && (result.error_code || *result.error_message);
    if (result.status == ONEFLIGHT_ELOAD || covered)
        return std::make_exception_ptr(std::system_error(ONEFLIGHT_ELOAD, result.error_message));
    return result.status < 0 ? std::make_exception_ptr(std::system_error(result.status)) : nullptr;
}

} // namespace oneflight::detail

#endif
