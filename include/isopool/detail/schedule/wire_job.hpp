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
  virtual void load_row(ItemIndex first, const ValueRow& row) { load_each(*this, first, row); }
  /// Rebuilds the exception that an item threw.
  [[nodiscard]] virtual std::exception_ptr load_error(Reader& reader) { return load_exception(reader); }
  /// Where an item's arguments begin in the payload. That of `size` is the payload's end.
  [[nodiscard]] virtual std::size_t offset_of(ItemIndex item) const noexcept = 0;

  /// The part of the payload that some consecutive items need besides the task.
  struct Arguments {
    std::size_t begin;
    std::size_t end;
    ArgumentCounter counter;
  };
  [[nodiscard]] Arguments arguments_of(ItemIndex first, ItemIndex count) const noexcept {
    if (counter) return {offset_of(0), payload.size(), counter.from(first)};
    return {offset_of(first), offset_of(first + count), {}};
  }

  /// Any thread may load or destroy a plain result: it runs no user code.
  bool has_plain_result = false;
  /// It still has arguments that are not encoded, whose destructors are user code.
  bool holds_arguments = false;
  const TaskEntry* task = nullptr;
  TaskRef task_ref;  // set by a process pool as it admits the job
  ArgumentCounter counter;
  Payload payload;
  /// Bytes of the function object. The first item may begin later, in a job that is a part of another.
  std::size_t task_size = 0;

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
