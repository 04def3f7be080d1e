// The code that a worker process runs for a task: load the arguments, call, save the result.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/argument_reader.hpp"
#include "isopool/detail/codec/boost_statics.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/refusal.hpp"
#include "isopool/detail/codec/result_run.hpp"
#include "isopool/detail/codec/shared_value.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/codec/standard_codecs.hpp"

namespace isopool::detail {

struct TaskEntry;
using AnyFunction = void (*)();

/// A worker's side of some consecutive items of one job.
class ItemStream {
 public:
  using Step = ItemStep;

  ItemStream(const ItemStream&) = delete;
  ItemStream& operator=(const ItemStream&) = delete;

  /// Publishes the saved result, and goes on to the next item if this call of the entry is to run another.
  virtual bool next() = 0;
  /// Whether `next()` has refused because the item that has just run was the job's last.
  [[nodiscard]] virtual bool has_run_all() const noexcept { return true; }
  /// Wakes a parent that may have fallen asleep just before the latest result was added to the run.
  virtual void wake_parent() noexcept {}

  Bytes task;  // the list of shared values, if there is one, then the function object
  const TaskEntry* named_task = nullptr;  // for messages; the body of a loop puts the user's task here
  ValueCache* cache = nullptr;
  Reader& arguments;
  CountedArguments counted;  // if it is set, it says where `arguments` goes on for each item
  Writer& result;
  ResultRun& run;
  std::optional<std::uint32_t> fixed_result_size;  // set by an entry that tries `run` before `next()`
  Step step = Step::loading;

 protected:
  ItemStream(Bytes encoded_task, Reader& reader, Writer& writer, ResultRun& results) noexcept
      : task(encoded_task), arguments(reader), result(writer), run(results) {}
  ~ItemStream() = default;
};

struct TaskIdentity;

/// A task, as its module holds it. Entries are constant-initialized, so a worker has them all even if it was
/// forked in the middle of static initialization.
struct TaskEntry {
  void (*serve)(ItemStream&);
  const char* registered_name;
  const std::type_info* type;                    // of a function object, which has no registered name
  AnyFunction (*function)() noexcept = nullptr;  // returns the function that has a registered name
  /// Set at the first use. A library that is loaded at the address of an unloaded one starts with null.
  mutable std::atomic<const TaskIdentity*> identity = nullptr;

