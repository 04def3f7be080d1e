#pragma once

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <span>

#include "os/descriptor.hpp"
#include "os/error.hpp"

namespace isopool::os {

/// Descriptors that are waited for as one. `poll` refuses more entries than the descriptor limit, which a
/// program may lower at any time.
class EventSet {
 public:
  /// Readable while any member is.
  [[nodiscard]] const Descriptor& descriptor() const noexcept { return epoll_; }

  /// Throws std::system_error.
  void add(int member) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = member}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, member, &event) != 0) throw system_error(watching);
  }
  /// Call this before it is closed, since a forked child may hold a copy.
  void remove(int member) noexcept { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, member, nullptr); }

  /// Calls `visit(member, has_data)` for some that can be read or have ended. Never waits.
  template <class Visit>
  void for_each_ready(Visit visit) {
    std::array<epoll_event, 16> events{};
    const int count = std::max(::epoll_wait(epoll_.get(), events.data(), events.size(), 0), 0);
    for (const epoll_event event : std::span(events.data(), static_cast<std::size_t>(count))) {
      visit(int{event.data.fd}, (event.events & EPOLLIN) != 0);
    }
  }

 private:
  static constexpr const char* watching = "watch its descriptors";

  Descriptor epoll_ = Descriptor::adopt(::epoll_create1(EPOLL_CLOEXEC), watching);
};

}  // namespace isopool::os
