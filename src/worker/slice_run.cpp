#include "worker/slice_run.hpp"

#include <algorithm>
#include <new>
#include <optional>
#include <string>

#include "codec/exception_codec.hpp"
#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"
#include "schedule/chunk_sizer.hpp"
#include "worker/fortran_units.hpp"
#include "worker/item_meter.hpp"
#include "worker/open_call.hpp"
#include "worker/output.hpp"
#include "worker/worker.hpp"

namespace isopool::detail {

class SliceRun final : ItemStream {
 public:
  static void run_taken_call(Worker& worker) {
    OpenCall open(worker.record_, *worker.heap_, worker.descriptors_);
    worker.was_stopped_ = open.call.header.has(CallHeader::is_stopped);
    Reader arguments(open.items, open.arrays);
    SliceRun(worker, open, arguments).run_call();
  }

 private:
  SliceRun(Worker& worker, OpenCall& open, Reader& reader)
      : ItemStream(open.task, reader, worker.result_, worker.link_.mailbox.runs().run()),
        worker_(worker),
        link_(worker.link_),
        open_(open) {
    cache = &worker.values_;
    if (open.call.counter && !open.failure) {
      // NOLINTNEXTLINE(*-const-cast): a counted call lies in the worker's own copy of the record
      counted = {const_cast<std::byte*>(open.items.data()), open.call.counter};
    }
    if (open.call.header.has(CallHeader::reports_cost)) clock_.emplace();
  }

  [[nodiscard]] bool announces() const noexcept { return open_.call.header.has(CallHeader::announces); }
  [[nodiscard]] bool has_timeout() const noexcept { return !open_.call.terms.timeout.is_never(); }

  [[nodiscard]] bool is_group() const noexcept { return open_.call.terms.is_group; }

  void run_call() {
    if (is_worker_spoiled() && worker_.retire()) return give_back();
    if (open_.call.terms.captures_output) begin_capture();
    while (begin_item()) {
      try {
        if (capture_failure_) std::rethrow_exception(capture_failure_);
        if (open_.failure) std::rethrow_exception(open_.failure);
        named_task = &worker_.tasks_.resolve(open_.call.entry);
        named_task->serve(*this);
        if (worker_.actor_factory) return run_actor();
      } catch (...) {
        if (!is_late_) save_failure();
      }
      if (is_late_) break;
      check_if_last();
      if (!finish_item()) return;
    }
    give_back();
  }

  /// The constructor counts as part of the item that has just run. Returns once the object is destroyed.
  [[gnu::noinline, gnu::cold]] void run_actor() {
    worker_.run_as_actor([&]() noexcept {
      worker_.values_.keep_all();  // the object may refer to them
      check_if_last();
      finish_item();
      open_.scratch.reset();
      worker_.take_calls();
    });
  }

  /// The last item is left to `run_call()`: destroying the task object is still part of it.
  bool next() override { return open_.call.header.count != 1 && next_in_chunk(); }

  [[gnu::noinline]] bool next_in_chunk() {
    if (is_in_run_) {
      if (try_add_to_run()) return true;
      end_run();
    }
    // A change from here on ends the next run, and an earlier one is seen by `check_if_last()`.
    if (item_ + 2 < open_.call.header.count) watch();
    check_if_last();
    if (is_last_) return false;
    finish_item();
    if (!begin_item()) return false;
    begin_run();
    return true;
  }

  bool has_run_all() const noexcept override { return !is_late_ && item_ + 1 == open_.call.header.count; }
  void wake_parent() noexcept override { link_.wake_parent(); }

  void watch() noexcept {
    worker_.exit_if_forked();
    flush_c_and_cpp_streams();
    run.attention.watch(
        {&link_.parents_state(), {&link_.mailbox.requests(), os::process_epoch_address()}, watch_output()});
  }

  /// Items that need nothing but their result published go into a run. It leaves out the call's last item.
  void begin_run() {
    std::size_t items = open_.call.header.count - item_ - 1;
    if (!is_group()) items = std::min(items, worker_.tasks_left_);
    // A call to a host function must follow the frames of all earlier items.
    if (items == 0 || announces() || worker_.memory_limit_.allowance() != 0 || worker_.host_.is_open())
      return;
    flushes_each_item_ = has_unwatched_buffers();
    const std::uint32_t size =
        flushes_each_item_ ? RunStart::any_size : fixed_result_size.value_or(RunStart::any_size);
    link_.begin_run(worker_.ticket_, size, has_timeout(), items);
    is_in_run_ = true;
  }