  [[nodiscard]] std::string name() const;
  /// The subject of a message, such as "task parse" or "the constructor of Parser".
  [[nodiscard]] std::string description() const;
};

template <class F>
concept StatelessTask = std::is_empty_v<F> && std::is_default_constructible_v<F>;

/// Loads a value where it will stay.
template <class T>
struct Loaded : Blank<T> {
  explicit Loaded(Reader& reader) : Blank<T>(reader) {
    detail::fill(reader, **this);
    if constexpr (!Verbatim<T>) reader.end_value();
  }
};

template <class T>
const T& shared_value(const ListedValue& listed) {
  const auto load = [](Reader& reader) {
    return share_loaded(new Loaded<T>(reader),
                        [](const void* value) { delete static_cast<const Loaded<T>*>(value); });
  };
  return **static_cast<const Loaded<T>*>(listed.get(load));
}

/// A type that may hold itself. Such a result starts with the bytes of stack that saving it took.
template <class T>
concept MayBeDeep = traits_of<T>.may_run_user_code;

template <class R>
void save_result(Writer& writer, const R& result) {
  detail::prepare_boost_for(result);
  [[maybe_unused]] const std::size_t start = writer.size();
  if constexpr (MayBeDeep<R>) writer.write(std::size_t{0});
  detail::save(writer, result);
  if constexpr (MayBeDeep<R>) writer.overwrite(start, writer.stack.depth());
  if constexpr (!Verbatim<R>) writer.end_value();
}

/// A span is made from a vector, which from a sandboxed worker need not fit it.
template <class T, std::size_t N>
void check_view(std::type_identity<std::span<const T, N>> /*view*/, const Reader& reader, auto& kept) {
  if (N != std::dynamic_extent && kept.size() != N)
    throw SerializationError("a span has come with another size");
  if constexpr (std::is_same_v<T, bool>) detail::check_if_sandboxed<bool>(reader, kept.data(), kept.size());
}
void check_view(auto /*other*/, const Reader& /*reader*/, auto& /*kept*/) noexcept {}

/// Loads arguments from first to last, each in its own stack frame.
template <class... Params>
struct Arguments {
  template <class Call, class... Done>
  static void load_and(Reader& /*reader*/, const ValueList& /*shared*/, Call& call, Done&&... done) {
    call(std::forward<Done>(done)...);
  }
};
template <class Param, class... Rest>
struct Arguments<Param, Rest...> {
  template <class Call, class... Done>
  static void load_and(Reader& reader, const ValueList& shared, Call& call, Done&&... done) {
    using Value = Kept<Param>;
    using Keeper = Keeping<std::remove_cvref_t<Param>>;
    const auto go_on = [&](Passed<Param> argument) {
      Arguments<Rest...>::load_and(reader, shared, call, std::forward<Done>(done)...,
                                   std::forward<Passed<Param>>(argument));
    };
    if constexpr (sizeof...(Done) == 0 && is_const_reference<Param> && std::is_class_v<Value> &&
                  !Keeper::is_view) {
      // A registered function does not know whether it is called on an actor.
      if (const void* const self = current_actor()) return go_on(*static_cast<const Value*>(self));
    }
    if constexpr (!TravelsInline<Value>) {
      if (const ListedValue* const listed = shared.find(sizeof...(Done))) {
        if constexpr (Keeper::is_view) {
          return go_on(Keeper::pass(detail::shared_value<Value>(*listed)));
        } else if constexpr (only_reads<Param>) {
          return go_on(detail::shared_value<Value>(*listed));
        } else if (listed->copier != nullptr) {
          const auto copy = std::make_unique<std::optional<Value>>();
          listed->copier->copy(std::addressof(detail::shared_value<Value>(*listed)), copy.get());
          return go_on(std::move(**copy));
        } else {
          Reader saved = listed->open();
          return go_on(std::move(**std::make_unique<Loaded<Value>>(saved)));
        }
      }
    }
    Loaded<Value> argument(reader);
    if constexpr (Keeper::is_view)
      detail::check_view(std::type_identity<std::remove_cvref_t<Param>>(), reader, *argument);
    go_on(Keeper::pass(*argument));
  }
};

/// A result that is saved as its bytes alone, or as nothing.
template <class T>
concept FixedResult =
    std::is_void_v<T> || (Verbatim<T> && !MayBeDeep<T> && sizeof(T) <= ResultRun::largest_fixed_size);

/// Runs a call's items. Nearly all of a chunk's go round this loop with no call but the task's.
template <class... Params, class F>
void serve_items(F&& task, ItemStream& items, const ValueList& shared) {
  using Returned = std::invoke_result_t<F, Passed<Params>...>;
  using Result = std::remove_cvref_t<Returned>;
  // An object that a call may change is loaded afresh for each item, as it would be for each submit.
  constexpr bool is_reusable = std::is_empty_v<std::remove_reference_t<F>> || SharedCallee<F>;
  constexpr bool is_fixed = is_reusable && FixedResult<Result>;
  constexpr std::size_t size = is_fixed && !std::is_void_v<Result>
                                   ? sizeof(std::conditional_t<std::is_void_v<Result>, char, Result>)
                                   : 0;
  // The result waits here until the arguments have been destroyed, which is part of the item.
  [[maybe_unused]] std::array<std::byte, size> fixed;

  const auto call = [&](Passed<Params>... arguments) {
    if constexpr (std::is_void_v<Result>) {
      static_cast<F&&>(task)(std::forward<Passed<Params>>(arguments)...);
    } else {
      const auto save = [&](const Result& result) {
        if constexpr (is_fixed) {
          std::memcpy(fixed.data(), std::addressof(result), size);
        } else {
          items.step = ItemStream::Step::saving;
          detail::save_result(items.result, result);
        }
      };
      if constexpr (Large<Result> && !std::is_reference_v<Returned>) {
        save(*OffStack<Result>(
            [&] { return static_cast<F&&>(task)(std::forward<Passed<Params>>(arguments)...); }));
      } else {
        // One expression, since the result may refer to a temporary that an argument was converted to.
        save(static_cast<F&&>(task)(std::forward<Passed<Params>>(arguments)...));
      }
    }
  };
  if constexpr (is_fixed) items.fixed_result_size = size;
  ResultRun& run = items.run;
  do {
    ArgumentReader<Kept<Params>...> reader(items.arguments, items.counted, items.step);
    auto call_loaded = [&](Passed<Params>... arguments) {
      reader.note_loaded();
      call(std::forward<Passed<Params>>(arguments)...);
    };
    if constexpr (is_fixed) {
      for (ResultRun::Cursor cursor(run);;) {
        Arguments<Params...>::load_and(reader.for_next_item(), shared, call_loaded);
        if (!cursor.try_add<size>(fixed.data(), [&] { items.wake_parent(); })) [[unlikely]]
          break;
      }
      if constexpr (size != 0) items.result.write(fixed.data(), size);
    } else {
      Arguments<Params...>::load_and(reader.for_next_item(), shared, call_loaded);
    }
  } while (is_reusable && items.next());
}

template <class... Params, class F>
void serve_with(F&& task, ItemStream& items, const ValueList& shared) {
  using Task = std::remove_cvref_t<F>;
  if constexpr (LoopTask<Task>) items.named_task = &task.named_task();
  if constexpr (GroupTask<Task>) {
    OffStack<std::optional<typename Task::Sum>> sum;
    const auto add = [&](Passed<Params>... arguments) {
      task.add(*sum, std::forward<Passed<Params>>(arguments)...);
    };
    serve_items<Params...>(add, items, shared);
    if (!items.has_run_all()) return;
    items.step = ItemStream::Step::saving;
    detail::save_result(items.result, **sum);
  } else {
    serve_items<Params...>(std::forward<F>(task), items, shared);
  }
}

/// Reads the list of shared values of a task that has no state.
[[nodiscard]] ValueList read_list(const ItemStream& items);

/// For a task that has no state, so that nothing but a list can come before the arguments.
template <class... Params, class F>
void serve_stateless(F&& task, ItemStream& items) {
  const bool has_list = !(TravelsInline<Kept<Params>> && ...) && !items.task.empty();
  serve_with<Params...>(std::forward<F>(task), items, has_list ? read_list(items) : ValueList());
}

/// Where a function object with state lies, relative to its call's list of shared values.
enum class TaskPlace : std::uint8_t { alone, after_list, in_list };

/// `Callee` is the reference through which the object is called.
template <TaskPlace Place, class Callee, class... Params>
void serve_object(ItemStream& items) {
  using F = std::remove_cvref_t<Callee>;
  if constexpr (StatelessTask<F>) {
    F task{};
    serve_stateless<Params...>(static_cast<Callee>(task), items);
  } else {
    Reader reader(items.task, items.arguments.attachments());
    const ValueList shared = Place == TaskPlace::alone ? ValueList() : ValueList(reader, *items.cache);
    if constexpr (Place == TaskPlace::in_list) {
      serve_with<Params...>(detail::shared_value<F>(*shared.find(task_position)), items, shared);
    } else {
      Loaded<F> task(reader);
      serve_with<Params...>(static_cast<Callee>(*task), items, shared);
    }
  }
}

template <TaskPlace Place, class Callee, class... Params>
// NOLINTNEXTLINE(google-readability-casting): it takes the enum argument for a cast
inline constexpr TaskEntry object_entry{&serve_object<Place, Callee, Params...>, nullptr,
                                        &typeid(typename NamedAs<std::remove_cvref_t<Callee>>::type)};

/// Explains why a task object cannot cross to a process.
template <class F>
consteval bool task_can_cross() {
  if constexpr (std::is_pointer_v<F> || StatelessTask<F>) {
    return true;
  } else if constexpr (std::is_member_pointer_v<F>) {
    static_assert(!std::is_member_pointer_v<F>,
                  "isopool: a pointer to a member cannot be a process task; call it from a lambda, as in "
                  "[](const T& object) { return object.member(); }");
    return false;
  } else if constexpr (BareAggregate<F> || LosesOwnMembers<F>) {
    return require_crossing<Role::argument, F>();
  } else {
    constexpr bool serializable = traits_of<F>.can_cross();
    static_assert(serializable,
                  "isopool: a capturing lambda, or a function object with state and no serialize(), cannot "
                  "be serialized; pass what it captures as arguments, and a callback as a HostFunction");
    return serializable;
  }
}

/// Explains, in the first line of the error, why a signature cannot cross to a process.
template <class Result, class... Params>
consteval bool signature_can_cross() {
  constexpr bool by_reference = (is_writable_reference<Params> || ...);
  static_assert(
      !by_reference,
      "isopool: a process task cannot take a non-const reference, since it would change only the "
      "worker's copy; use run or for_each, or take the value and return the result, or pass a SharedArray");
  if constexpr (by_reference) {
    return false;
  } else if constexpr (!require_crossing<Role::argument, Kept<Params>...>()) {
    return false;
  } else {
    return require_crossing<Role::result, std::conditional_t<std::is_void_v<Result>, int, Result>>();
  }
}

/// Null if the function is not registered.
const TaskEntry* find_task(AnyFunction function, const std::type_info& signature) noexcept;
[[noreturn]] void throw_unregistered(AnyFunction function);

template <class Pointer>
AnyFunction erase_signature(Pointer function) noexcept {
  return reinterpret_cast<AnyFunction>(function);
}

template <class Pointer>
const TaskEntry* find_task(Pointer function) noexcept {
  return find_task(erase_signature(function), typeid(typename Signature<Pointer>::Pointer));
}

/// Throws UnregisteredTask.
template <class Pointer>
inline const TaskEntry& registered_entry(Pointer function) {
  const TaskEntry* const entry = find_task(function);
  if (entry == nullptr) throw_unregistered(erase_signature(function));
  return *entry;
}

}  // namespace isopool::detail
