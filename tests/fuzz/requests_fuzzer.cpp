// All that a sandboxed worker can ask of its parent, and the results that then name what it was given.
#include "fuzz/scripted_pool.hpp"

namespace isopool::detail {
namespace {

void ask(ScriptedPool& scripted) {
  LyingWorker& liar = *scripted.liar;
  const auto kind =
      static_cast<Request::Kind>(scripted.script.below(static_cast<std::size_t>(Request::Kind::copy_in) + 2));
  const Region given = scripted.pool.answer_to(liar, {kind, scripted.pick_region()}).region;
  fuzz::require(given != scripted.secret_function->region && given != scripted.secret_descriptor->region,
                "no worker holds what is another's");
  fuzz::require(given.size == 0 || given.offset + given.size <= liar.window->capacity(),
                "memory is given only in the window");
  if (given.size != 0 && scripted.regions.size() < 64) scripted.regions.push_back(given);
}

void take_step(ScriptedPool& scripted) {
  Script& script = scripted.script;
  LyingWorker& liar = *scripted.liar;
  switch (script.below(12)) {
    case 0:
      static_cast<void>(liar.take());
      return liar.publish(FrameKind::value, 1);
    case 1: {
      static_cast<void>(liar.take());
      const std::vector<Word> record = scripted.pick_record();
      return liar.publish({FrameKind::value_record, liar.ticket, std::as_bytes(std::span(record))});
    }
    case 2:
      static_cast<void>(liar.take());
      return liar.publish(FrameKind::host_call, HostCallTrailer{scripted.function->name(), 0, 0});
    case 3: {
      const std::uint64_t name = scripted.pick_region().offset;
      const std::shared_ptr<Extent> fetched =
          scripted.pool.with_lock([&] { return liar.process->link.find_granted(name, Use::descriptor); });
      return fuzz::require(!fetched || fetched == scripted.descriptor,
                           "a worker fetches only its own descriptors");
    }
    case 4:
    case 5:
    case 6:
      return scripted.act();
    default:
      return ask(scripted);
  }
}

}  // namespace
}  // namespace isopool::detail

std::vector<std::string> isopool::fuzz::seeds() { return detail::random_scripts(); }

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  isopool::detail::play_script(data, size, isopool::detail::take_step);
  return 0;
}
