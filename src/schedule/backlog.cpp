#include "schedule/backlog.hpp"

#include <algorithm>
#include <cassert>
#include <new>

#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {
namespace {

Slice not_handed_out(Job& job) noexcept { return Slice{&job, 0, job.size}.after(job.scheduling.handed_out); }

}  // namespace

bool Backlog::insert(Job& job) noexcept {
  if (terms_of(job).priority == 0 &&
      (list_.empty() || list_.back().scheduling.order < job.scheduling.order)) {
    push(job);
    return true;
  }
  job.scheduling.handed_out = job.size;
  return give_back({&job, 0, job.size});
}

bool Backlog::give_back(const Slice& slice) noexcept {
  Job& job = *slice.job;
  try {
    // An urgent task has thousands come back like this, newest first.
    if (!is_batch(job) && terms_of(job).priority == 0 && !slice.has_begun && slice.refusals == 0 &&
        !list_.empty() && job.scheduling.order < list_.front().scheduling.order) {
      job.scheduling.handed_out = 0;
      list_.push_front(job);
    } else {
      tree_.try_emplace(StartOrder(slice), slice);
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  items_ += slice.count;
  return true;
}

bool Backlog::is_tree_next() const noexcept {
  return !tree_.empty() &&
         (list_.empty() || tree_.begin()->first < StartOrder(list_.front(), list_.front().size));
}

inline Slice Backlog::cut(Slice slice, int workers) const noexcept {
  if (slice.count > 1 && !is_group(*slice.job))
    slice.count = slice.job->extras->chunk_sizer->cut(slice.count, items_, workers);
  return slice;
}

Slice Backlog::peek(int workers) const noexcept {
  assert(items_ != 0);
  return cut(is_tree_next() ? tree_.begin()->second : not_handed_out(*list_.begin().unconst()), workers);
}

inline void Backlog::pop(const Slice& slice, Tree::iterator entry) noexcept {
  items_ -= slice.count;
  if (entry == tree_.end()) {
    slice.job->scheduling.handed_out = slice.end();
    if (slice.end() == slice.job->size) list_.erase(JobList::s_iterator_to(*slice.job));
  } else if (Slice& rest = entry->second; rest.count > slice.count) {
    rest = {rest.job, slice.end(), rest.count - slice.count, rest.attempt};
  } else {
    tree_.erase(entry);
  }
}

void Backlog::pop(const Slice& slice) noexcept { pop(slice, is_tree_next() ? tree_.begin() : tree_.end()); }

bool Backlog::has_some_of(const Job& job) const noexcept {
  const auto entry = tree_.lower_bound(StartOrder(job, 0));
  return job.scheduling.handed_out != job.size || (entry != tree_.end() && entry->second.job == &job);
}

Slice Backlog::pop_from(Job& job, int workers) noexcept {
  auto entry = tree_.lower_bound(StartOrder(job, 0));
  if (entry != tree_.end() && entry->second.job != &job) entry = tree_.end();
  const Slice slice = cut(entry != tree_.end() ? entry->second : not_handed_out(job), workers);
  pop(slice, entry);
  return slice;
}

const Slice* Backlog::find(const Job& job) const noexcept {
  const auto found = tree_.find(StartOrder(job, 1));
  return found != tree_.end() ? &found->second : nullptr;
}

std::optional<Slice> Backlog::remove_some_of(Job& job, bool begun_too) noexcept {
  for (auto entry = tree_.lower_bound(StartOrder(job, 0)); entry != tree_.end() && entry->second.job == &job;
       ++entry) {
    if (begun_too || !entry->second.has_begun) return remove(entry);
  }
  if (job.scheduling.handed_out == job.size) return std::nullopt;
  return remove_from_list(job);
}

std::optional<Slice> Backlog::remove_some(bool begun_too) noexcept {
  const auto entry =
      std::ranges::find_if(tree_, [&](const auto& one) { return begun_too || !one.second.has_begun; });
  if (entry != tree_.end()) return remove(entry);
  if (list_.empty()) return std::nullopt;
  return remove_from_list(list_.front());
}

Slice Backlog::remove(Tree::iterator entry) noexcept {
  const Slice removed = tree_.extract(entry).mapped();
  items_ -= removed.count;
  return removed;
}

Slice Backlog::remove_from_list(Job& job) noexcept {
  const Slice removed = not_handed_out(job);
  job.scheduling.handed_out = job.size;
  list_.erase(list_.iterator_to(job));
  items_ -= removed.count;
  return removed;
}

}  // namespace isopool::detail
