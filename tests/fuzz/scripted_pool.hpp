// A sandboxed pool of two workers, one of which does whatever a fuzzer's input says. The other never says
// anything, and holds a call with a secret.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <string_view>

#include "fuzz/fuzzer.hpp"
#include "heap/descriptor_extent.hpp"
#include "parts/sandboxed_pool.hpp"

namespace isopool::detail {

/// Reads a fuzzer's input, and zeros after its end.
class Script {
 public:
  Script(const std::uint8_t* data, std::size_t size) noexcept : rest_(std::as_bytes(std::span(data, size))) {}

  [[nodiscard]] bool has_more() const noexcept { return !rest_.empty(); }
  [[nodiscard]] Bytes take(std::size_t size) noexcept {
    size = std::min(size, rest_.size());
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }
  template <class T = std::uint8_t>
  [[nodiscard]] T next() noexcept {
    std::array<std::byte, sizeof(T)> bytes{};
    std::ranges::copy(take(sizeof(T)), bytes.begin());
    return std::bit_cast<T>(bytes);
  }
  [[nodiscard]] std::size_t below(std::size_t end) noexcept { return next() % end; }

 private:
  Bytes rest_;
};

/// Any bytes are a script. These are the same in every run.
inline std::vector<std::string> random_scripts() {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  std::vector<std::string> scripts(200, std::string(400, 0));
  for (std::string& script : scripts)
    std::ranges::generate(script, [&] { return static_cast<char>(random()); });
  return scripts;
}

class ScriptedPool {
 public:
  explicit ScriptedPool(Script& own_script)
      : script(own_script), pool(2, script.below(4) == 0 ? 3 : SIZE_MAX) {
    submit(0);
    bystander_.payload = arguments_with(secret, {secret_array, secret_function, secret_descriptor});
    pool.submit(bystander_);
    pool.workers.back().take();  // or it could go to the other worker
  }
  ScriptedPool(const ScriptedPool&) = delete;
  ScriptedPool& operator=(const ScriptedPool&) = delete;

  /// Checks all that must hold whatever the worker has done.
  ~ScriptedPool() {
    using fuzz::require;
    pool.collect();
    require(bystander_.endings == ".", "no worker answers the call of another");
    require(secret_function->calls.empty(), "no worker calls the host function of another");
    for (const LyingWorker& worker : pool.workers)
      require(&worker == &silent_ || !worker.can_see(secret), "no worker sees the call of another");
    require(sink_->values <= stream_room * streams_ * most_attempts, "a stream keeps within its room");

    // Kills must now settle everything, though no worker helps.
    for (FakeJob& job : jobs_) pool.scheduler.interrupt(job, Interruption::kill);
    pool.scheduler.interrupt(bystander_, Interruption::kill);
    pool.look_at(Clock::now() + std::chrono::minutes(1));
    if (liar->process->kill_reason != KillReason::none) pool.end(*liar);
    for (const FakeJob& job : jobs_)
      require(job.endings.find('.') == std::string::npos && job.releases == 1, "every job ends once");
  }

  /// Does one of the things that the program or the manager does.
  void act() {
    FakeJob& job = jobs_[script.below(jobs_.size())];
    switch (script.below(8)) {
      case 0:
      case 1:
        return submit(script.next());
      case 2:
        return static_cast<void>(
            pool.scheduler.interrupt(job, static_cast<Interruption>(1 + script.below(3))));
      case 3:
        return pool.look_at(Clock::now() + std::chrono::hours(script.below(3)));
      case 4:
        return answer_host_calls();
      case 5:
        return replace_liar();
      default:
        return pool.collect();
    }
  }

  /// Returns a region that has a meaning for the parent as a rule.
  [[nodiscard]] Region pick_region() {
    const std::size_t index = script.below(regions.size() + 2);
    if (index < regions.size()) return regions[index];
    return index == regions.size() ? Region{0, script.next<std::uint16_t>() * std::uint64_t{8}}
                                   : script.next<Region>();
  }
  /// Returns a PayloadRecord that names such regions.
  [[nodiscard]] std::vector<Word> pick_record() {
    const Region scratch = script.below(2) == 0 ? Region() : pick_region();
    const std::size_t arrays = script.below(4);
    std::vector<Word> record{scratch.offset, scratch.size,
                             script.below(2) == 0 ? sizeof(int) : script.next<std::uint32_t>(), arrays};
    for (std::size_t i = 0; i != arrays; ++i) {
      const Region named = pick_region();
      record.insert(record.end(), {named.offset, named.size | script.below(2)});
    }
    record.push_back(script.next());
    return record;
  }

