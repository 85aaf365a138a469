#include "compiler/Target/Amd/CodeObject.h"

#include "runtime/Error.h"

#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "llvm/Object/ELF.h"

#include <cstring>

using namespace llvm::ELF;
using llvm::StringRef;

namespace lanewise {
namespace {

using Object = llvm::object::ELF64LEFile;

constexpr uint64_t pageBytes = 4096;

Error failure(const std::string &cause) {
  return {Error::Kind::Internal, "cannot link the AMD code object: " + cause};
}

template <typename T> T checked(llvm::Expected<T> result) {
  if (!result)
    throw failure(llvm::toString(result.takeError()));
  return std::move(*result);
}

template <typename T> StringRef bytesIn(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// Adds a name to a string table, and gives its offset.
uint32_t intern(std::string &table, StringRef name) {
  const size_t offset = table.size();
  table.append(name.data(), name.size()).push_back('\0');
  return offset;
}

/// What a kernel's object holds. Its one relocation points the descriptor at the code.
struct Parts {
  StringRef note, descriptor, code;
};

Parts partsOf(const Object &object) {
  Parts parts;
  size_t relocations = 0;
  for (const Object::Elf_Shdr &section : checked(object.sections())) {
    const StringRef name = checked(object.getSectionName(section));
    const StringRef bytes = llvm::toStringRef(checked(object.getSectionContents(section)));
    if (name == ".note")
      parts.note = bytes;
    else if (name == ".rodata")
      parts.descriptor = bytes;
    else if (name == ".text")
      parts.code = bytes;
    else if (name == ".rela.rodata")
      relocations = bytes.size() / sizeof(Elf64_Rela);
    else if (section.sh_type == SHT_RELA || (section.sh_flags & SHF_ALLOC) != 0)
      throw failure("it has a section " + name.str());
  }
  constexpr size_t descriptorBytes = 64;
  if (parts.note.empty() || parts.descriptor.size() != descriptorBytes || relocations != 1)
    throw failure("it holds something other than one kernel");
  return parts;
}

uint64_t sizeOfEntry(const Object &object, StringRef name) {
  for (const Object::Elf_Shdr &section : checked(object.sections())) {
    if (section.sh_type != SHT_SYMTAB)
      continue;
    const StringRef names = checked(object.getStringTableForSymtab(section));
    for (const Object::Elf_Sym &symbol : checked(object.symbols(&section)))
      if (checked(symbol.getName(names)) == name && symbol.st_value == 0)
        return symbol.st_size;
  }
  throw failure("its code does not start with " + name.str());
}

void readResources(StringRef note, Kernel &kernel) {
  Elf64_Nhdr header{};
  std::memcpy(&header, note.data(), sizeof header);
  const StringRef packed =
      note.substr(sizeof header + llvm::alignTo(header.n_namesz, 4), header.n_descsz);
  llvm::msgpack::Document metadata;
  if (header.n_type != NT_AMDGPU_METADATA || !metadata.readFromBlob(packed, /*Multi=*/false))
    throw failure("it has no metadata");
  auto entry = metadata.getRoot().getMap()["amdhsa.kernels"].getArray()[0].getMap();
  // The count includes the accumulation registers.
  kernel.registers = entry[".vgpr_count"].getUInt();
  // Either figure alone overstates: private memory may hold slots that no instruction uses, and a
  // register may be spilled to an accumulation register.
  kernel.spillBytes = std::min(entry[".private_segment_fixed_size"].getUInt(),
                               4 * entry[".vgpr_spill_count"].getUInt());
}

/// A shared object in which all that is loaded has its offset in the file for an address.
class Image {
public:
  enum Section { Note = 1, DynStr, Descriptor, Code, DynSym, Hash, Dynamic, SymTab, StrTab, Names };

  /// Sections come in the order above.
  uint64_t add(StringRef name, StringRef contents, Elf64_Shdr header) {
    header.sh_name = intern(names, name);
    header.sh_offset = append(contents, header.sh_addralign);
    header.sh_addr = (header.sh_flags & SHF_ALLOC) != 0 ? header.sh_offset : 0;
    header.sh_size = contents.size();
    sections.push_back(header);
    return header.sh_offset;
  }

  void patch(uint64_t offset, StringRef contents) {
    bytes.replace(offset, contents.size(), contents.data(), contents.size());
  }

  /// `header` gives the machine, its flags and the ABI.
  std::string finish(Elf64_Ehdr header) {
    // The table holds its own name, which `add` puts last.
    constexpr StringRef own = ".shstrtab";
    add(own, names + own.str() + '\0', {.sh_type = SHT_STRTAB, .sh_addralign = 1});
    Segments segments = {segment(PT_LOAD, PF_R, Note, Descriptor, pageBytes),
                         segment(PT_LOAD, PF_R | PF_X, Code, Code, pageBytes),
                         segment(PT_LOAD, PF_R | PF_W, DynSym, Dynamic, pageBytes),
                         segment(PT_DYNAMIC, PF_R | PF_W, Dynamic, Dynamic, 8),
                         segment(PT_NOTE, PF_R, Note, Note, 4)};
    // The first segment takes in the headers, so that the image starts at address 0.
    Elf64_Phdr &first = segments[0];
    first.p_filesz = first.p_memsz = first.p_offset + first.p_filesz;
    first.p_offset = first.p_vaddr = first.p_paddr = 0;

    header.e_type = ET_DYN;
    header.e_phoff = sizeof header;
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = segments.size();
    header.e_shnum = sections.size();
    header.e_shstrndx = Names;
    // HIP is given no size, and takes the section headers for the end.
    header.e_shoff = append({}, 8);
    for (const Elf64_Shdr &section : sections)
      append(bytesIn(section), 8);
    patch(0, bytesIn(header));
    patch(header.e_phoff, bytesIn(segments));
    return std::move(bytes);
  }

private:
  using Segments = std::array<Elf64_Phdr, 5>;

  uint64_t append(StringRef contents, uint64_t alignment) {
    const uint64_t offset = llvm::alignTo(bytes.size(), alignment);
    bytes.resize(offset);
    bytes += contents;
    return offset;
  }

  Elf64_Phdr segment(uint32_t type, uint32_t flags, Section first, Section last,
                     uint64_t alignment) const {
    const uint64_t start = sections[first].sh_offset;
    const uint64_t size = sections[last].sh_offset + sections[last].sh_size - start;
    return {type, flags, start, start, start, size, size, alignment};
  }

  std::string bytes = std::string(sizeof(Elf64_Ehdr) + sizeof(Segments), '\0');
  std::string names = std::string(1, '\0');
  std::vector<Elf64_Shdr> sections = std::vector<Elf64_Shdr>(1);
};

} // namespace

void linkCodeObject(const std::string &object, Kernel &kernel) {
  const Object input = checked(Object::create(object));
  const Parts parts = partsOf(input);
  std::string names(1, '\0');
  const uint32_t entryName = intern(names, kernel.name);
  const uint32_t descriptorName = intern(names, kernel.name + ".kd");

  Image image;
  image.add(".note", parts.note, {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4});
  const uint64_t strings = image.add(
      ".dynstr", names, {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC, .sh_addralign = 1});
  const uint64_t descriptor =
      image.add(".rodata", parts.descriptor,
                {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = 64});
  const uint64_t code = image.add(
      ".text", parts.code,
      {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR, .sh_addralign = pageBytes});
  constexpr uint64_t entryOffsetField = 16;
  image.patch(descriptor + entryOffsetField, bytesIn(code - descriptor));

  constexpr int global = STB_GLOBAL << 4;
  const std::array<Elf64_Sym, 3> symbols = {
      {{},
       {entryName, global | STT_FUNC, STV_PROTECTED, Image::Code, code,
        sizeOfEntry(input, kernel.name)},
       {descriptorName, global | STT_OBJECT, STV_PROTECTED, Image::Descriptor, descriptor,
        parts.descriptor.size()}}};
  const uint64_t table = image.add(".dynsym", bytesIn(symbols),
                                   {.sh_type = SHT_DYNSYM,
                                    .sh_flags = SHF_ALLOC,
                                    .sh_link = Image::DynStr,
                                    .sh_info = 1,
                                    .sh_addralign = pageBytes,
                                    .sh_entsize = sizeof(Elf64_Sym)});
  // One bucket and three links: the bucket starts at symbol 1, which leads to symbol 2.
  constexpr std::array<uint32_t, 6> chain = {1, 3, 1, 0, 2, 0};
  const uint64_t hash = image.add(".hash", bytesIn(chain),
                                  {.sh_type = SHT_HASH,
                                   .sh_flags = SHF_ALLOC,
                                   .sh_link = Image::DynSym,
                                   .sh_addralign = 4,
                                   .sh_entsize = 4});
  const std::array<Elf64_Dyn, 6> dynamic = {{{DT_SYMTAB, {table}},
                                             {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                             {DT_STRTAB, {strings}},
                                             {DT_STRSZ, {names.size()}},
                                             {DT_HASH, {hash}},
                                             {DT_NULL, {0}}}};
  image.add(".dynamic", bytesIn(dynamic),
            {.sh_type = SHT_DYNAMIC,
             .sh_flags = SHF_ALLOC | SHF_WRITE,
             .sh_link = Image::DynStr,
             .sh_addralign = 8,
             .sh_entsize = sizeof(Elf64_Dyn)});
  // The HSA loader finds kernels in the static table.
  image.add(".symtab", bytesIn(symbols),
            {.sh_type = SHT_SYMTAB,
             .sh_link = Image::StrTab,
             .sh_info = 1,
             .sh_addralign = 8,
             .sh_entsize = sizeof(Elf64_Sym)});
  image.add(".strtab", names, {.sh_type = SHT_STRTAB, .sh_addralign = 1});

  Elf64_Ehdr header{};
  std::memcpy(&header, object.data(), sizeof header);
  readResources(parts.note, kernel);
  kernel.code = image.finish(header);
  kernel.format = CodeFormat::AmdCodeObject;
}

} // namespace lanewise
