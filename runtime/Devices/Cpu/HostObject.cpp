#include "runtime/Devices/Cpu/HostObject.h"

#include "runtime/Error.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <elf.h>
#include <optional>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>
#include <vector>

namespace lanewise {
namespace {

#ifdef __x86_64__
constexpr bool hostIsX86 = true;
#else
constexpr bool hostIsX86 = false;
#endif

/// Far below the 2 GB that a relative reference reaches.
constexpr uint64_t maxImageBytes = 1 << 28;

/// `jmp *0(%rip)`, which jumps to the address that follows it. Each symbol has one such link: a
/// call reaches a distant import through the jump, and the address serves as the symbol's GOT slot.
constexpr std::array<unsigned char, 6> jump = {0xff, 0x25, 0, 0, 0, 0};
constexpr uint64_t linkBytes = 16;

[[noreturn]] void refuse(const std::string &cause) {
  throw Error(Error::Kind::Internal, "cannot load the CPU kernel: " + cause);
}

[[noreturn]] void refuseMemory() {
  throw Error(Error::Kind::Device, "cannot get executable memory for the CPU kernel: " +
                                       std::generic_category().message(errno));
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    refuse("the object is cut off");
  return bytes.substr(offset, size);
}

template <typename T> std::vector<T> recordsOf(std::string_view bytes) {
  std::vector<T> records(bytes.size() / sizeof(T));
  std::copy_n(bytes.begin(), records.size() * sizeof(T), reinterpret_cast<char *>(records.data()));
  return records;
}

template <typename T> const T &at(const std::vector<T> &table, uint64_t index) {
  if (index >= table.size())
    refuse("an index is outside its table");
  return table[index];
}

uint64_t roundUp(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

uint64_t importAddress(std::string_view name) {
  if (name == "memcpy")
    return reinterpret_cast<uint64_t>(&memcpy);
  if (name == "memmove")
    return reinterpret_cast<uint64_t>(&memmove);
  if (name == "memset")
    return reinterpret_cast<uint64_t>(&memset);
  refuse("it needs the symbol '" + std::string(name) + "'");
}

/// The image holds the links and the code, then on pages of their own the constants.
class Linker {
public:
  explicit Linker(std::string_view elf) : elf(elf) {
    readTables();
    offsets.resize(sections.size());
    imageBytes = symbols.size() * linkBytes;
    place(/*code=*/true);
    codeBytes = imageBytes;
    place(/*code=*/false);
  }

  std::shared_ptr<char> link() {
    void *memory =
        mmap(nullptr, imageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      refuseMemory();
    base = static_cast<char *>(memory);
    std::shared_ptr<char> image(base, [bytes = imageBytes](char *start) { munmap(start, bytes); });
    for (size_t i = 0; i < sections.size(); ++i)
      if (offsets[i])
        std::ranges::copy(contents(sections[i]), base + *offsets[i]);
    for (const Elf64_Shdr &section : sections)
      if (section.sh_type == SHT_RELA && at(offsets, section.sh_info))
        for (const Elf64_Rela &relocation : recordsOf<Elf64_Rela>(contents(section)))
          relocate(section.sh_info, relocation);
    if (mprotect(base, imageBytes, PROT_READ) != 0 ||
        mprotect(base, codeBytes, PROT_READ | PROT_EXEC) != 0)
      refuseMemory();
    return image;
  }

  [[nodiscard]] void *function(std::string_view name) const {
    for (const Elf64_Sym &symbol : symbols)
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && nameOf(symbol) == name &&
          (at(sections, symbol.st_shndx).sh_flags & SHF_EXECINSTR))
        return reinterpret_cast<void *>(addressOf(symbol));
    refuse("it has no function '" + std::string(name) + "'");
  }

private:
  void readTables() {
    const Elf64_Ehdr header = recordsOf<Elf64_Ehdr>(slice(elf, 0, sizeof(Elf64_Ehdr))).front();
    if (!elf.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_REL || header.e_machine != EM_X86_64 ||
        header.e_shentsize != sizeof(Elf64_Shdr))
      refuse("it is not a relocatable x86-64 ELF object");
    sections =
        recordsOf<Elf64_Shdr>(slice(elf, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    sectionNames = contents(at(sections, header.e_shstrndx));
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    if (table == sections.end())
      refuse("it has no symbol table");
    symbols = recordsOf<Elf64_Sym>(contents(*table));
    symbolNames = contents(at(sections, table->sh_link));
  }

  [[nodiscard]] std::string_view contents(const Elf64_Shdr &section) const {
    return slice(elf, section.sh_offset, section.sh_size);
  }

  static std::string_view stringAt(std::string_view table, uint64_t offset) {
    return slice(table, offset, table.find('\0', offset) - offset);
  }

  [[nodiscard]] std::string_view nameOf(const Elf64_Sym &symbol) const {
    return stringAt(symbolNames, symbol.st_name);
  }

  void place(bool code) {
    const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
    for (size_t i = 0; i < sections.size(); ++i) {
      const Elf64_Shdr &section = sections[i];
      if (!(section.sh_flags & SHF_ALLOC) || ((section.sh_flags & SHF_EXECINSTR) != 0) != code)
        continue;
      const std::string_view name = stringAt(sectionNames, section.sh_name);
      if ((section.sh_flags & SHF_WRITE) && section.sh_size > 0 &&
          !name.starts_with(".data.rel.ro"))
        refuse("it has variables, in " + std::string(name));
      if (section.sh_addralign > page)
        refuse(std::string(name) + " needs more alignment than a page's");
      offsets[i] = roundUp(imageBytes, std::max<uint64_t>(section.sh_addralign, 1));
      imageBytes = *offsets[i] + contents(section).size();
    }
    imageBytes = roundUp(imageBytes, page);
    if (imageBytes > maxImageBytes)
      refuse("it is too large");
  }

  [[nodiscard]] uint64_t addressOf(const Elf64_Sym &symbol) const {
    if (symbol.st_shndx == SHN_UNDEF)
      return importAddress(nameOf(symbol));
    const std::optional<uint64_t> &offset = at(offsets, symbol.st_shndx);
    if (!offset || symbol.st_value > sections[symbol.st_shndx].sh_size)
      refuse("symbol '" + std::string(nameOf(symbol)) + "' is outside the loaded sections");
    return reinterpret_cast<uint64_t>(base) + *offset + symbol.st_value;
  }

  /// Fills in a symbol's link, and returns the link's address.
  [[nodiscard]] uint64_t linkTo(uint64_t symbolIndex, uint64_t address) const {
    char *link = base + symbolIndex * linkBytes;
    std::memcpy(link, jump.data(), jump.size());
    std::memcpy(link + jump.size(), &address, sizeof address);
    return reinterpret_cast<uint64_t>(link);
  }

  void relocate(size_t section, const Elf64_Rela &relocation) const {
    const uint64_t type = ELF64_R_TYPE(relocation.r_info), index = ELF64_R_SYM(relocation.r_info);
    const Elf64_Sym &symbol = at(symbols, index);
    uint64_t target = addressOf(symbol);
    if (type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX)
      target = linkTo(index, target) + jump.size();
    else if (type != R_X86_64_64 && type != R_X86_64_PC32 && type != R_X86_64_PLT32)
      refuse("it has a relocation of type " + std::to_string(type));
    else if (symbol.st_shndx == SHN_UNDEF && type != R_X86_64_64)
      target = linkTo(index, target);

    const size_t width = type == R_X86_64_64 ? 8 : 4;
    slice(contents(sections[section]), relocation.r_offset, width);
    char *site = base + *offsets[section] + relocation.r_offset;
    const uint64_t origin = width == 4 ? reinterpret_cast<uint64_t>(site) : 0;
    const auto value = static_cast<int64_t>(target + relocation.r_addend - origin);
    if (width == 4 && value != static_cast<int32_t>(value))
      refuse("a relocation is out of range");
    std::memcpy(site, &value, width);
  }

  std::string_view elf, sectionNames, symbolNames;
  std::vector<Elf64_Shdr> sections;
  std::vector<Elf64_Sym> symbols;
  std::vector<std::optional<uint64_t>> offsets; ///< In the image, of each section that is loaded.
  uint64_t codeBytes = 0, imageBytes = 0;
  char *base = nullptr;
};

} // namespace

HostObject::HostObject(std::string_view elf, std::string_view entryName) {
  if (!hostIsX86)
    throw badInput("Lanewise's CPU kernels need an x86-64 processor");
  Linker linker(elf);
  image = linker.link();
  entryAddress = linker.function(entryName);
}

} // namespace lanewise
