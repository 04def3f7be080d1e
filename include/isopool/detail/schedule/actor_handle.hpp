#pragma once

#include <memory>

#include "isopool/detail/future/backend.hpp"
#include "isopool/future.hpp"

namespace isopool::detail {

/// What the copies of an Actor share. An actor is a dedicated lane of its pool, whose first job constructs
/// the object. Destroying this lets the actor end.
struct ActorHandle {
  ActorHandle(std::shared_ptr<Backend> pool, bool pool_is_static, bool pool_encodes);
  ActorHandle(const ActorHandle&) = delete;
  ActorHandle& operator=(const ActorHandle&) = delete;
  ~ActorHandle();

  /// Takes the future of the construction, whose failure then loses the actor.
  void watch(Future<void> construction);
  [[nodiscard]] bool is_alive() const noexcept;

  const std::shared_ptr<Backend> backend;
  const std::shared_ptr<Lane> lane;
  const bool is_static;
  const bool encodes;
  Future<void> ready;
};

[[noreturn]] void throw_invalid_actor();

}  // namespace isopool::detail
