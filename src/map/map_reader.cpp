#include "isopool/detail/map/map_reader.hpp"

#include <limits>
#include <utility>

#include "isopool/errors.hpp"
#include "map/map_driver.hpp"

namespace isopool::detail {

MapReader::MapReader(std::shared_ptr<Backend> backend, const MapOptions& options,
                     std::unique_ptr<MapInput> input)
    : driver_(std::make_unique<MapDriver>(std::move(backend), options, std::move(input))),
      control_(driver_->control()) {}

// NOLINTBEGIN(*-move-constructor-init): both keep the control
MapReader::MapReader(MapReader&& other) noexcept
    : driver_(std::move(other.driver_)), control_(other.control_), run_(std::exchange(other.run_, {})) {}
// NOLINTEND(*-move-constructor-init)

MapReader& MapReader::operator=(MapReader&& other) noexcept {
  driver_ = std::move(other.driver_);
  control_ = other.control_;
  run_ = std::exchange(other.run_, {});
  return *this;
}

MapReader::~MapReader() = default;

MapDriver& MapReader::driver() {
  if (!driver_) throw InvalidStateError("these map results were moved from, or handed over to outcomes()");
  return *driver_;
}

bool MapReader::is_next_run_ready() { return driver().is_ready(); }

std::optional<std::size_t> MapReader::length() {
  const std::optional<std::size_t> unfetched = driver().count_unfetched();
  return unfetched ? std::optional(*unfetched + (run_.end - run_.next)) : std::nullopt;
}

bool MapReader::has_more() { return driver().has_more(); }

void MapReader::fetch() {
  run_ = driver().fetch();
  run_.slots = run_.batch->slots();
  if (!run_.batch->needs_discarding() && !run_.batch->has_errors()) run_.plain_end = run_.end;
}

void MapReader::require_success() {
  const ItemRun& run = current();
  if (run.batch->status(run.next) != Status::succeeded) std::rethrow_exception(run.batch->error(run.next));
}

void MapReader::discard_and_advance() {
  if (run_.next == run_.end) {
    if (driver().has_ended()) return;
    fetch();
  }
  if (run_.batch->needs_discarding()) run_.batch->discard(run_.next);
  ++run_.next;
}

std::size_t MapReader::unread_count() { return driver().unread_count(); }

void MapReader::interrupt(Interruption how) const { control_->interrupt(how); }

void MapReader::check_input_was_read() {
  if (driver().left_input_unread()) throw CancelledError("the map was stopped before the end of its input");
}

void MapReader::wait() {
  std::exception_ptr first_error;
  std::size_t first_index = std::numeric_limits<std::size_t>::max();
  try {
    for (; !at_end(); advance()) {
      const ItemRun& run = current();
      const std::size_t index = run.batch->first_index() + run.next;
      if (index < first_index && run.batch->status(run.next) != Status::succeeded) {
        first_error = run.batch->error(run.next);
        first_index = index;
      }
    }
  } catch (...) {
    if (!first_error) throw;
  }
  if (first_error) std::rethrow_exception(first_error);
  check_input_was_read();
}

}  // namespace isopool::detail
