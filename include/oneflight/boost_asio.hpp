// oneflight::async_get and oneflight::async_try_get for Boost.Asio of Boost 1.74 or later. They are
// described at the end of <oneflight/cpp/asio_get.hpp>.
#ifndef ONEFLIGHT_BOOST_ASIO_HPP
#define ONEFLIGHT_BOOST_ASIO_HPP

#include <oneflight/oneflight.hpp>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/version.hpp>

#define ONEFLIGHT_ASIO_HAS_SLOTS (BOOST_ASIO_VERSION >= 101900)
#if ONEFLIGHT_ASIO_HAS_SLOTS
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

namespace oneflight
{
inline namespace for_boost_asio
{
namespace asio_detail
{
namespace net = ::boost::asio;
}
#include <oneflight/cpp/asio_get.hpp>
} // namespace for_boost_asio
} // namespace oneflight

#undef ONEFLIGHT_ASIO_HAS_SLOTS

#endif
