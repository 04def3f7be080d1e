#include <array>
#include <cstdint>
#include <string_view>

#include "codec/registry.hpp"
#include "codec/type_identity.hpp"
#include "future/job_extras.hpp"
#include "isopool/detail/codec/task_name.hpp"
#include "isopool/errors.hpp"
#include "isopool/task.hpp"
#include "os/symbols.hpp"

namespace isopool::detail {
namespace {

// A linker may fold functions of different signatures into one address.
struct FunctionKey {
  AnyFunction function;
  const std::type_info* signature;
};

using FunctionBucket = Registry<FunctionKey, TaskEntry>;

constinit std::array<FunctionBucket, 509> function_buckets;

FunctionBucket& bucket_of(AnyFunction function) {
  return function_buckets[reinterpret_cast<std::uintptr_t>(function) % function_buckets.size()];
}

constexpr std::string_view constructor_prefix = "the constructor of ";

/// The tasks that construct an actor and call its members go by the user's names.
std::string name_of_object(const std::type_info& type) {
  std::string name = os::demangle(type.name());
  const auto argument_of = [&](std::string_view opening) {
    const std::size_t begin = name.find(opening) + opening.size();
    return name.substr(begin, name.find_last_not_of(' ', name.size() - 2) + 1 - begin);
  };
  if (name.starts_with("isopool::detail::Construct"))
    return std::string(constructor_prefix) + argument_of("<");
  if (!name.starts_with("isopool::detail::ForMemberType<")) return name;
  name = argument_of(">::MemberCall<&");
  return name.starts_with('(') && name.ends_with(')') ? name.substr(1, name.size() - 2) : name;
}

}  // namespace

TaskRegistration::TaskRegistration(AnyFunction function, const std::type_info& signature,
                                   const TaskEntry& entry) noexcept
    : entry_(bucket_of(function).add({function, &signature}, entry)) {}

const TaskEntry* find_task(AnyFunction function, const std::type_info& signature) noexcept {
  return bucket_of(function).find([&](const FunctionKey& key, const TaskEntry&) {
    return key.function == function && is_same_type(*key.signature, signature);
  });
}

void throw_unregistered(AnyFunction function) {
  if (function == nullptr) throw UnregisteredTask("a null function pointer is no task");
  const std::string name = os::function_name(reinterpret_cast<std::uintptr_t>(function));
  throw UnregisteredTask("the function " + (name.empty() ? "that was submitted" : name) +
                         " is not registered as a task: write ISOPOOL_TASK(its_name); at namespace scope, "
                         "after its declaration");
}

std::string TaskEntry::name() const {
  return registered_name != nullptr ? registered_name : name_of_object(*type);
}

std::string TaskEntry::description() const {
  const std::string own = name();
  return own.starts_with(constructor_prefix) ? own : "task " + own;
}

std::string TaskName::text() const {
  if (function == nullptr) return name_of_object(*type);
  if (const TaskEntry* const entry = find_task(function, *type)) return entry->name();
  const std::string symbol = os::function_name(reinterpret_cast<std::uintptr_t>(function));
  return symbol.empty() ? os::demangle(type->name()) : symbol;
}

void apply_options(Job& job, const TaskOptions& options, TaskName name) {
  TaskTerms terms = terms_from(options);
  const bool keeps_reports = terms.is_reported;
  terms.is_reported |= job.backend->wants_reports();
  set_terms(job, terms);
  if (!terms.is_reported) return;
  job.extras->reports->are_kept = keeps_reports;
  job.extras->reports->task_name = name.text();
}

ValueList read_list(const ItemStream& items) {
  Reader reader(items.task, items.arguments.attachments());
  return {reader, *items.cache};
}

void call_without_arguments(const TaskEntry& entry, Bytes task, std::span<const Attachment> arrays) {
  struct OneCall final : ItemStream {
    OneCall(Bytes encoded, Reader& reader, Writer& writer, ResultRun& results) noexcept
        : ItemStream(encoded, reader, writer, results) {}
    bool next() override { return false; }
  };
  Reader no_arguments({}, arrays);
  Writer ignored;
  ResultRun no_run;
  OneCall call(task, no_arguments, ignored, no_run);
  entry.serve(call);
}

}  // namespace isopool::detail
