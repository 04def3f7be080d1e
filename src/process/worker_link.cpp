#include "process/worker_link.hpp"

#include <algorithm>
#include <cerrno>

#include "codec/code_id.hpp"
#include "heap/host_extent.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

namespace {

/// Other parts take it that a larger payload has an extent.
Payload inline_payload(Bytes bytes, std::vector<Attachment> arrays = {}) {
  if (bytes.size() > inline_limit) throw SerializationError("it is too large for the way that it was sent");
  return {bytes, std::move(arrays)};
}

}  // namespace

[[gnu::noinline]] std::optional<CallEvent> WorkerLink::call_event(const Frame& frame, Heap& heap) noexcept {
  switch (frame.kind) {
    case FrameKind::value_record:
    case FrameKind::error_record:
      try {
        return event::Outcome{frame.kind == FrameKind::error_record, unpack(frame.bytes, heap)};
      } catch (...) {
        if (is_malformed()) return std::nullopt;
        return event::Outcome{.is_error = frame.kind == FrameKind::error_record,
                              .failure = serialization_failure("receive the result")};
      }
    case FrameKind::emitted:
    case FrameKind::emitted_record:
      try {
        return event::Emitted{frame.kind == FrameKind::emitted ? inline_payload(frame.bytes)
                                                               : unpack(frame.bytes, heap)};
      } catch (...) {
        if (is_malformed()) return std::nullopt;
        return event::Emitted{.failure = serialization_failure("receive an emitted value")};
      }
    case FrameKind::cut_short:
      return event::Emitted{.failure = stream_cut_short()};
    case FrameKind::host_call:
      return host_call_event(frame.bytes, heap);
    case FrameKind::started:
    case FrameKind::ended: {
      const std::optional mark = content_of<ItemMark>(frame);
      if (!mark || mark->time < at_once) return std::nullopt;
      if (frame.kind == FrameKind::started) return event::Started{*mark};
      return event::Ended{*mark};
    }
    case FrameKind::timing:
      return content_of<SliceCost>(frame);
    case FrameKind::full:
      return content_of<EmittedSoFar>(frame);
    case FrameKind::loading: {
      constexpr std::chrono::nanoseconds longest = std::chrono::days(365);
      const std::optional time = content_of<LoadTime>(frame);
      if (!time || time->nanoseconds < LoadTime::unfinished || time->nanoseconds > longest.count())
        return std::nullopt;
      return *time;
    }
    case FrameKind::returned:
      return event::Returned();
    default:
      return std::nullopt;
  }
}

bool WorkerLink::is_malformed() const noexcept try { throw; } catch (const std::bad_alloc&) {
  return false;
} catch (...) {
  return sandboxed_ != nullptr;
}

