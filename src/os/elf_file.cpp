#include "os/elf_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <string_view>

#include "os/descriptor.hpp"
#include "os/error.hpp"

namespace isopool::os {

ElfFile::ElfFile(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && (errno == EMFILE || errno == ENFILE)) throw system_error("read " + path);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const memory = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory == MAP_FAILED) throw system_error("read " + path);
  bytes_ = {static_cast<std::byte*>(memory), size};
}

ElfFile::~ElfFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

const ElfW(Ehdr) * ElfFile::header() const noexcept {
  const auto start = table<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)));
  return !start.empty() && std::memcmp(start[0].e_ident, ELFMAG, SELFMAG) == 0 ? start.data() : nullptr;
}

std::string ElfFile::function_at(std::uintptr_t address) const {
  const ElfW(Ehdr)* const start = header();
  if (start == nullptr) return {};
  const auto sections = table<ElfW(Shdr)>(start->e_shoff, start->e_shnum * sizeof(ElfW(Shdr)));
  for (const auto& section : sections) {
    if ((section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) ||
        section.sh_link >= sections.size())
      continue;
    const auto names = table<char>(sections[section.sh_link].sh_offset, sections[section.sh_link].sh_size);
    for (const auto& symbol : table<ElfW(Sym)>(section.sh_offset, section.sh_size)) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          address - symbol.st_value < symbol.st_size && symbol.st_name < names.size()) {
        const std::string_view rest(&names[symbol.st_name], names.size() - symbol.st_name);
        return std::string(rest.substr(0, rest.find('\0')));
      }
    }
  }
  return {};
}

}  // namespace isopool::os
