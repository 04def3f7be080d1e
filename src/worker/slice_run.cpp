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
#include "worker/item_meter.hpp"
#include "worker/open_call.hpp"
#include "worker/output.hpp"
#include "worker/worker.hpp"

namespace isopool::detail {

class SliceRun final : ItemStream {
 public:
  static void run_taken_call(Worker& worker) {
    OpenCall open(worker.record_, *worker.heap_, worker.descriptors_);
    worker.was_stopped_ = open.call.flags.is_stopped;
    Reader arguments(open.items, open.arrays);
    SliceRun(worker, open, arguments).run();
  }

 private:
  SliceRun(Worker& worker, OpenCall& open, Reader& reader)
      : ItemStream(open.task, reader, worker.result_), worker_(worker), link_(worker.link_), open_(open) {
    cache = &worker.values_;
    if (open.call.flags.is_timed) clock_.emplace();
    link_.forget_parents_state();
    if (!open.call.flags.announces && worker.memory_limit_.allowance() == 0)
      straight_end_ = static_cast<ItemIndex>(std::min<std::size_t>(open.call.count, worker.tasks_left_) - 1);
  }

  void run() {
    if (is_worker_spoiled() && worker_.retire()) return give_back();
    if (open_.call.flags.captures_output) begin_capture();
    while (begin_item()) {
      try {
        if (capture_failure_) std::rethrow_exception(capture_failure_);
        if (open_.failure) std::rethrow_exception(open_.failure);
        entry_ = &worker_.tasks_.resolve(open_.call.entry);
        entry_->serve(*this);
        if (worker_.actor_factory) return run_actor();
      } catch (...) {
        if (!is_late_) save_failure();
      }
      if (is_late_) break;
      decide();
      if (!finish_item()) return;
    }
    give_back();
  }

  /// The constructor counts as part of the item that has just run. Returns once the object is destroyed.
  [[gnu::noinline, gnu::cold]] void run_actor() {
    worker_.run_as_actor([&]() noexcept {
      worker_.values_.keep_all();  // the object may refer to them
      decide();
      finish_item();
      open_.scratch.reset();
      worker_.take_calls();
    });
  }

  /// Most items of a map end here, with no call and no locked instruction. With no time limit nobody kills
  /// one item alone, so the run word stays as it is: the store that publishes this outcome also moves the
  /// blame for a death to the next item.
  [[gnu::flatten]] bool next() override {
    Writer& saved = result;
    if (saved.holds_shared_memory() || !try_go_straight_on(saved.bytes())) return go_on();
    saved.rewind();
    return true;
  }

  [[gnu::flatten]] bool next_after(Word word, std::size_t size) override {
    return try_go_straight_on(word, size) || save_and_go_on(word, size);
  }

  bool try_go_straight_on(auto... value) {
    // Read once: a load that follows a store may have to wait for that one's address.
    Worker& worker = worker_;
    ParentLink& link = link_;
    const bool is_usual = item_ < straight_end_ && os::process_epoch() == worker.epoch_ &&
                          link.mailbox.is_undisturbed(worker.ticket_) && !has_standard_output() &&
                          (link.is_parent_unchanged() || !note_overrun());
    if (!is_usual || !link.mailbox.ring().try_publish_unfenced(worker.ticket_, value...)) return false;
    ++item_;
    --worker.tasks_left_;
    step = Step::loading;
    if (!link.is_parent_unchanged()) link.note_unfenced_frame();
    return true;
  }

  [[gnu::noinline, gnu::cold]] bool note_overrun() { return is_last_ |= clock_ && clock_->has_overrun(); }

  [[gnu::noinline]] bool save_and_go_on(Word word, std::size_t size) {
    result.write(&word, size);
    return go_on();
  }

  /// The last item is left to `run()`: destroying the task object is still part of it.
  [[gnu::noinline]] bool go_on() {
    decide();
    if (is_last_) return false;
    finish_item();
    return begin_item();
  }

  /// Whether an earlier task has closed descriptors that this call needs. Where no other worker would do
  /// better, the first item fails instead.
  [[nodiscard]] bool is_worker_spoiled() const noexcept {
    return ((open_.call.flags.captures_output && !worker_.capture_.is_intact()) ||
            (open_.has_descriptors && !worker_.descriptors_.is_intact())) &&
           worker_.tasks_left_ != worker_.spec_.max_tasks;
  }

