#include "compiler/BuildId.h"

#include "runtime/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>
#include <link.h>

namespace lanewise {
namespace {

using Segment = ElfW(Phdr);

std::string idAmong(llvm::StringRef notes, uint64_t alignment) {
  ElfW(Nhdr) header;
  while (notes.size() >= sizeof header) {
    std::memcpy(&header, notes.data(), sizeof header);
    const size_t contents = llvm::alignTo(sizeof header + header.n_namesz, alignment);
    if (header.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof header).starts_with("GNU"))
      return llvm::toHex(notes.substr(contents, header.n_descsz), /*LowerCase=*/true);
    notes = notes.substr(llvm::alignTo(contents + header.n_descsz, alignment));
  }
  return {};
}

int readIdIfOurs(dl_phdr_info *image, size_t, void *result) {
  const llvm::ArrayRef<Segment> segments(image->dlpi_phdr, image->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&readIdIfOurs) - image->dlpi_addr;
  if (llvm::none_of(segments, [&](const Segment &segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  std::string &id = *static_cast<std::string *>(result);
  for (const Segment &segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty())
      continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto *notes = reinterpret_cast<const char *>(image->dlpi_addr + segment.p_vaddr);
    id = idAmong({notes, segment.p_memsz}, std::max<uint64_t>(segment.p_align, 4));
  }
  return 1;
}

} // namespace

const std::string &buildId() {
  static const std::string id = [] {
    std::string found;
    dl_iterate_phdr(readIdIfOurs, &found);
    if (found.empty())
      throw Error(Error::Kind::Internal, "the compiler was linked without --build-id");
    return found;
  }();
  return id;
}

} // namespace lanewise
