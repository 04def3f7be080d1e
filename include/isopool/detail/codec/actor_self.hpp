#pragma once

#include <functional>
#include <memory>

namespace isopool::detail {

/// Holds the arguments of an actor's constructor.
class ActorFactory {
 public:
  virtual ~ActorFactory() = default;

  /// Constructs the object, passes it to `serve`, and destroys it. That is one expression, so the temporaries
  /// that the arguments were converted to last as long as the object.
  virtual void with_object(const std::function<void(void*)>& serve) = 0;
};

/// For the first task of an actor. Its worker uses the factory as the last step of that task.
void set_actor_factory(std::unique_ptr<ActorFactory> factory);
/// The object of the actor whose worker this thread is, or null.
[[nodiscard]] void* current_actor() noexcept;

/// The first argument and parameter of a call on an actor. In the worker it turns into the object.
template <class T>
struct ActorSelf {
  explicit ActorSelf() = default;
};

}  // namespace isopool::detail