  void begin_capture() {
    try {
      worker_.capture_.begin();
      is_capturing_ = true;
    } catch (...) {
      capture_failure_ = std::current_exception();
    }
  }

  /// False if the deadline has passed.
  bool begin_item() {
    if (open_.call.flags.announces) return announce_item();
    enter_item();
    link_.wake_parent_unless_deferred();
    return true;
  }

  void enter_item() {
    step = Step::loading;
    has_failed_ = false;
    --worker_.tasks_left_;
    link_.enter(RunState(RunState::Phase::running, worker_.ticket_, item_));
  }

  [[gnu::noinline]] bool announce_item() {
    ItemMark mark{Clock::now()};
    is_late_ = mark.time >= open_.call.deadline;
    if (is_late_) return false;
    if (is_capturing_) {
      worker_.capture_.redirect();
      mark.output = worker_.capture_.written();
    }
    if (open_.call.flags.is_reported) meter_.start(mark);
    enter_item();
    link_.publish(FrameKind::started, worker_.ticket_, mark);
    link_.wake_parent_unless_deferred();
    return true;
  }

  /// Call while handling the exception.
  void save_failure() {
    worker_.exit_if_forked();
    close_emitter();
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
            MemoryLimitExceeded((entry_ != nullptr ? entry_->description() : "a task") +
                                " passed its memory_limit of " + std::to_string(allowance) + " bytes"));
      }
    } catch (const UnregisteredTask&) {
      if (entry_ == nullptr) return std::current_exception();
    } catch (...) {  // NOLINT(*-empty-catch): told apart below
    }
    if (step == Step::running || capture_failure_) return std::current_exception();
    return serialization_failure(step == Step::loading ? "load an argument" : "save the result");
  }

  void close_emitter() noexcept {
    if (worker_.emitter_) std::exchange(worker_.emitter_, nullptr)->close();
  }

  /// Settles whether the item that has just run is the last here.
  void decide() {
    worker_.exit_if_forked();
    close_emitter();
    if (link_.mailbox.is_to_retire() || (is_capturing_ && !worker_.capture_.is_intact()) ||
        (!worker_.is_actor_ && worker_.memory_limit_.is_eroded(worker_.values_.bytes()))) {
      worker_.retire();
    }
    if (item_ + 1 == open_.call.count || worker_.tasks_left_ == 0 ||
        link_.mailbox.stop_request_for(worker_.ticket_) != StopRequest::none ||
        (clock_ && clock_->has_overrun())) {
      is_last_ = true;
    }
  }

  /// Returns whether another item follows.
  bool finish_item() {
    if (has_failed_ || result.holds_shared_memory()) {
      // Holds its extents until after the frame is published; the parent reads that before any release.
      const Payload payload = result.finish();
      encode_payload(payload, worker_.outcome_record_);
      publish(has_failed_ ? FrameKind::error_record : FrameKind::value_record,
              std::as_bytes(std::span(worker_.outcome_record_)));
    } else {
      publish(FrameKind::value, result.bytes());
      result.clear();
    }
    if (is_last_ && item_ != open_.call.count) link_.publish({FrameKind::returned, worker_.ticket_});
    return !is_last_;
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
      flush_standard_streams();
    }
    if (open_.call.flags.is_reported) publish_end_mark();
    link_.enter(RunState(RunState::Phase::finished, worker_.ticket_, item_++));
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
    flush_all_streams();
    if (is_capturing_) worker_.capture_.end();
    open_.arrays.clear();
    worker_.heap_->hold_survivors();
  }

  void give_back() {
    end_slice();
    link_.publish({FrameKind::returned, worker_.ticket_});
  }

  Worker& worker_;
  ParentLink& link_;
  OpenCall& open_;
  const TaskEntry* entry_ = nullptr;
  std::optional<SliceClock> clock_;
  ItemMeter meter_;
  std::exception_ptr capture_failure_;
  ItemIndex item_ = 0;
  ItemIndex straight_end_ = 0;  // the items before it may end without `decide()`
  bool is_capturing_ = false;
  bool is_late_ = false;
  bool has_lifted_limit_ = false;
  bool has_failed_ = false;
  bool is_last_ = false;
};

void run_slice(Worker& worker) { SliceRun::run_taken_call(worker); }

}  // namespace isopool::detail