// A call that cannot be taken costs its worker, since a post has no other way to fail.
std::optional<CallEvent> WorkerLink::host_call_event(Bytes content, Heap& heap) noexcept try {
  if (content.size() < sizeof(HostCallTrailer)) return std::nullopt;
  const auto trailer = Reader(content.last(sizeof(HostCallTrailer))).read<HostCallTrailer>();
  const Bytes arguments = content.first(content.size() - sizeof trailer);
  std::shared_ptr<HostTarget> function =
      sandboxed_ ? std::static_pointer_cast<HostTarget>(find_granted(trailer.function, Use::host_function))
                 : HostTarget::find(trailer.function);
  if (!function || trailer.kind > static_cast<std::uint32_t>(HostCall::Kind::paced_post)) return std::nullopt;
  return event::CalledHost{std::move(function), static_cast<HostCall::Kind>(trailer.kind),
                           trailer.is_record != 0 ? unpack(arguments, heap) : inline_payload(arguments)};
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<WorkerEvent> WorkerLink::worker_event(const Frame& frame) noexcept {
  switch (frame.kind) {
    case FrameKind::damaged_claim:
      return event::DamagedClaim();
    case FrameKind::ready:
      if (const std::optional pid = content_of<pid_t>(frame)) return event::Ready{*pid};
      return std::nullopt;
    case FrameKind::initializer_failed:
      return event::InitializerFailed{
          {reinterpret_cast<const char*>(frame.bytes.data()), std::min(frame.bytes.size(), inline_limit)}};
    case FrameKind::retiring:
      return event::Retiring();
    case FrameKind::exiting:
      return event::Exiting();
    default:
      return std::nullopt;
  }
}

std::shared_ptr<Extent> WorkerLink::find_attachment(Region region, Heap& heap) const {
  const Use use = use_named_by(region);
  if (sandboxed_) {
    std::shared_ptr<Extent> held = holds_.find(region.offset);
    return held && held->use == Use::array && held->region == region ? held : nullptr;
  }
  if (use == Use::descriptor) return holds_.find(region.offset);
  return use == Use::host_function ? HostExtent::find(region.offset) : heap.find_array(region);
}

std::shared_ptr<Extent> WorkerLink::find_granted(std::uint64_t name, Use use) {
  std::shared_ptr<Extent> extent = holds_.find(name);
  if (const LentExtent* const loan = extent ? nullptr : sandboxed_->lender.find(name))
    extent = loan->extent.lock();
  return extent && extent->use == use ? extent : nullptr;
}

Payload WorkerLink::unpack(Bytes encoded, Heap& heap) const {
  const PayloadRecord record = decode_payload(encoded);
  if (record.arrays.size() > attachment_limit) throw SerializationError("it has too many SharedArrays");
  std::vector<Attachment> arrays;
  for (std::size_t i = 0; i != record.arrays.size(); ++i) {
    const ArrayName name = record.arrays[i];
    arrays.push_back({find_attachment(name.region(), heap), name.writable()});
    if (!arrays.back().extent) throw SerializationError("one of its SharedArrays has been freed");
  }
  if (record.scratch.size == 0) return inline_payload(record.bytes, std::move(arrays));
  std::shared_ptr<Extent> scratch = holds_.find(record.scratch.offset);
  if (!scratch || scratch->use != Use::scratch || record.size > scratch->region.size)
    throw SerializationError("it is in memory that the worker does not hold");
  // Limits count a value's size, so a small one must not keep much more alive. A Writer never leaves that
  // much unused.
  if (sandboxed_ && scratch->region.size > 8 * record.size + (std::uint64_t{1} << 20))
    throw SerializationError("it is in far more memory than it needs");
  return {std::move(scratch), record.size, std::move(arrays)};
}

std::optional<Allocation> WorkerLink::serve_request(LinkContext& context) noexcept {
  const auto [kind, region] = take_request();
  Answer reply{.error = EINVAL};
  // While the loader is busy, a worker that takes and releases without end must not fill its queue.
  constexpr long most_unfreed = 65536;
  const bool takes = kind == Request::Kind::allocate_array || kind == Request::Kind::allocate_scratch ||
                     kind == Request::Kind::copy_in || kind == Request::Kind::hold_array;
  if (takes && sandboxed_ && sandboxed_->unfreed.use_count() > most_unfreed) {
    answer({.error = EAGAIN});
    return std::nullopt;
  }
  try {
    switch (kind) {
      case Request::Kind::allocate_array:
      case Request::Kind::allocate_scratch:
        return Allocation{region.size, kind == Request::Kind::allocate_array ? Use::array : Use::scratch,
                          sandboxed_ ? sandboxed_->window : nullptr};
      case Request::Kind::copy_in:
        return copy_in(region);
      case Request::Kind::hold_array:
        answer_with(sandboxed_ ? find_granted(region.offset, Use::host_function)
                               : find_attachment(region, context.heap),
                    ENOENT);
        return std::nullopt;
      case Request::Kind::release:
        if (std::shared_ptr<Extent> held = holds_.remove(region.offset))
          context.user_threads.free_later(
              std::pair(std::move(held), sandboxed_ ? sandboxed_->unfreed : nullptr));
        reply = {};
        break;
      case Request::Kind::identify_task:
        reply = identify_task(region.offset);
        break;
      case Request::Kind::watch_array:
        reply = watch_array(region, context);
        break;
      case Request::Kind::take_release:
        reply = take_release();
        break;
      case Request::Kind::read_ring:
        reply = {};
        break;
    }
  } catch (const std::bad_alloc&) {
    reply.error = ENOMEM;
  }
  answer(reply);
  return std::nullopt;
}

std::optional<Allocation> WorkerLink::copy_in(Region region) {
  const LentExtent* const loan = sandboxed_ ? sandboxed_->lender.find(region.offset) : nullptr;
  std::shared_ptr<Extent> original = loan != nullptr ? loan->extent.lock() : nullptr;
  if (!original || original->region.size == 0) {
    answer({.error = ENOENT});
  } else if (const std::shared_ptr<Extent> copy = sandboxed_->lender.earlier_copy(*loan)) {
    answer_with(copy, 0);
  } else {
    const Use use = original->use;
    return Allocation{loan->parts[0].size + loan->parts[1].size, use, sandboxed_->window, std::move(original),
                      *loan};
  }
  return std::nullopt;
}

Answer WorkerLink::identify_task(std::uint64_t serial) {
  const TaskIdentity* const task =
      !sandboxed_ || sandboxed_->lender.lends_task(serial) ? TaskIdentity::find(serial) : nullptr;
  if (task == nullptr) return {.error = ENOENT};
  Writer id;
  task->save(id);
  return {.error = set_task_id(id.bytes()) ? 0 : ENOENT};
}

Answer WorkerLink::watch_array(Region region, LinkContext& context) {
  const bool may_name = !sandboxed_ || sandboxed_->lender.find(region.offset) != nullptr;
  const std::shared_ptr<Extent> array = may_name ? context.heap.find_array(region) : nullptr;
  if (!array) return {.error = ENOENT};
  array->tell_of_release(context.release_listener);
  watched_[region.offset] = array;
  return {};
}

void WorkerLink::grant(const Allocation& request, const std::shared_ptr<Extent>& extent, int error,
                       LinkContext& context) noexcept {
  try {
    if (extent && request.original && sandboxed_->lender.note_copy(request, extent))
      request.original->tell_of_release(context.release_listener);
  } catch (const std::bad_alloc&) {
    sandboxed_->lender.drop_copies();
  }
  if (sandboxed_ && error == ENOMEM) {
    // What else fills the window is the parent's, and is about to be freed.
    const std::uint64_t capacity = sandboxed_->window->capacity();
    if (request.size != 0 && request.size <= capacity - std::min(capacity, holds_.bytes())) error = EAGAIN;
    sandboxed_->lender.drop_copies();
  }
  answer_with(extent, error);
}

void WorkerLink::answer_with(const std::shared_ptr<Extent>& extent, int error) noexcept {
  try {
    if (extent) hold(extent);
    answer(extent ? Answer{extent->region} : Answer{.error = error});
  } catch (const std::bad_alloc&) {
    answer({.error = ENOMEM});
  }
}

void WorkerLink::reply(const EncodedHostCall& call) noexcept {
  using Outcome = EncodedHostCall::Outcome;
  const Payload& payload = call.reply;
  if (call.outcome == Outcome::value && !payload.holds_shared_memory())
    return ParentMailbox::reply({HostReply::Kind::value, payload.bytes()});
  try {
    if (call.outcome == Outcome::out_of_memory) throw std::bad_alloc();
    std::vector<Word> record;
    encode_payload(payload, record);
    if (sandboxed_) sandboxed_->lender.lend_reply(payload);
    for (const Attachment& attached : payload.attachments()) {
      if (!sandboxed_ || attached.extent->use != Use::array) hold(attached.extent);
    }
    if (!sandboxed_ && payload.extent() != nullptr) hold(payload.share_extent());
    ParentMailbox::reply(
        {call.outcome == Outcome::error ? HostReply::Kind::error_record : HostReply::Kind::value_record,
         std::as_bytes(std::span(record))});
  } catch (const std::bad_alloc&) {
    ParentMailbox::reply({HostReply::Kind::out_of_memory});
  }
}

/// A later array may have taken the same offset.
bool WorkerLink::is_released(std::uint64_t offset) const noexcept {
  const auto watched = watched_.find(offset);
  return watched != watched_.end() && watched->second.expired();
}

bool WorkerLink::announce_release(std::uint64_t offset) {
  if (sandboxed_) sandboxed_->lender.drop_copy(offset);
  if (!is_released(offset)) return false;
  released_.push_back(offset);
  set_has_releases(true);
  return true;
}

Answer WorkerLink::take_release() noexcept {
  Answer reply{.error = ENOENT};
  for (; !released_.empty() && reply.error != 0; released_.pop_back()) {
    if (!is_released(released_.back())) continue;
    watched_.erase(released_.back());
    reply = {.region = {.offset = released_.back()}};
  }
  set_has_releases(!released_.empty());
  return reply;
}

void WorkerLink::free_holds(LinkContext& context) noexcept {
  if (!holds_.empty()) context.user_threads.free_later(std::move(holds_));
  if (!sandboxed_) return;
  sandboxed_->lender.drop_copies();
  sandboxed_->lender.drop_reply();
  // A result that waits to be loaded keeps the window, but not all that the worker has written there.
  static_cast<void>(context.user_threads.try_post([window = std::move(sandboxed_->window)] {
    if (window.use_count() != 1) window->free_gaps();
  }));
}

}  // namespace isopool::detail
