#pragma once

#include <utility>

#include "isopool/detail/future/asio_wait.hpp"
#include "isopool/errors.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// Waits for `future` as a Boost.Asio operation with the signature `void(Future<T>)`: the handler gets the
/// future back, done, and reads its value or error without blocking.
///
///     auto answer = (co_await isopool::async_wait(pool.submit(parse, text), asio::use_awaitable)).result();
///
/// No thread is blocked. The handler is posted to its own executor (a plain callback names one with
/// `bind_executor`), whose context keeps running meanwhile and must live until the wait ends.
///
/// From Boost 1.77 on, the wait can be cancelled. The handler then gets another future, which is cancelled.
/// The task goes on, unless the caller kills it.
template <class T, class CompletionToken>
auto async_wait(Future<T> future, CompletionToken&& token) {
  if (!future.valid())
    throw InvalidStateError("async_wait needs a valid future, not a default-constructed one");
  return boost::asio::async_initiate<CompletionToken, void(Future<T>)>(detail::StartAsioWait(), token,
                                                                       std::move(future));
}

}  // namespace isopool
