#include "schedule/lane.hpp"

#include <string>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

std::exception_ptr actor_lost(const char* what_happened, const std::exception_ptr& cause) noexcept {
  return make_error([&] {
    return ActorLost(std::string("the actor is lost: ") + what_happened +
                     (cause ? ": " + describe(cause) : ""));
  });
}

}  // namespace isopool::detail