  /// Adds a result that the task's own loop cannot.
  bool try_add_to_run() {
    RunWriter& runs = link_.mailbox.runs();
    const Attention::Look look = run.attention.look();
    if (result.holds_shared_memory() || !runs.has_room_for(result.bytes()) || run.attention.is_wanted(look))
      return false;
    if (flushes_each_item_) flush_c_and_cpp_streams();
    Word next_start = 0;
    if (has_timeout()) {
      // A kill for this item's timeout must not hit the next.
      next_start = static_cast<Word>(Clock::now().time_since_epoch().count());
      link_.enter(RunState(RunState::Phase::running, worker_.ticket_, item_ + runs.added() + 1));
    }
    runs.add(result.bytes(), next_start);
    result.rewind();
    if (look.has_first_changed()) wake_parent();
    return true;
  }

  void end_run() {
    worker_.exit_if_forked();
    is_in_run_ = false;
    const ItemIndex items = link_.end_run(worker_.ticket_);
    item_ += items;
    if (!is_group()) worker_.tasks_left_ -= items;
  }

  /// Whether an earlier task has closed descriptors that this call needs. Where no other worker would do
  /// better, the first item fails instead.
  [[nodiscard]] bool is_worker_spoiled() const noexcept {
    return ((open_.call.terms.captures_output && !worker_.capture_.is_intact()) ||
            (open_.has_descriptors && !worker_.descriptors_.is_intact())) &&
           worker_.tasks_left_ != worker_.spec_.max_tasks;
  }

  [[gnu::noinline]] void begin_capture() {
    try {
      worker_.capture_.begin();
      is_capturing_ = true;
    } catch (...) {
      capture_failure_ = std::current_exception();
    }
  }

  /// False if the deadline has passed.
  bool begin_item() {
    if (!announces() && !has_timeout()) {
      enter_item();
    } else if (!announce_item()) {
      return false;
    }
    link_.wake_parent_unless_deferred();
    if (worker_.heap_->has_host_functions()) [[unlikely]]
      worker_.host_.open(worker_.ticket_);
    return true;
  }

  void enter_item() {
    step = Step::loading;
    has_failed_ = false;
    if (item_ == 0 || !is_group()) --worker_.tasks_left_;  // a group is one task to `max_tasks_per_worker`
    link_.enter(RunState(RunState::Phase::running, worker_.ticket_, item_));
  }

  [[gnu::noinline]] bool announce_item() {
    ItemMark mark{Clock::now()};
    is_late_ = mark.time >= open_.call.terms.deadline;
    if (is_late_) return false;
    if (is_capturing_) {
      worker_.capture_.redirect();
      mark.output = worker_.capture_.written();
    }
    if (open_.call.terms.is_reported) meter_.start(mark);
    enter_item();
    if (has_timeout()) link_.timed_call = worker_.ticket_;
    link_.publish(FrameKind::started, worker_.ticket_, mark);
    return true;
  }

  /// Call while handling the exception.
  [[gnu::noinline, gnu::cold]] void save_failure() {
    worker_.exit_if_forked();
    if (is_in_run_) end_run();
    note_fortran_may_be_locked();
    take_ring_back();
    result.clear();
    save_exception(result, failure());
    if (std::exchange(has_lifted_limit_, false) && !worker_.retire()) worker_.memory_limit_.restore();
    if (step == Step::saving && !worker_.descriptors_.is_intact()) worker_.retire();
    has_failed_ = true;
    is_last_ |= step == Step::loading;  // nobody knows where the next item's arguments begin
  }

  std::exception_ptr failure() {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      if (const std::size_t allowance = worker_.memory_limit_.allowance(); allowance != 0) {
        worker_.memory_limit_.lift();
        has_lifted_limit_ = true;
        return std::make_exception_ptr(
            MemoryLimitExceeded((named_task != nullptr ? named_task->description() : "a task") +
                                " passed its memory_limit of " + std::to_string(allowance) + " bytes"));
      }
    } catch (const UnregisteredTask&) {
      if (named_task == nullptr || step == Step::loading) return std::current_exception();
    } catch (...) {  // NOLINT(*-empty-catch): told apart below
    }
    if (step == Step::running || capture_failure_) return std::current_exception();
    return serialization_failure(step == Step::loading ? "deserialize an argument" : "serialize the result");
  }

