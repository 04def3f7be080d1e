#include "future/input_links.hpp"

#include <utility>

namespace isopool::detail {

std::shared_ptr<InputLinks> InputLinks::create(FutureCore& output, std::span<FutureCore* const> inputs,
                                               Listener listener,
                                               const std::shared_ptr<void>& owner) ISOPOOL_LOCKS_UNCHECKED {
  auto links = std::make_shared<InputLinks>();
  links->listener_ = std::move(listener);
  links->links_.reserve(inputs.size());
  PromiseTracer tracer;
  for (FutureCore* const input : inputs) {
    static_cast<void>(input->done());  // throws for one that a fork left unfinished
    tracer.add(input->unset_promise());
    auto callback = make_callback([own = links.get(), owner, source = CoreRef(input),
                                   index = links->unheard_++](CallbackQueue& to_run) mutable {
      const Status ending = source->status();
      std::exception_ptr error = source->error();
      own->note_heard(index);
      source.reset();  // a value that only the listener can read is moved, and not copied
      own->listener_(ending, std::move(error), to_run);
    });
    callback->completes = &output;
    links->links_.push_back({input, callback.get()});
    links->unattached_.push(std::move(callback));
  }
  output.origin()->unset_promise = tracer.trace();
  return output.origin()->inputs = std::move(links);
}

void InputLinks::attach(bool keeps_order) noexcept {
  CallbackQueue to_run;
  {
    const os::LockGuard lock(mutex_);
    for (const Link& link : links_) link.input->add_urgent_callback(unattached_.pop(), keeps_order, to_run);
  }
  to_run.run();
}

void InputLinks::note_heard(std::size_t index) noexcept {
  const os::LockGuard lock(mutex_);
  if (links_.empty()) return;
  links_[index].input = nullptr;
  if (--unheard_ == 0) links_ = std::vector<Link>();
}

void InputLinks::cut() noexcept {
  CallbackQueue removed;  // destroyed after the lock, since that may destroy this object
  const os::LockGuard lock(mutex_);
  const std::vector<Link> links = std::exchange(links_, {});
  if (!unattached_.empty()) return removed.splice(unattached_);
  for (const auto [input, callback] : links) {
    if (auto unused = input != nullptr ? input->remove_callback(callback) : nullptr)
      removed.push(std::move(unused));
  }
}

std::vector<CoreRef> InputLinks::list() {
  std::vector<CoreRef> inputs;
  const os::LockGuard lock(mutex_);
  inputs.reserve(links_.size());
  for (const Link& link : links_) {
    if (link.input != nullptr) inputs.emplace_back(link.input);
  }
  return inputs;
}

}  // namespace isopool::detail