  static constexpr std::string_view secret = "\x01 the secret of another call \x02";

  Script& script;
  const std::shared_ptr<Extent> array = array_with("lent", std::size_t{64} << 10);
  const std::shared_ptr<Extent> secret_array = array_with(secret);
  const std::shared_ptr<Extent> descriptor = DescriptorExtent::adopt(ParentMailbox::create_file());
  const std::shared_ptr<Extent> secret_descriptor = DescriptorExtent::adopt(ParentMailbox::create_file());
  const std::shared_ptr<FakeHostFunction> function = FakeHostFunction::create();
  const std::shared_ptr<FakeHostFunction> secret_function = FakeHostFunction::create();
  std::vector<Region> regions{array->region,      secret_array->region,
                              descriptor->region, secret_descriptor->region,
                              function->region,   secret_function->region};

 private:
  static constexpr std::size_t most_jobs = 32;
  static constexpr std::size_t most_workers = 10;
  static constexpr std::uint64_t stream_room = 3;
  static constexpr std::size_t most_attempts = 7;  // one more than the refusals that two workers are allowed

  // The pool refers to these until it is destroyed.
  const std::shared_ptr<FakeSink> sink_ = std::make_shared<FakeSink>();
  ChunkSizer sizer_{3};
  std::deque<FakeJob> jobs_;
  FakeJob bystander_;

 public:
  SandboxedPool pool;
  LyingWorker* liar = &pool.workers.front();

 private:
  /// Each bit of `kind` is an option.
  void submit(unsigned kind) {
    if (jobs_.size() == most_jobs) return;
    const auto has = [&](int bit) { return (kind >> bit & 1U) != 0; };
    const bool is_batch = has(0);
    const bool is_stream = !is_batch && has(1);
    FakeJob& job = jobs_.emplace_back(is_batch ? 3 : 1, is_batch ? &sizer_ : nullptr);
    if (has(2))
      job.payload = arguments_with(std::string(has(3) ? 70'000 : 1, '.'), {array, function, descriptor});
    if (job.payload.extent() != nullptr) regions.push_back(job.payload.extent()->region);
    const TaskTerms terms{.timeout = has(4) ? Timeout(std::chrono::hours(1)) : Timeout(),
                          .retries = has(5) && !is_stream ? 1 : 0,
                          .priority = has(6) ? -1 : 0,
                          .is_reported = has(7),
                          .is_group = is_batch && has(1)};
    if (terms != default_terms) set_terms(job, terms);
    if (is_stream) {
      extras_for(job).stream = sink_;
      job.extras->flow = {.values = stream_room, .bytes = UINT64_MAX};
      ++streams_;
    }
    pool.submit(job);
  }

  void answer_host_calls() {
    for (const std::unique_ptr<EncodedHostCall>& call : std::exchange(function->calls, {})) {
      if (call->kind == HostCall::Kind::post) continue;
      if (script.below(2) == 0)
        call->reply = arguments_with(std::string(script.below(2) * 70'000, '.'), {array, descriptor});
      if (call->reply.extent() != nullptr) regions.push_back(call->reply.extent()->region);
      const Scheduler::Lock lock(pool.scheduler);
      call->answer();
    }
  }

  void replace_liar() {
    if (pool.workers.size() == most_workers) return;
    pool.end(*liar);
    pool.start_workers();
    liar = &pool.workers.back();
  }

  const LyingWorker& silent_ = pool.workers.back();
  std::size_t streams_ = 0;
};

/// Takes steps on a new pool until the fuzzer's input is used up.
inline void play_script(const std::uint8_t* data, std::size_t size, void (*take_step)(ScriptedPool&)) {
  Script script(data, size);
  ScriptedPool scripted(script);
  while (script.has_more()) take_step(scripted);
}

}  // namespace isopool::detail
