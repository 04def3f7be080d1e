#include "mpi/command_writer.hpp"

#include <algorithm>
#include <vector>

#include "codec/code_id.hpp"
#include "isopool/detail/schedule/wire_job.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {
namespace {

/// Returns where the task and those arguments name an attachment, as offsets in their excerpt.
std::vector<std::uint64_t> mentions_in_excerpt(const Attachment& attached, std::size_t task_size,
                                               std::size_t begin, std::size_t end) {
  const auto from = [&](std::size_t offset) { return std::ranges::lower_bound(attached.mentions, offset); };
  const std::size_t shift = begin - Message::start_in_excerpt(task_size, begin, end);
  std::vector<std::uint64_t> mentions(attached.mentions.begin(), from(task_size));
  for (const std::uint64_t offset : std::span(from(begin), from(end))) mentions.push_back(offset - shift);
  return mentions;
}

}  // namespace

void CommandWriter::add_open(command::Open open, const TaskEntry* initializer, const Payload& payload,
                             const Payload& settings) {
  if (initializer != nullptr) open.initializer = define(initializer);
  add(open);
  message_.put_payload(payload);
  message_.put_payload(settings);
}

void CommandWriter::add_run(SliceId id, const Slice& slice, Interruption interruption,
                            const ClockOffset& clock, const std::optional<StreamFlow>& flow) {
  const auto& job = static_cast<const WireJob&>(*slice.job);
  const std::span<const Attachment> arrays = job.payload.attachments();
  for (const Attachment& array : arrays) define(array.extent);
  TaskTerms terms = terms_of(job);
  if (terms.deadline != never) terms.deadline = clock.to_remote(terms.deadline);
  terms.retries -= slice.attempt;
  const auto [begin, end, counter] = job.arguments_of(slice.first, slice.count);
  const TaskEntry* const named = job.extras ? job.extras->named_task : nullptr;
  add(command::Run{.slice = id,
                   .task = define(job.task),
                   .named_task = named != nullptr ? define(named) : 0,
                   .first_index = is_batch(job) ? job.extras->first_index + slice.first : 0,
                   .terms = terms,
                   .has_begun = slice.has_begun,
                   .interruption = slice.has_begun ? interruption : Interruption::none,
                   .task_size = job.task_size,
                   .items = slice.count,
                   .arrays = static_cast<std::uint32_t>(arrays.size()),
                   .chunk_size = chunk_sizer_of(job) != nullptr ? chunk_sizer_of(job)->size() : 0,
                   .map = chunk_sizer_of(job) != nullptr ? chunk_sizer_of(job)->serial() : 0,
                   .adapts = adapts(job),
                   .lane = job.extras && job.extras->lane ? job.extras->lane->serial : 0,
                   .sets_up_lane = job.extras && job.extras->sets_up_lane,
                   .counter = counter,
                   .stream = flow});
  for (const Attachment& array : arrays) {
    array.extent->use == Use::host_function ? message_.put_function(array.extent)
                                            : message_.put(arrays_.find(array.extent)->second);
    if (is_sandboxed_) message_.put_offsets(mentions_in_excerpt(array, job.task_size, begin, end));
  }

  message_.put_excerpt(job.payload, job.task_size, begin, end);
  const std::size_t new_begin = Message::start_in_excerpt(job.task_size, begin, end);
  for (ItemIndex item = slice.first; item != slice.end();) {
    const WireJob::Arguments own = job.arguments_of(item, 1);
    const ItemIndex alike = std::min(job.count_alike(item), slice.end() - item);
    message_.put(command::AlikeItems{own.begin - begin + new_begin, own.end - own.begin, alike});
    item += alike;
  }
}

void CommandWriter::add_reply(HostCallId id, const EncodedHostCall& call) {
  add(command::Reply{id, call.outcome});
  message_.put_payload(call.reply);
}

Message CommandWriter::take() {
  for (const std::shared_ptr<Extent>& function : std::exchange(message_.functions, {}))
    ++lent_.try_emplace(function->region.offset, LentFunction{function}).first->second.mentions;
  return std::exchange(message_, {message_.pool, Message::Purpose::commands});
}

std::shared_ptr<Extent> CommandWriter::note(const report::Released& released) {
  const auto lent = lent_.find(released.function);
  if (lent == lent_.end() || released.mentions > lent->second.mentions)
    throw BadReport("the release of a host function that it was not sent");
  lent->second.mentions -= released.mentions;
  if (lent->second.mentions != 0) return nullptr;
  return std::move(lent_.extract(lent).mapped().function);
}

void CommandWriter::free_unused_arrays() {
  std::erase_if(arrays_, [&](const auto& known) {
    const bool is_gone = known.first.expired();
    if (is_gone) add(command::FreeArray{known.second});
    return is_gone;
  });
}

std::size_t CommandWriter::bytes_to_send(const Slice& slice) const {
  const auto& job = static_cast<const WireJob&>(*slice.job);
  const WireJob::Arguments arguments = job.arguments_of(slice.first, slice.count);
  std::size_t bytes = job.task_size + arguments.end - arguments.begin;
  for (const Attachment& array : job.payload.attachments()) {
    if (arrays_.find(array.extent) == arrays_.end()) bytes += array.extent->region.size;
  }
  return bytes;
}

TaskId CommandWriter::define(const TaskEntry* task) {
  const TaskIdentity& identity = TaskIdentity::of(*task);
  if (!tasks_.insert(identity.serial).second) return identity.serial;
  add(command::DefineTask{identity.serial});
  message_.put_string(task->name());
  Writer code;
  identity.code.save(code);
  message_.put_payload(code.finish());
  return identity.serial;
}

void CommandWriter::define(const std::shared_ptr<Extent>& array) {
  if (array->use == Use::host_function || !arrays_.try_emplace(array, next_array_).second) return;
  add(command::StoreArray{next_array_++});
  message_.put_array(array);
}

}  // namespace isopool::detail::mpi
