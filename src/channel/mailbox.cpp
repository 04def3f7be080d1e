#include "channel/mailbox.hpp"

#include <algorithm>
#include <cstddef>

#include "os/spinner.hpp"

namespace isopool::detail {
namespace {

os::Mapping map_mailbox(const os::Descriptor& file) {
  return {file, 0, sizeof(MailboxLayout), os::Access::read_write, os::Mapping::InChildren::absent};
}

MailboxLayout& mailbox_in(const os::Mapping& mapping) noexcept {
  return *reinterpret_cast<MailboxLayout*>(mapping.data());
}

}  // namespace

os::Descriptor ParentMailbox::create_file() {
  return os::create_memory_file("results", sizeof(MailboxLayout));
}

ParentMailbox::ParentMailbox(const os::Descriptor& file)
    : mapping_(map_mailbox(file)), shared_(mailbox_in(mapping_)), ring_(shared_.ring, shared_.consumed) {
  shared_.alarm.store(alarm_, std::memory_order_relaxed);
  shared_.run.store(RunState(RunState::Phase::idle).sealed(), std::memory_order_relaxed);
}

void ParentMailbox::wake() noexcept {
  shared_.alarm.store(++alarm_);
  os::futex_wake(shared_.alarm, os::FutexScope::shared);
}

void ParentMailbox::answer(const Answer& answer) noexcept {
  shared_.answer = answer;
  shared_.answered.store(++answered_, std::memory_order_release);  // releases it to await_answer()
  os::futex_wake(shared_.answered, os::FutexScope::shared);
}

void ParentMailbox::wish(Ticket ticket, Wish wish) noexcept {
  const Word word = ticket << 2 | static_cast<Word>(wish);
  shared_.wish.store(std::max(word, shared_.wish.load(std::memory_order_relaxed)), std::memory_order_relaxed);
}

bool ParentMailbox::doom(RunState expected) noexcept {
  Word word = expected.sealed();
  return shared_.run.compare_exchange_strong(word, RunState(RunState::Phase::doomed).sealed());
}

std::vector<std::uintptr_t> ParentMailbox::crash_addresses() const {
  const std::span addresses(shared_.crash.addresses);
  const std::size_t count = shared_.crash.count.load();
  const auto recorded = addresses.first(count <= addresses.size() ? count : 0);
  return {recorded.begin(), recorded.end()};
}

WorkerMailbox::WorkerMailbox(const os::Descriptor& file)
    : mapping_(map_mailbox(file)), shared_(mailbox_in(mapping_)), ring_(shared_.ring, shared_.consumed) {
  mapping_.protect(&shared_, offsetof(MailboxLayout, guard_before), os::Access::read);
  mapping_.protect(&shared_.guard_before, sizeof(MailboxLayout::Guard), os::Access::none);
  mapping_.protect(&shared_.guard_after, sizeof(MailboxLayout::Guard), os::Access::none);
}

void WorkerMailbox::ask(const Request& request) noexcept {
  shared_.request = request;
  shared_.asked.store(
      seal(++asked_));  // releases it to has_request(), and is ordered before the bell's check
}

Answer WorkerMailbox::await_answer() noexcept {
  os::Spinner spinner;
  while (shared_.answered.load(std::memory_order_acquire) != asked_) {
    if (!spinner.spin()) os::futex_wait(shared_.answered, asked_ - 1, os::FutexScope::shared);
  }
  return shared_.answer;
}

}  // namespace isopool::detail