  /// After this, none of the task's other threads can publish.
  void take_ring_back() noexcept {
    if (worker_.emitter_) std::exchange(worker_.emitter_, nullptr)->close();
    worker_.host_.close();
  }

  /// Decides whether the item that has just run is the last here.
  void check_if_last() {
    link_.calls.prefetch_next();
    worker_.exit_if_forked();
    take_ring_back();
    if (link_.mailbox.is_to_retire() || (is_capturing_ && !worker_.capture_.is_intact()) ||
        (!worker_.is_actor_ && worker_.memory_limit_.is_eroded(worker_.values_.bytes()))) {
      worker_.retire();
    }
    if (item_ + 1 == open_.call.header.count || is_cut_short()) is_last_ = true;
  }

  [[nodiscard]] bool is_cut_short() noexcept {
    const StopRequest request = link_.mailbox.stop_request_for(worker_.ticket_);
    if (is_group()) return has_failed_ || worker_.was_stopped_ || request == StopRequest::stop;
    return worker_.tasks_left_ == 0 || request != StopRequest::none || (clock_ && clock_->has_overrun());
  }

  /// Returns whether another item follows.
  bool finish_item() {
    if (has_failed_ || result.holds_shared_memory()) {
      publish_record();
    } else {
      publish(FrameKind::value, result.bytes());
      result.clear();
    }
    if (!is_last_) return true;
    if (item_ != open_.call.header.count && !(has_failed_ && is_group()))
      link_.publish({FrameKind::returned, worker_.ticket_});
    return false;
  }

  [[gnu::noinline]] void publish_record() {
    try {
      worker_.heap_->detach_arrays(result.attachments());
    } catch (...) {
      step = Step::saving;
      save_failure();
      check_if_last();
    }
    // Holds its extents until after the frame is published; the parent reads that before any release.
    const Payload payload = result.finish();
    encode_payload(payload, worker_.outcome_record_);
    publish(has_failed_ ? FrameKind::error_record : FrameKind::value_record,
            std::as_bytes(std::span(worker_.outcome_record_)));
  }

  void publish(FrameKind kind, Bytes outcome) {
    // What may block comes first, while a timeout can still end it.
    if (is_last_) {
      end_slice();
      if (clock_)
        link_.publish(FrameKind::timing, worker_.ticket_, SliceCost{item_ + 1, clock_->elapsed().count()});
    } else if (is_capturing_) {
      flush_all_streams();  // into this item's report
    } else {
      flush_c_and_cpp_streams();
    }
    if (open_.call.terms.is_reported) publish_end_mark();
    const ItemIndex item = item_++;
    link_.enter(item_ == open_.call.header.count
                    ? RunState(RunState::Phase::completed, worker_.ticket_)
                    : RunState(RunState::Phase::finished, worker_.ticket_, item));
    link_.publish({kind, worker_.ticket_, outcome});
  }

  [[gnu::noinline]] void publish_end_mark() {
    ItemMark mark{Clock::now()};
    meter_.end(mark);
    if (is_capturing_) mark.output = worker_.capture_.written();
    link_.publish(FrameKind::ended, worker_.ticket_, mark);
  }

  /// Comes before the slice's last frame, after which the parent may free its arrays.
  void end_slice() {
    link_.timed_call.reset();
    flush_all_streams();
    if (is_capturing_) worker_.capture_.end();
    open_.arrays.clear();
    worker_.heap_->hold_survivors();
  }

  [[gnu::noinline]] void give_back() {
    end_slice();
    link_.publish({FrameKind::returned, worker_.ticket_});
  }

  Worker& worker_;
  ParentLink& link_;
  OpenCall& open_;
  std::optional<SliceClock> clock_;
  ItemMeter meter_;
  std::exception_ptr capture_failure_;
  ItemIndex item_ = 0;  // in a run, that of its first item
  bool is_in_run_ = false;
  bool flushes_each_item_ = false;
  bool is_capturing_ = false;
  bool is_late_ = false;
  bool has_lifted_limit_ = false;
  bool has_failed_ = false;
  bool is_last_ = false;
};

[[gnu::flatten]] void run_slice(Worker& worker) { SliceRun::run_taken_call(worker); }

}  // namespace isopool::detail
