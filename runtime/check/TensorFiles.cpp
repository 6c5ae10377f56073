// Tells the kinds of tensor file apart, and reads and writes .npz.
#include "runtime/check/TensorFiles.h"

#include "runtime/check/Npy.h"
#include "runtime/check/OnnxTensor.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/FileKind.h"
#include "support/Text.h"

#include <zip.h>

#include <algorithm>
#include <climits>

namespace deploy::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNpySuffix = ".npy";
constexpr std::string_view kUseSavez = "save the arrays with numpy.savez";
// A small archive can hold a huge array. It may unpack to this much, or to so many times its size.
constexpr uint64_t kAlwaysUnpackedBytes = 256 << 20;
constexpr uint64_t kMaxInflation = 64;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Owns one of libzip's errors.
struct ZipError : zip_error_t {
  ZipError() : zip_error_t() { zip_error_init(this); }
  ZipError(const ZipError &) = delete;
  ~ZipError() { zip_error_fini(this); }
};

/// Takes over `source`, which is null if making it gave `error`.
Archive openArchive(zip_source_t *source, int flags, ZipError &error) {
  Archive archive(source ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (archive)
    return archive;
  zip_source_free(source);
  throw InputError("cannot open it as an .npz archive: {}", zip_error_strerror(&error));
}

/// The buffer grows with the data that really arrives, whatever size the entry claims.
std::vector<uint8_t> readEntry(zip_t *archive, const zip_stat_t &entry) {
  const size_t chunkBytes = std::min<size_t>(entry.size + 1, 1 << 20);
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0),
                                                          zip_fclose);
  if (!file)
    throw InputError("{}", zip_strerror(archive));
  std::vector<uint8_t> bytes;
  for (zip_int64_t count = 1; count != 0;) {
    size_t size = bytes.size();
    bytes.resize(size + chunkBytes);
    count = zip_fread(file.get(), bytes.data() + size, chunkBytes);
    if (count < 0)
      throw InputError("{}", zip_file_strerror(file.get()));
    bytes.resize(size + count);
    if (bytes.size() > entry.size)
      throw InputError("it is longer than the archive says");
  }
  return bytes;
}

/// Leaves out what an archiver adds when somebody zips a folder of .npy files.
std::vector<zip_stat_t> listArrays(zip_t *archive, uint64_t archiveBytes) {
  std::vector<zip_stat_t> entries;
  const uint64_t limit =
      std::clamp(kMaxInflation * archiveBytes, kAlwaysUnpackedBytes, kMaxFileBytes);
  uint64_t budget = limit;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    zip_stat_t entry;
    // libzip would take a name with a control character for code page 437.
    if (zip_stat_index(archive, index, ZIP_FL_ENC_RAW, &entry) != 0)
      throw InputError("{}", zip_strerror(archive));
    std::string_view name = entry.name;
    if (name.ends_with("data.pkl"))
      throw InputError("it is a PyTorch file; {}", kUseSavez);
    if (entry.size > budget)
      throw InputError("it unpacks to more than {} MiB, the limit for a compressed archive of its "
                       "size; {}",
                       limit >> 20, kUseSavez);
    budget -= entry.size;
    if (!name.ends_with('/') && !name.starts_with("__MACOSX/"))
      entries.push_back(entry);
  }
  return entries;
}

std::vector<NamedTensor> parseNpz(std::span<const uint8_t> bytes) {
  ZipError zipError;
  Archive archive = openArchive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &zipError),
                                ZIP_RDONLY, zipError);
  std::vector<NamedTensor> arrays;
  for (const zip_stat_t &entry : listArrays(archive.get(), bytes.size())) {
    std::string name = entry.name;
    if (name.ends_with(kNpySuffix))
      name.resize(name.size() - kNpySuffix.size());
    try {
      arrays.push_back({name, parseNpy(readEntry(archive.get(), entry))});
    } catch (const InputError &error) {
      throw InputError("the array {}: {}", quote(name), error.what());
    }
  }
  return arrays;
}

[[noreturn]] void refuseAsNoTensor(std::string_view text) {
  switch (identifyFile(text)) {
  case FileKind::Empty:
    throw InputError("the file is empty");
  case FileKind::GitLfsPointer:
    throw InputError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  case FileKind::Pickle:
    throw InputError("it holds pickled Python objects, which are never loaded; {}", kUseSavez);
  case FileKind::Safetensors:
    throw InputError("it is a safetensors file; {}", kUseSavez);
  case FileKind::Image:
    throw InputError("it is an image; prepare it as the model expects, and {}", kUseSavez);
  default:
    throw InputError("it is not an .npz, an .npy or an ONNX tensor (.pb)");
  }
}

} // namespace

std::vector<NamedTensor> parseTensorFile(const std::string &name, std::span<const uint8_t> bytes) {
  std::string_view text = asText(bytes);
  FileKind kind = identifyFile(text);
  if (kind == FileKind::Zip)
    return parseNpz(bytes);
  if (kind == FileKind::Npy)
    return {{name, parseNpy(bytes)}};
  onnx::TensorProto proto;
  if (text.size() > INT_MAX || !proto.ParseFromString(text) || !proto.has_data_type())
    refuseAsNoTensor(text);
  return {{proto.name().empty() ? name : proto.name(), tensorFromProto(proto)}};
}

std::vector<NamedTensor> readTensorFiles(std::span<const fs::path> paths) {
  std::vector<NamedTensor> arrays;
  for (const fs::path &path : paths) {
    std::vector<uint8_t> bytes = readFile(path);
    try {
      std::ranges::move(parseTensorFile(path.stem(), bytes), std::back_inserter(arrays));
    } catch (const InputError &error) {
      throw InputError("{}: {}", path.string(), error.what());
    }
  }
  return arrays;
}

void writeNpz(const fs::path &path, std::span<const NamedTensor> tensors) try {
  // libzip reads the entries only when the archive closes.
  std::vector<std::vector<uint8_t>> entries;
  ZipError zipError;
  Archive archive = openArchive(zip_source_file_create(path.c_str(), 0, 0, &zipError),
                                ZIP_CREATE | ZIP_TRUNCATE, zipError);
  for (const auto &[name, tensor] : tensors) {
    const std::vector<uint8_t> &bytes = entries.emplace_back(formatNpy(tensor));
    zip_source_t *source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    std::string file = name + std::string(kNpySuffix);
    zip_int64_t index = zip_file_add(archive.get(), file.c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0) {
      zip_source_free(source);
      throw InputError("{}", zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0)
    throw InputError("{}", zip_strerror(archive.get()));
  std::ignore = archive.release();
} catch (const InputError &error) {
  throw InputError("cannot write {}: {}", path.string(), error.what());
}

} // namespace deploy::runtime
