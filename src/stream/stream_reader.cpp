#include "isopool/detail/stream/stream_reader.hpp"

#include <stdexcept>

#include "isopool/errors.hpp"
#include "isopool/options.hpp"
#include "stream/stream_buffer.hpp"

namespace isopool::detail {

StreamReader::StreamReader(const StreamOptions& options, const StreamType& type) {
  if (options.buffer_size == 0U)
    throw std::invalid_argument("isopool: buffer_size must be at least 1, or else left unset");
  buffer_ = std::make_shared<StreamBuffer>(type, options.buffer_size);
}

StreamReader::StreamReader(StreamReader&&) noexcept = default;

StreamReader& StreamReader::operator=(StreamReader other) noexcept {
  buffer_.swap(other.buffer_);
  task_.swap(other.task_);
  return *this;
}

StreamReader::~StreamReader() {
  if (task_ && !task_->is_inherited()) buffer_->close();
}

std::shared_ptr<EmitTarget> StreamReader::target() const noexcept { return buffer_; }

StreamBuffer& StreamReader::open_buffer() const {
  if (!task_) throw InvalidStateError("this stream was moved from");
  static_cast<void>(task_->done());  // throws for one that a fork left unfinished
  return *buffer_;
}

StreamReader::Read StreamReader::read(void* slot) { return open_buffer().read(slot); }

void StreamReader::read_later(FutureCore& future, void* slot) { open_buffer().read_later(future, slot); }

}  // namespace isopool::detail
