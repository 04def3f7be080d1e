#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "isopool/detail/schedule/wire_job.hpp"
#include "schedule/chunk_sizer.hpp"
#include "schedule/scheduler.hpp"
#include "support/checks.hpp"

namespace isopool::detail {

inline bool operator==(const Slice& left, const Slice& right) {
  return left.job == right.job && left.first == right.first && left.count == right.count;
}

/// A job whose items take no arguments and give an int. A negative one cannot be loaded.
struct FakeJob final : WireJob {
  explicit FakeJob(ItemIndex items = 1, ChunkSizer* sizer = nullptr) : values(items), endings(items, '.') {
    static constexpr TaskEntry entry{nullptr, "fake", nullptr};
    errors.resize(items);
    size = items;
    if (sizer != nullptr) extras_for(*this).chunk_sizer = sizer;
    task = &entry;
    has_plain_result = true;
  }

  void load(ItemIndex item, Reader& reader) override {
    values[item] = reader.read<int>();
    if (values[item] < 0) throw std::range_error("negative");
  }
  void publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
               CallbackQueue& /*to_run*/) noexcept override {
    ++publications;
    for (ItemIndex item = first; item != first + count; ++item) {
      endings[item] = ending == Status::succeeded ? 's' : ending == Status::failed ? 'f' : 'c';
      errors[item] = error;
    }
  }
  void release() noexcept override { ++releases; }
  bool try_release() noexcept override { return false; }

  std::vector<int> values;
  std::vector<std::exception_ptr> errors;
  std::string endings;  // a letter an item: succeeded, failed, cancelled, or a dot
  int publications = 0;
  int releases = 0;
};

/// A back end with no workers. Tests play them, by calling the scheduler.
struct FakePool : Runner {
  explicit FakePool(const PoolOptions& options = {}, int workers = 2) : scheduler(*this, workers, options) {}
  virtual ~FakePool() = default;

  void admit(Job& /*job*/) override {}
  void serve(Lane& lane) noexcept override { served.push_back(&lane); }
  void do_upkeep() noexcept override {}
  void withdraw(Job& job) noexcept override { withdrawn.push_back(&job); }
  void send_flow(Job& /*job*/) noexcept override {}
  void update_all() noexcept override {}
  bool has_started(const Job& /*job*/) noexcept override { return true; }
  std::size_t count_running(Lane& /*lane*/) noexcept override { return running; }
  Occupancy occupancy() noexcept override { return {}; }
  bool can_go_on_alone() noexcept override { return false; }
  void wake_for_request() noexcept override {}
  void join() override { ++joins; }

  void submit(Job& job) { scheduler.enqueue(job, 0, nullptr); }
  Slice take() {
    const Scheduler::Lock lock(scheduler);
    Backlog& backlog = scheduler.pool_lane().backlog;
    const Slice slice = backlog.peek(scheduler.max_workers());
    backlog.pop(slice);
    return slice;
  }
  void settle(const Slice& slice, Status ending) {
    const Scheduler::Lock lock(scheduler);
    scheduler.settle(slice, ending);
  }
  void give_back(const Slice& slice) {
    const Scheduler::Lock lock(scheduler);
    scheduler.give_back(slice);
  }

  Scheduler scheduler;
  std::vector<Job*> withdrawn;
  std::size_t running = 0;
  std::vector<Lane*> served;
  int joins = 0;
};

}  // namespace isopool::detail
