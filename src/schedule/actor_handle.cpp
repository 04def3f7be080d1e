#include "isopool/detail/schedule/actor_handle.hpp"

#include "isopool/detail/future/completions.hpp"
#include "schedule/lane.hpp"

namespace isopool::detail {

ActorHandle::ActorHandle(std::shared_ptr<Backend> pool, bool pool_is_static, bool pool_encodes)
    : backend(std::move(pool)),
      lane(std::make_shared<Lane>(Lane::Kind::dedicated)),
      is_static(pool_is_static),
      encodes(pool_encodes) {}

ActorHandle::~ActorHandle() { backend->close_lane(*lane, nullptr); }

void ActorHandle::watch(Future<void> construction) {
  ready = std::move(construction);
  FutureCore& core = FutureAccess::state(ready);
  // A callback, since naming the cause runs the user's what().
  auto check =
      make_callback([pool = backend, own = lane, source = CoreRef(&core)](CallbackQueue& /*to_run*/) {
        if (source->status() == Status::succeeded) return;
        pool->close_lane(*own, source->error() ? actor_lost("its constructor failed", source->error())
                                               : actor_lost("its construction was cancelled"));
      });
  CallbackQueue to_run;
  core.add_urgent_callback(std::move(check), /*keeps_order=*/false, to_run);
  to_run.run();
}

bool ActorHandle::is_alive() const noexcept { return lane->is_alive; }

void throw_invalid_actor() {
  throw InvalidStateError("this actor is not valid: it was default-constructed or moved from");
}

}  // namespace isopool::detail
