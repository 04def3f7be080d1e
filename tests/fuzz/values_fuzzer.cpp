// Loads any bytes as a sandboxed worker's result. The first byte chooses the type.
#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <chrono>
#include <complex>
#include <deque>
#include <filesystem>
#include <forward_list>
#include <list>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "codec/payload_reader.hpp"
#include "fuzzer.hpp"
#include "heap/heap.hpp"
#include "isopool/detail/codec/array_copy.hpp"
#include "isopool/detail/codec/load_result.hpp"

namespace isopool::fuzz {
namespace {

using namespace detail;

constexpr std::size_t limit = std::size_t{5} << 19;  // room for two arrays

enum class Switch : bool { off, on };
enum class Color : std::uint8_t { red, green };
struct Empty {};
struct Flags {
  char tag;
  bool is_set;
  double weight;
  std::array<Switch, 3> switches;
  unsigned small : 3;
  bool flag : 1;
  Color color;
};
struct [[gnu::packed]] Packed {
  char tag;
  int number;
  bool is_set;
};
struct Tree {
  std::string name;
  bool is_open : 1;
  std::vector<Tree> children;
  std::unique_ptr<Tree> next;
};
struct Fixed {
  const int number;
  std::variant<bool, std::string> value;
};

using Scalars = std::tuple<bool, Switch, long double, std::complex<float>, std::bitset<13>,
                           std::chrono::seconds, std::chrono::year_month, Packed, std::nullptr_t>;
using Choice = std::variant<std::monostate, bool, std::optional<std::u16string>, std::unique_ptr<Flags>>;
using Arrays = std::pair<std::vector<SharedArray<const Flags>>, SharedArray<bool>>;

auto examples() {
  const Flags flags{'a', true, 1.5, {Switch::on}, 5, true, Color::green};
  Tree tree{"root", true, {}, std::make_unique<Tree>()};
  tree.children.resize(2);
  std::vector<Choice> choices(2);
  choices.emplace_back(std::optional(std::u16string(u"text")));
  choices.emplace_back(std::make_unique<Flags>(flags));
  const SharedArray<Flags> array(3);
  std::priority_queue<int> queue;
  queue.push(1);
  return std::tuple(Scalars(), std::string("text"), std::vector{flags, flags}, std::vector{true, false},
                    std::vector<Empty>(3), std::vector<std::tuple<>>(3), std::move(choices), std::move(tree),
                    std::list<Fixed>{{1, true}, {2, "two"}}, std::forward_list<std::deque<bool>>{{true}, {}},
                    std::map<std::string, std::set<double>>{{"a", {1, 2}}},
                    std::multimap<int, Empty>{{1, {}}, {1, {}}}, std::unordered_set<std::uint64_t>{1, 2, 14},
                    std::unordered_multimap<std::string, bool>{{"a", true}, {"a", false}, {"b", true}},
                    std::unordered_multiset<float>{1, 1, 2},
                    std::vector<std::filesystem::path>{"/a/b.c", "d//"}, queue,
                    Arrays{{array, array}, SharedArray<bool>(5)}, ArrayCopy<Flags>{array});
}
using Examples = decltype(examples());

/// Three arrays, one of which is full of bad bools, and a payload's memory, which is no array.
const std::vector<Attachment>& attachments() {
  static const std::vector<Attachment> made = [] {
    const std::shared_ptr<Heap> heap = Heap::current();
    std::vector<Attachment> all;
    for (const Use use : {Use::array, Use::array, Use::array, Use::scratch})
      all.push_back({heap->allocate(4096, use)});
    std::fill_n(all[2].extent->map(true), 4096, std::byte{7});
    return all;
  }();
  return made;
}

template <class T>
void try_as(Bytes bytes) {
  static_assert(traits_of<T>.hazard == Hazard::none);
  std::optional<T> value;
  try {
    const Payload payload(bytes, attachments());
    load_result<T>(value, *PayloadReader(payload, limit, CopiedAtOnce<T>));
  } catch (const SerializationError&) {
    return;
  }
  // Saving visits all of it, and loading that with no budget runs the checks that every pool has.
  Writer writer;
  save_result(writer, *value);
  const Payload saved = writer.finish();
  require(saved.size() <= 16 * limit, "a value stays in proportion to the limit");
  std::optional<T> again;
  load_result<T>(again, *PayloadReader(saved, 0));

  // UBSan sees a bad bool only where one is read as such.
  const auto is_valid = [](const Flags& flags) {
    return std::bit_cast<std::uint8_t>(flags.is_set) <= 1 &&
           std::ranges::max(std::bit_cast<std::array<std::uint8_t, 3>>(flags.switches)) <= 1;
  };
  if constexpr (std::is_same_v<T, std::vector<Flags>>) {
    require(std::ranges::all_of(*value, is_valid), "the bools of a vector are valid");
  } else if constexpr (std::is_same_v<T, Scalars>) {
    require(std::get<std::bitset<13>>(*value).to_ulong() >> 13 == 0, "a bitset has no bits past its end");
  } else if constexpr (std::is_same_v<T, Arrays>) {
    for (const SharedArray<const Flags>& array : value->first)
      require(std::ranges::all_of(array, is_valid), "the bools of an array are valid");
    for (const Attachment& theirs : attachments())
      require(static_cast<void*>(value->second.data()) != theirs.extent->map(false), "an array is a copy");
  }
}

template <class... Types>
constexpr auto loaders_for(std::type_identity<std::tuple<Types...>> /*types*/) {
  return std::array{&try_as<Types>...};
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  const auto add = [&](const auto& value) {
    Writer writer;
    writer.write(static_cast<char>(all.size()));
    save_result(writer, value);
    all.emplace_back(reinterpret_cast<const char*>(writer.bytes().data()), writer.size());
  };
  std::apply([&](const auto&... value) { (add(value), ...); }, examples());
  return all;
}

}  // namespace isopool::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr auto loaders = isopool::fuzz::loaders_for(std::type_identity<isopool::fuzz::Examples>());
  if (size != 0) loaders[data[0] % loaders.size()](std::as_bytes(std::span(data + 1, size - 1)));
  return 0;
}
