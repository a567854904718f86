#include "compiler/cache/BuildIdentity.h"

#include "support/Files.h"
#include "support/Sha256.h"

#include <link.h>

namespace warpsmith {

static std::string_view findBuildId(const char *notes, size_t size, size_t alignment) {
  auto padded = [&](size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
    std::string_view owner(notes + at + sizeof *note, note->n_namesz);
    size_t description = padded(at + sizeof *note + note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
      return {notes + description, note->n_descsz};
    at = padded(description + note->n_descsz);
  }
  return {};
}

static int readProgramBuildId(dl_phdr_info *object, size_t, void *result) {
  auto &id = *static_cast<std::string_view *>(result);
  for (const ElfW(Phdr) &segment : std::span(object->dlpi_phdr, object->dlpi_phnum))
    if (segment.p_type == PT_NOTE && id.empty())
      id = findBuildId(reinterpret_cast<const char *>(object->dlpi_addr + segment.p_vaddr),
                       segment.p_memsz, segment.p_align == 8 ? 8 : 4);
  return 1; // The program comes first; stop there.
}

const std::string &buildIdentity() {
  static const std::string identity = [] {
    std::string_view id;
    dl_iterate_phdr(readProgramBuildId, &id);
    // Without a build ID, hash the whole program, which is slower.
    return id.empty() ? sha256(asText(MappedFile("/proc/self/exe").bytes())) : sha256(id);
  }();
  return identity;
}

} // namespace warpsmith
