// The marks at the start of the files that people mistake for models and tensors.
#include "support/FileKind.h"

#include <algorithm>
#include <array>

namespace deploy {
namespace {

using namespace std::literals;

struct Mark {
  FileKind kind;
  std::string_view bytes;
  size_t offset = 0;
};

constexpr auto kMarks = std::to_array<Mark>({
    {FileKind::Gguf, "GGUF"},
    {FileKind::GitLfsPointer, "version https://git-lfs"},
    {FileKind::Gzip, "\x1F\x8B"},
    {FileKind::Hdf5, "\x89HDF"},
    {FileKind::Image, "\x89PNG"},
    {FileKind::Image, "\xFF\xD8\xFF"},
    {FileKind::Npy, "\x93NUMPY"},
    {FileKind::Pickle, "\x80\2"},
    {FileKind::Pickle, "\x80\3"},
    {FileKind::Pickle, "\x80\4"},
    {FileKind::Pickle, "\x80\5"},
    {FileKind::Zip, "PK\3\4"},
    {FileKind::Zip, "PK\5\6"},
    {FileKind::OrtFormat, "ORTM", 4},
    {FileKind::TensorFlowLite, "TFL3", 4},
    // The high bytes of the header's length, and the start of its JSON.
    {FileKind::Safetensors, "\0\0\0{"sv, 5},
});

} // namespace

FileKind identifyFile(std::string_view start) {
  std::string_view text = start.substr(std::min(start.find_first_not_of("\r\n "), start.size()));
  if (text.starts_with("<!") || text.starts_with("<html"))
    return FileKind::WebPage;
  for (const Mark &mark : kMarks)
    if (start.size() > mark.offset && start.substr(mark.offset).starts_with(mark.bytes))
      return mark.kind;
  return start.empty() ? FileKind::Empty : FileKind::Unknown;
}

} // namespace deploy
