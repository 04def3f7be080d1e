"""Writes a test of random plain structs, which checks every member on its way to a worker and back.

usage: struct_shapes.py SEED COUNT OUTPUT
"""

import random
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Leaf:
    """A type of struct_shapes.hpp or the standard library. In `make` and `read`, {} is an int or the object."""

    name: str
    make: str
    read: str
    is_pod: bool = True  # only such a member can be packed

    def value(self, number):
        return self.make.format(number)

    def checks(self, path, number):
        yield f'expect_member("{path}", {self.read.format(path)}, {number});'


LEAVES = [
    *(Leaf(name, f"static_cast<{name}>({{}})", "static_cast<int>({})") for name in ("char", "short", "long", "double")),
    *(Leaf(name, name + "{{{}}}", "{}.value") for name in ("Serialized", "Tracked", "Constructed")),
    Leaf("NoDefault", "NoDefault({})", "{}.value", is_pod=False),
    Leaf("std::string", "text_of({})", "std::stoi({})", is_pod=False),
    Leaf("std::vector<int>", "std::vector<int>(2, {})", "{}.at(1)", is_pod=False),
    Leaf("std::optional<int>", "std::optional<int>({})", "{}.value()", is_pod=False),
]
PADDED = Leaf("Padded", "Padded{{0, static_cast<char>({})}}", "{}.value", is_pod=False)


@dataclass(frozen=True)
class Array:
    element: object
    length: int

    def value(self, number):
        return "{" + ", ".join(self.element.value(f"mix({number}, {i})") for i in range(self.length)) + "}"

    def checks(self, path, number):
        for i in range(self.length):
            yield from self.element.checks(f"{path}[{i}]", f"mix({number}, {i})")


@dataclass(frozen=True)
class BitField:
    width: int

    def value(self, number):
        return f"static_cast<unsigned>({number}) & {2**self.width - 1}U"

    def checks(self, path, number):
        yield f'expect_member("{path}", static_cast<int>({path}), {number} & {2**self.width - 1});'


class Empty:
    def value(self, _number):
        return "Empty()"

    def checks(self, _path, _number):
        return []


class Struct:
    def __init__(self, name, rng, earlier):
        self.name = name
        self.packing = rng.choice(["", "", "", "attribute", "pragma"])
        self.is_pod = self.packing != "" or rng.random() < 0.2
        self.is_final = rng.random() < 0.2
        self.depth = 1
        self.members = []  # of (type, declaration)
        for index in range(rng.randint(1, 6)):
            self.members.append(self.make_member(f"m{index}", rng, earlier))

    def make_member(self, name, rng, earlier):
        kind = rng.random()
        prefix = "const " if rng.random() < 0.25 else ""
        if kind < 0.25:
            member = BitField(rng.choice([1, 3, 5, 7, 12]))
            declaration = f"{prefix}unsigned {name} : {member.width}"
        elif kind < 0.35 and not self.is_pod:
            member, type_name = rng.choice([(PADDED, "Padded"), (Empty(), "Empty")])
            declaration = f"[[no_unique_address]] {type_name} {name}"
        else:
            nested = [one for one in earlier if one.depth < 3] if kind > 0.8 else []
            fits = lambda types: [one for one in types if one.is_pod or not self.is_pod]
            member = rng.choice(fits(nested) or fits(LEAVES))
            self.depth = max(self.depth, getattr(member, "depth", 0) + 1)
            type_name, extents = member.name, ""
            while rng.random() < 0.25 and extents.count("[") < 2:
                member = Array(member, rng.randint(1, 3))
                extents = f"[{member.length}]{extents}"
            declaration = f"{prefix}{type_name} {name}{extents}"
        if not self.is_pod and rng.random() < 0.3:
            declaration += " = " + member.value(99)
        return member, declaration

    def value(self, number):
        return f"make<{self.name}>({number})"

    def checks(self, path, number):
        for index, (member, _) in enumerate(self.members):
            yield from member.checks(f"{path}.m{index}", f"mix({number}, {index})")

    def code(self):
        values = (member.value(f"mix(number, {index})") for index, (member, _) in enumerate(self.members))
        return [
            "#pragma pack(push, 1)" if self.packing == "pragma" else "",
            f"struct {'[[gnu::packed]] ' if self.packing == 'attribute' else ''}{self.name}{' final' * self.is_final} {{",
            *(f"  {declaration};" for _, declaration in self.members),
            "};",
            "#pragma pack(pop)" if self.packing == "pragma" else "",
            f"template <> {self.name} make<{self.name}>([[maybe_unused]] int number) {{",
            f"  return {{{', '.join(values)}}};",
            "}",
            f"template <> void check([[maybe_unused]] const {self.name}& s, [[maybe_unused]] int number) {{",
            *(f"  {line}" for line in self.checks("s", "number")),
            "}",
        ]


def main(seed, count, output):
    rng = random.Random(int(seed))
    structs = []
    for index in range(int(count)):
        structs.append(Struct(f"Shape{index}", rng, structs))
    lines = [
        '#include "unit/struct_shapes.hpp"',
        "namespace shapes {",
        *(line for struct in structs for line in struct.code()),
        f"TEST(StructShapes, EveryMemberArrivesBothWaysWithSeed{seed}) {{",
        "  isopool::ProcessPoolExecutor pool(1);",
        *(f'  expect_whole<{struct.name}>(pool, "{struct.name}");' for struct in structs),
        "}",
        "}",
    ]
    Path(output).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
