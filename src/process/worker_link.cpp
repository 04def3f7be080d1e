#include "process/worker_link.hpp"

#include <algorithm>
#include <cerrno>

#include "codec/code_id.hpp"
#include "heap/host_extent.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {
namespace {

/// Null unless that is a live array or host function.
std::shared_ptr<Extent> find_attachment(Region region, Heap& heap) {
  return use_named_by(region) == Use::host_function ? HostExtent::find(region.offset)
                                                    : heap.find_array(region);
}

}  // namespace

[[gnu::noinline]] std::optional<CallEvent> WorkerLink::call_event(const Frame& frame,
                                                                  Heap& heap) const noexcept {
  switch (frame.kind) {
    case FrameKind::value_record:
    case FrameKind::error_record:
      try {
        return event::Outcome{frame.kind == FrameKind::error_record, unpack(frame.bytes, heap)};
      } catch (...) {
        return event::Outcome{.is_error = frame.kind == FrameKind::error_record,
                              .failure = serialization_failure("receive the result")};
      }
    case FrameKind::emitted:
    case FrameKind::emitted_record:
      try {
        return event::Emitted{frame.kind == FrameKind::emitted ? Payload(frame.bytes, {})
                                                               : unpack(frame.bytes, heap)};
      } catch (...) {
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

// A call that cannot be taken costs its worker, since a post has no other way to fail.
std::optional<CallEvent> WorkerLink::host_call_event(Bytes content, Heap& heap) const noexcept try {
  if (content.size() < sizeof(HostCallTrailer)) return std::nullopt;
  const auto trailer = Reader(content.last(sizeof(HostCallTrailer))).read<HostCallTrailer>();
  const Bytes arguments = content.first(content.size() - sizeof trailer);
  std::shared_ptr<HostTarget> function = HostTarget::find(trailer.function);
  if (!function || trailer.kind > static_cast<std::uint32_t>(HostCall::Kind::paced_post)) return std::nullopt;
  return event::CalledHost{std::move(function), static_cast<HostCall::Kind>(trailer.kind),
                           trailer.is_record != 0 ? unpack(arguments, heap) : Payload(arguments, {})};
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
          {reinterpret_cast<const char*>(frame.bytes.data()), frame.bytes.size()}};
    case FrameKind::exiting:
      return event::Exiting();
    default:
      return std::nullopt;
  }
}

Payload WorkerLink::unpack(Bytes encoded, Heap& heap) const {
  const PayloadRecord record = decode_payload(encoded);
  std::vector<Attachment> arrays;
  for (std::size_t i = 0; i != record.arrays.size(); ++i) {
    const ArrayName name = record.arrays[i];
    if (use_named_by(name.region()) == Use::descriptor) {
      const auto hold = holds_.find(name.region().offset);
      arrays.push_back({hold != holds_.end() ? hold->second : nullptr});
    } else {
      arrays.push_back({find_attachment(name.region(), heap), name.writable()});
    }
    if (!arrays.back().extent) throw SerializationError("one of its SharedArrays has been freed");
  }
  if (record.scratch.size == 0) return {record.bytes, std::move(arrays)};
  const auto hold = holds_.find(record.scratch.offset);
  if (hold == holds_.end() || record.size > hold->second->region.size) {
    throw SerializationError("it is in memory that the worker does not hold");
  }
  return {hold->second, record.size, std::move(arrays)};
}

std::optional<WorkerLink::Allocation> WorkerLink::serve_request(LinkContext& context) noexcept {
  const auto [kind, region] = take_request();
  Answer reply;
  try {
    switch (kind) {
      case Request::Kind::allocate_array:
        return Allocation{region.size, Use::array};
      case Request::Kind::allocate_scratch:
        return Allocation{region.size, Use::scratch};
      case Request::Kind::hold_array:
        grant(find_attachment(region, context.heap), ENOENT);
        return std::nullopt;
      case Request::Kind::release:
        if (auto hold = holds_.extract(region.offset))
          context.user_threads.free_later(std::move(hold.mapped()));
        break;
      case Request::Kind::identify_task: {
        Writer id;
        const TaskIdentity* const task = TaskIdentity::find(region.offset);
        if (task != nullptr) task->save(id);
        if (task == nullptr || !set_task_id(id.bytes())) reply.error = ENOENT;
        break;
      }
      case Request::Kind::watch_array:
        if (const std::shared_ptr<Extent> array = context.heap.find_array(region)) {
          array->tell_of_release(context.release_listener);
          watched_[region.offset] = array;
        } else {
          reply.error = ENOENT;
        }
        break;
      case Request::Kind::take_release:
        reply = take_release();
        break;
      case Request::Kind::read_ring:
        break;
    }
  } catch (const std::bad_alloc&) {
    reply.error = ENOMEM;
  }
  answer(reply);
  return std::nullopt;
}

void WorkerLink::grant(const std::shared_ptr<Extent>& extent, int error) noexcept {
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
    for (const Attachment& attached : payload.attachments()) hold(attached.extent);
    if (payload.extent() != nullptr) hold(payload.share_extent());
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
}

}  // namespace isopool::detail
