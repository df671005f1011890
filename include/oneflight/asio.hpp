// oneflight::async_get and oneflight::async_try_get for standalone Asio 1.18 or later. They are
// described at the end of <oneflight/cpp/asio_get.hpp>.
#ifndef ONEFLIGHT_ASIO_HPP
#define ONEFLIGHT_ASIO_HPP

#include <oneflight/oneflight.hpp>

#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/system_executor.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/version.hpp>

#define ONEFLIGHT_ASIO_HAS_SLOTS (ASIO_VERSION >= 101900)
#if ONEFLIGHT_ASIO_HAS_SLOTS
#include <asio/associated_cancellation_slot.hpp>
#endif

namespace oneflight
{
inline namespace for_asio
{
namespace asio_detail
{
namespace net = ::asio;
}
#include <oneflight/cpp/asio_get.hpp>
} // namespace for_asio
} // namespace oneflight

#undef ONEFLIGHT_ASIO_HAS_SLOTS

#endif
