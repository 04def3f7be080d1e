// All that one side of a pool has to say to the other at one time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "heap/heap.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/future/job.hpp"

namespace isopool::detail::mpi {

using PoolId = std::uint64_t;

/// The start of an array or a large payload. It goes from heap to heap, and is never copied into the text.
struct Block {
  std::shared_ptr<Extent> extent;
  std::size_t size = 0;
};

/// The encoded results of consecutive items. If there is more than one, they have one size, lie end to end,
/// and hold no shared memory.
struct ResultRow {
  [[nodiscard]] static ResultRow copy_of(const ValueRow& row);
  [[nodiscard]] ValueRow view() const;

  Payload values;
  ItemIndex count = 1;
};

struct Message {
  enum class Purpose : std::uint8_t {
    first_commands,  // from a new pool
    commands,
    reports,
    last_command,  // from rank 0, once it has no pool left and will make none
  };

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void put(const T& value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }
  void put_bytes(Bytes bytes) { text.insert(text.end(), bytes.begin(), bytes.end()); }
  void put_string(std::string_view string);
  void put_offsets(std::span<const std::uint64_t> offsets);
  void put_array(std::shared_ptr<Extent> array);
  /// Its bytes, without its arrays: the first `head` of them, then the range from `begin` to `end`.
  void put_excerpt(const Payload& payload, std::size_t head, std::size_t begin, std::size_t end);
  /// Returns where that range will begin in the reader's copy.
  [[nodiscard]] static std::size_t start_in_excerpt(std::size_t head, std::size_t begin,
                                                    std::size_t end) noexcept {
    return head + (end - begin) > inline_limit ? begin : head;
  }
  /// Its name on rank 0.
  void put_function(std::shared_ptr<Extent> function);
  /// All its bytes, a copy of each of its arrays, and the name of each of its host functions.
  void put_payload(const Payload& payload);
  void put_row(const ResultRow& row);

  /// Completes the text. It may map memory, and so is not for under a pool's lock, unlike the rest.
  void fill_gaps();

  /// Room in the text for bytes that lie in an extent.
  struct Gap {
    std::shared_ptr<Extent> source;
    std::size_t from;
    std::size_t to;
    std::size_t size;
  };

  PoolId pool = 0;
  Purpose purpose{};
  std::vector<std::byte> text{};
  std::vector<Block> blocks{};
  std::vector<Gap> gaps{};
  std::vector<std::shared_ptr<Extent>> functions{};  // those that it names, for its writer only
};

/// Throws SerializationError if it names a descriptor or a writable array. The compiler refuses the arrays
/// that it can see, and this finds those behind a serialize() too.
void refuse_local_attachments(const Payload& payload);

/// Takes out of a message what was put in, in the same order.
class MessageReader {
 public:
  /// Returns this rank's extent for the host function that has that name on rank 0.
  using FindFunction = std::function<std::shared_ptr<Extent>(std::uint64_t name)>;

  MessageReader(const Message& message, FindFunction find_function) noexcept
      : text_(message.text), blocks_(message.blocks), find_function_(std::move(find_function)) {}

  [[nodiscard]] bool is_at_end() const noexcept { return text_.rest().empty(); }

  template <class T>
  [[nodiscard]] T get() {
    return text_.read<T>();
  }
  [[nodiscard]] std::string get_string();
  [[nodiscard]] std::vector<std::uint64_t> get_offsets();
  [[nodiscard]] std::shared_ptr<Extent> get_array() { return next_block().extent; }
  [[nodiscard]] Payload get_excerpt(std::vector<Attachment> arrays);
  [[nodiscard]] Payload get_payload();
  /// Throws SerializationError unless it is sound, and has results of that many items at most.
  [[nodiscard]] ResultRow get_row(ItemIndex most);

 private:
  const Block& next_block();

  Reader text_;
  std::span<const Block> blocks_;
  std::size_t blocks_read_ = 0;
  FindFunction find_function_;
};

}  // namespace isopool::detail::mpi
