// All that a sandboxed worker can write to tell its parent of its calls: frames, claims and its run word.
#include "fuzz/scripted_pool.hpp"

namespace isopool::detail {
namespace {

/// Publishes a frame of any kind, whose content has the right size as a rule.
void publish_frame(ScriptedPool& scripted) {
  Script& script = scripted.script;
  LyingWorker& liar = *scripted.liar;
  const auto kind = static_cast<FrameKind>(script.below(static_cast<std::size_t>(FrameKind::exiting) + 2));
  const Ticket ticket = script.below(4) != 0 ? liar.ticket : script.next();
  const auto publish = [&](Bytes content) { liar.publish({kind, ticket, content}); };
  const auto publish_words = [&](const std::vector<Word>& words) {
    publish(std::as_bytes(std::span(words)));
  };
  if (script.below(8) == 0) return publish(script.take(script.next()));
  switch (kind) {
    case FrameKind::value_record:
    case FrameKind::error_record:
    case FrameKind::emitted_record:
      return publish_words(scripted.pick_record());
    case FrameKind::host_call: {
      const Word is_record = script.below(2);
      std::vector<Word> words = is_record != 0 ? scripted.pick_record() : std::vector<Word>();
      words.insert(words.end(), {scripted.pick_region().offset, script.below(4) | is_record << 32});
      return publish_words(words);
    }
    case FrameKind::started:
    case FrameKind::ended:
      return publish(script.take(sizeof(ItemMark)));
    case FrameKind::timing:
      return publish_words({script.below(4), script.next<Word>()});
    case FrameKind::full:
    case FrameKind::run_begins:
      return publish(script.take(2 * sizeof(Word)));
    case FrameKind::loading:
    case FrameKind::run_ends:
      return publish(script.take(sizeof(Word)));
    default:
      return publish(script.take(sizeof(int)));
  }
}

/// Writes raw words to the ring, under a head that vouches for them. It is the last that the worker says
/// there.
void publish_words(LyingWorker& liar, Bytes bytes) {
  ResultRingLayout& ring = liar.mailbox.worker_part().ring;
  const std::size_t begin = static_cast<std::uint32_t>(ring.head);
  const std::size_t end = begin + bytes.size() / sizeof(Word);
  if (end > ring.words.size() || begin == end) return;
  std::memcpy(&ring.words[begin], bytes.data(), (end - begin) * sizeof(Word));
  Checksum check;
  for (const Word word : std::span(ring.words).first(end)) check.add(word);
  ring.head = check.head_at(end);
}

void take_step(ScriptedPool& scripted) {
  Script& script = scripted.script;
  LyingWorker& liar = *scripted.liar;
  MailboxStatus& status = liar.mailbox.worker_part();
  switch (script.below(16)) {
    case 0:
    case 1:
      return static_cast<void>(liar.take());
    case 2:
      return liar.publish(FrameKind::value, 1);
    case 3: {
      const auto phase = static_cast<RunState::Phase>(script.below(8));
      return liar.say(
          RunState(phase, liar.ticket + script.below(2), static_cast<ItemIndex>(script.below(3))));
    }
    case 4: {
      // The first codes are those for cancelled, pending, worker 0 and worker 1.
      constexpr Word codes_per_ticket = 8192;
      const Ticket ticket = script.below(16);
      liar.queue.worker_part().claims[ticket] =
          scramble((ticket + script.below(8) / 7) * codes_per_ticket + script.below(5));
      return;
    }
    case 5:
      status.sleeping_on = scramble(liar.mailbox.parent_part().wakes + script.below(2));
      return;
    case 6:
      (script.below(2) == 0 ? status.ring.head : status.run) = script.next<Word>();
      return;
    case 7:
      return publish_words(liar, script.take(script.next()));
    case 8:
    case 9:
    case 10:
    case 11:
      return publish_frame(scripted);
    default:
      return scripted.act();
  }
}

}  // namespace
}  // namespace isopool::detail

std::vector<std::string> isopool::fuzz::seeds() { return detail::random_scripts(); }

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  isopool::detail::play_script(data, size, isopool::detail::take_step);
  return 0;
}
