#pragma once

#include <cstddef>
#include <exception>

#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/codec/task_ref.hpp"
#include "isopool/detail/future/job.hpp"

namespace isopool::detail {

/// A job that is encoded, to run in another process. Its payload is the function object, then the arguments
/// of each item.
class WireJob : public Job {
 public:
  /// Stores an item's value, or throws.
  virtual void load(ItemIndex item, Reader& reader) = 0;
  /// The same for some items from that one on. After a throw, each may be loaded again.
  virtual void load_row(ItemIndex first, const ValueRow& row);
  /// Rebuilds the exception that an item threw.
  [[nodiscard]] virtual std::exception_ptr load_error(Reader& reader);

  /// The part of the payload that some consecutive items need besides the task.
  struct Arguments {
    std::size_t begin;
    std::size_t end;
    ArgumentCounter counter{};  // if it is set, that part has the arguments of one item only
  };
  [[nodiscard]] virtual Arguments arguments_of(ItemIndex first, ItemIndex count) const noexcept;
  /// Counts the items in a row, from that one on, whose arguments have one size.
  [[nodiscard]] virtual ItemIndex count_alike(ItemIndex item) const noexcept;

  /// No mapping is too large for the field.
  void set_task_size(std::size_t bytes) noexcept { task_size = bytes & ((std::size_t{1} << 48) - 1); }

  const TaskEntry* task = nullptr;
  TaskRef task_ref;  // set by a process pool as it admits the job
  Payload payload;
  // These three leave the last byte of their word to a task's ExitDelay, which is a separate object. The size
  // of a job sets the speed of a burst.
  /// Bytes of the function object. The first item may begin later, in a job that is a part of another.
  std::size_t task_size : 48 = 0;
  /// Any thread may load or destroy a plain result: it runs no user code.
  bool has_plain_result : 1 = false;
  /// See PayloadReader.
  bool copies_result_at_once : 1 = false;

 protected:
  ~WireJob() = default;

  /// With a final class, the loop makes no call for an item.
  template <class Self>
  static void load_each(Self& job, ItemIndex first, ValueRow row) {
    for (ItemIndex i = 0; i != row.count; ++i) {
      Reader reader(row[i]);
      job.load(first + i, reader);
    }
  }
};

}  // namespace isopool::detail
