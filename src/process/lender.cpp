#include "process/lender.hpp"

#include <array>
#include <utility>

#include "isopool/detail/schedule/wire_job.hpp"
#include "process/call_table.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {

const LentList* Lender::loans_of_call() {
  const PostedCall* const call = calls_.first_open();
  if (call == nullptr) return nullptr;
  if (listed_call_ == call->ticket) return &call_;
  listed_call_.reset();
  call_ = {};
  const auto& job = static_cast<const WireJob&>(*call->slice.job);
  const WireJob::Arguments posted =
      job.arguments_of(call->slice.first - call->done, call->slice.count + call->done);
  call_.add(job.payload, {0, job.task_size}, {posted.begin, posted.end - posted.begin},
            is_batch(job) ? chunk_sizer_of(job)->serial() : 0);
  listed_call_ = call->ticket;
  return &call_;
}

const LentExtent* Lender::find(std::uint64_t offset) {
  for (const LentList* const list : std::array<const LentList*, 3>{&reply_, loans_of_call(), initializer_}) {
    if (list == nullptr) continue;
    if (const auto found = list->loans.find(offset); found != list->loans.end()) return &found->second;
  }
  return nullptr;
}

bool Lender::lends_task(std::uint64_t serial) noexcept {
  const TaskRef task = TaskRef::by_serial(serial);
  const PostedCall* const call = calls_.first_open();
  return (call != nullptr && static_cast<const WireJob&>(*call->slice.job).task_ref == task) ||
         (initializer_ != nullptr && initializer_->task == task);
}

void Lender::lend_reply(const Payload& reply) {
  drop_reply();
  reply_.add(reply, {0, reply.size()});
  std::erase_if(reply_.loans,
                [](const auto& entry) { return entry.second.parts[0].size == 0; });  // those are held
  for (const auto& [offset, loan] : reply_.loans) kept_for_reply_.emplace(offset, loan.extent.lock());
}

void Lender::drop_reply() noexcept {
  reply_ = {};
  if (!kept_for_reply_.empty()) user_threads_.free_later(std::exchange(kept_for_reply_, {}));
}

std::shared_ptr<Extent> Lender::earlier_copy(const LentExtent& loan) noexcept {
  if (loan.map == 0) return nullptr;
  // The program may have changed the array between two maps.
  if (std::exchange(copied_map_, loan.map) != loan.map) drop_copies();
  const std::shared_ptr<Extent> original = loan.extent.lock();
  const auto found = copies_.find(original->region.offset);
  return found != copies_.end() && found->second.original.lock() == original ? found->second.extent : nullptr;
}

bool Lender::note_copy(const Allocation& request, const std::shared_ptr<Extent>& copy) {
  constexpr std::uint64_t smallest_kept = std::uint64_t{64} << 10;
  const std::uint64_t offset = request.original->region.offset;
  reply_.loans.erase(offset);
  kept_for_reply_.erase(offset);  // the request still holds it
  if (request.loan.map == 0 || request.loan.map != copied_map_ || request.size < smallest_kept) return false;
  return copies_.try_emplace(offset, Copy{request.original, copy}).second;
}

void Lender::drop_copy(std::uint64_t offset) noexcept {
  if (auto copy = copies_.extract(offset)) user_threads_.free_later(std::move(copy.mapped().extent));
}

void Lender::drop_copies() noexcept {
  if (!copies_.empty()) user_threads_.free_later(std::exchange(copies_, {}));
}

}  // namespace isopool::detail
