#include "worker/host_link.hpp"

#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "codec/flow_bytes.hpp"
#include "isopool/detail/schedule/host_handle.hpp"
#include "schedule/host_call.hpp"
#include "schedule/task_context.hpp"

namespace isopool::detail {

HostLink::HostLink(ParentLink& link, RemoteHeap& heap, DescriptorLink& descriptors) noexcept
    : link_(link), heap_(heap), descriptors_(descriptors) {
  of_this_worker = this;
}

[[gnu::noinline]] void HostLink::open(Ticket ticket) {
  const std::lock_guard lock(link_.task_mutex);
  ticket_ = ticket;
}

[[gnu::noinline]] void HostLink::close_after_calls() noexcept {
  const std::lock_guard lock(link_.task_mutex);
  ticket_.reset();
  pacer_.end_item();
}

HostLink::Outcome HostLink::send(std::uint64_t function, Writer& arguments, bool is_post) {
  using Kind = HostCall::Kind;
  const bool is_record =
      arguments.holds_shared_memory() || arguments.size() + sizeof(HostCallTrailer) > inline_limit;
  heap_.detach_arrays(arguments.attachments());
  // Holds its extents until after the frame is published; the parent reads that before any release.
  const Payload payload = is_record ? arguments.finish() : Payload();

  const std::lock_guard lock(link_.task_mutex);
  if (!ticket_) throw_host_call_outside_task();
  const Kind kind = !is_post ? Kind::call
                    : pacer_.must_wait(function, is_record ? flow_bytes(payload) : arguments.size())
                        ? Kind::paced_post
                        : Kind::post;
  const HostCallTrailer trailer{function, static_cast<std::uint32_t>(kind), is_record ? 1U : 0U};
  if (is_record) {
    std::vector<Word> record;
    encode_payload(payload, record);
    for (const Word word : std::bit_cast<std::array<Word, words_for(sizeof trailer)>>(trailer))
      record.push_back(word);
    link_.publish({FrameKind::host_call, *ticket_, std::as_bytes(std::span(record))});
  } else {
    arguments.write(trailer);
    link_.publish({FrameKind::host_call, *ticket_, arguments.bytes()});
  }
  if (kind != Kind::post)
    return unpack(link_.mailbox.await_reply([this] { link_.wake_parent_for_results(); }));
  link_.wake_parent_for_results();
  return {};
}

HostLink::Outcome HostLink::unpack(const HostReply& reply) {
  if (reply.kind == HostReply::Kind::out_of_memory) throw std::bad_alloc();
  if (reply.kind == HostReply::Kind::value) return {false, Payload(reply.bytes, {})};
  const PayloadRecord record = decode_payload(reply.bytes);
  std::vector<Attachment> arrays;
  for (std::size_t i = 0; i != record.arrays.size(); ++i) {
    const Region region = record.arrays[i].region();
    const Use use = use_named_by(region);
    arrays.push_back(
        {use == Use::descriptor ? descriptors_.take_hold(region.offset) : heap_.take_hold(region, use),
         record.arrays[i].writable()});
  }
  const bool is_error = reply.kind == HostReply::Kind::error_record;
  if (record.scratch.size == 0) return {is_error, {record.bytes, std::move(arrays)}};
  return {is_error, {heap_.take_hold(record.scratch, Use::scratch), record.size, std::move(arrays)}};
}

// Saving and loading run the user's code, and so stay outside the link's lock.
void HostHandle::call_parent(const std::function<void(Writer&)>& save_arguments,
                             const std::function<void(Reader&)>& load_result) const {
  HostLink& link = *HostLink::of_this_worker;
  const auto serializing = [](const char* doing, const auto& step) {
    try {
      step();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      std::rethrow_exception(serialization_failure(doing));
    }
  };
  Writer arguments;
  arguments.descriptor_sender = &link.descriptors_;
  serializing("serialize an argument of a host function", [&] { save_arguments(arguments); });
  const HostLink::Outcome outcome = link.send(function_->region.offset, arguments, /*is_post=*/!load_result);
  if (!load_result) return;
  Reader reader(outcome.payload.bytes(), outcome.payload.attachments());
  if (outcome.is_error) std::rethrow_exception(load_exception(reader));
  serializing("deserialize the result of a host function", [&] { load_result(reader); });
}

}  // namespace isopool::detail
