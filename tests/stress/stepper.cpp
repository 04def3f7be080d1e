#include "stepper.hpp"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <unordered_map>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

#ifdef __aarch64__
constexpr auto program_counter = &user_regs_struct::pc;
constexpr long trap_instruction = 0xd4200000;  // brk #0
#else
constexpr auto program_counter = &user_regs_struct::rip;
constexpr long trap_instruction = 0xcc;  // int3
#endif

user_regs_struct registers_of(pid_t stopped) {
  user_regs_struct registers{};
  iovec buffer{&registers, sizeof registers};
  EXPECT_EQ(ptrace(PTRACE_GETREGSET, stopped, NT_PRSTATUS, &buffer), 0);
  return registers;
}

void jump_to(std::uintptr_t address, pid_t stopped) {
  user_regs_struct registers = registers_of(stopped);
  registers.*program_counter = address;
  iovec buffer{&registers, sizeof registers};
  EXPECT_EQ(ptrace(PTRACE_SETREGSET, stopped, NT_PRSTATUS, &buffer), 0);
}

}  // namespace

std::vector<Goal> goals_along(const Trace& trace) {
  std::vector<Goal> goals{{.count = 0}};
  std::unordered_map<std::uintptr_t, int> arrivals;
  for (const std::uintptr_t address : trace)
    goals.push_back({goals.back().count + 1, address, ++arrivals[address]});
  return goals;
}

Stepper::Stepper(pid_t worker) : worker_(worker) {
  EXPECT_TRUE(eventually([&] { return is_asleep(worker_); }));
  if (ptrace(PTRACE_SEIZE, worker_, nullptr, nullptr) != 0) {
    throw std::system_error(errno, std::generic_category(), "attaching to a worker with ptrace");
  }
  ptrace(PTRACE_INTERRUPT, worker_, nullptr, nullptr);
  waitpid(worker_, nullptr, __WALL);
}

// The fork server learns of the death only once the tracer has.
Stepper::~Stepper() {
  kill(worker_, SIGKILL);
  int status = 0;
  while (waitpid(worker_, &status, __WALL) == worker_ && WIFSTOPPED(status)) {
  }
}

int Stepper::advance(const Goal& goal, int last_id) const {
  if (goal.breakpoint != 0) {
    for (int arrivals = 0; arrivals != goal.arrivals; ++arrivals) {
      if ((arrivals != 0 && !step(last_id)) || !run_to(goal.breakpoint, last_id)) return 0;
    }
    return goal.count;
  }
  for (int done = 0; done != goal.count; ++done) {
    if (!step(last_id)) return done;
    if (goal.record != nullptr) goal.record->push_back(registers_of(worker_).*program_counter);
  }
  return goal.count;
}

void Stepper::resume() const { ptrace(PTRACE_CONT, worker_, nullptr, nullptr); }

bool Stepper::run_to(std::uintptr_t address, int last_id) const {
  // The code after the trap must stay as it is, since a jump may lead there first.
  constexpr long trap_bits = trap_instruction > 0xff ? 0xffffffff : 0xff;
  const long code = ptrace(PTRACE_PEEKTEXT, worker_, address, nullptr);
  EXPECT_EQ(ptrace(PTRACE_POKETEXT, worker_, address, (code & ~trap_bits) | trap_instruction), 0);
  resume();
  if (!await_stop(last_id)) return false;
  EXPECT_EQ(ptrace(PTRACE_POKETEXT, worker_, address, code), 0);
  jump_to(address, worker_);
  return true;
}

bool Stepper::step(int last_id) const {
  ptrace(PTRACE_SINGLESTEP, worker_, nullptr, nullptr);
  return await_stop(last_id);
}

bool Stepper::await_stop(int last_id) const {
  constexpr int looks_before_reading_proc = 20;
  for (int looks = 0; waitpid(worker_, nullptr, __WALL | WNOHANG) == 0; ++looks) {
    if (looks > looks_before_reading_proc && board().runs(last_id) > 0 && is_asleep(worker_)) return false;
    sched_yield();
  }
  return true;
}

}  // namespace faults
