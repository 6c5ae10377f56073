// Writing and reading bundles, and refusing bad ones.
#include "bundle/Bundle.h"
#include "bundle/StagedFolder.h"
#include "support/Error.h"
#include "support/File.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <sys/resource.h>

namespace deploy::bundle {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Every later version must read this file. Never change it; add another for a new format.
std::string formatOne() { return std::string(asText(readFile("test/manifest-format-1.json"))); }

class BundleTest : public testing::Test {
protected:
  void write(std::vector<uint8_t> weights) {
    Files files = {{"weights.bin", std::move(weights)}};
    for (const auto &[name, digest] : manifest.sha256)
      files.try_emplace(name);
    writeBundle(folder, manifest, files);
  }

  Manifest manifest = parseManifest(formatOne());
  TemporaryFolder parent;
  fs::path folder = parent.path() / "model.npu";
};

void expectRefusal(const char *pointer, const nlohmann::json &value, const char *message) {
  nlohmann::json json = nlohmann::json::parse(formatOne());
  json[nlohmann::json::json_pointer(pointer)] = value;
  EXPECT_THAT([&] { parseManifest(json.dump()); }, ThrowsMessage<InputError>(HasSubstr(message)))
      << pointer;
}

TEST(ManifestTest, ScalarsMakeItFormatTwoAndTheirPatchesStayInBounds) {
  Manifest manifest = parseManifest(formatOne());
  Variant &variant = manifest.variants.front();
  auto isNpu = [](const Step &step) { return std::holds_alternative<NpuStep>(step); };
  auto &scalars = std::get<NpuStep>(*std::ranges::find_if(variant.steps, isNpu)).scalars;
  scalars = {{variant.inputs.front().name, 1, 8, {{0, 16, 5, 7}, {std::nullopt, 0, 1, 2}}}};
  std::string json = toJson(manifest);
  EXPECT_EQ(nlohmann::json::parse(json)["format_version"], 2);
  EXPECT_EQ(toJson(parseManifest(json)), json);
  uint64_t end = manifest.buffer(BufferId::Constants).bytes;
  for (const Patch &bad : {Patch{99, 0}, Patch{0, 2}, Patch{std::nullopt, end}}) {
    scalars.front().patches = {bad};
    EXPECT_THAT([&] { validate(manifest); }, ThrowsMessage<InputError>(HasSubstr("is no word of")));
  }
}

TEST_F(BundleTest, GoesFromDiskToMemoryAndBackWithItsDigestsChecked) {
  write({1, 2, 3});
  Files files = Bundle(folder).files();
  Bundle::fromFiles(files).save(parent.path() / "copy.npu");
  EXPECT_EQ(Bundle(parent.path() / "copy.npu").files(), files);

  files["weights.bin"] = {4};
  EXPECT_THAT([&] { Bundle::fromFiles(files).read("weights.bin"); },
              ThrowsMessage<InputError>(HasSubstr("SHA-256")));
  files.erase("weights.bin");
  EXPECT_THAT([&] { Bundle::fromFiles(files).save(folder); },
              ThrowsMessage<InputError>(HasSubstr("is missing")));
  EXPECT_THAT(Bundle(folder).read("weights.bin"), ElementsAre(1, 2, 3));
  EXPECT_THAT([] { Bundle::fromFiles({}); }, ThrowsMessage<InputError>(HasSubstr("not a bundle")));
}

TEST(ManifestTest, KeepsEveryKeyOfFormatOne) {
  nlohmann::json original = nlohmann::json::parse(formatOne()).flatten();
  nlohmann::json rewritten = nlohmann::json::parse(toJson(parseManifest(formatOne()))).flatten();
  for (const auto &[key, value] : original.items())
    EXPECT_EQ(rewritten[key], value) << key;
}

TEST(ManifestTest, SkipsUnknownKeys) {
  nlohmann::json json = nlohmann::json::parse(formatOne());
  json["later"] = json["variants"][0]["later"] = json["options"]["later"] = {{"a", 1.5}};
  EXPECT_EQ(toJson(parseManifest(json.dump())), toJson(parseManifest(formatOne())));
}

TEST(ManifestTest, RefusesWhatItCannotTrust) {
  expectRefusal("/format_version", kFormatVersion + 1, "newer");
  expectRefusal("/buffers/constants/file", "../weights.bin", "outside the bundle");
  expectRefusal("/buffers/constants/file", "/weights.bin", "outside the bundle");
  expectRefusal("/buffers/constants/file", "other.bin", "no digest");
  expectRefusal("/buffers/state/fills/0/offset", 1 << 30, "outside the state buffer");
  expectRefusal("/buffers/state/fills/0/offset", -8, "-8 where an integer from 0");
  expectRefusal("/buffers/state/fills/0/pattern", int64_t{1} << 32, "to 4294967295 belongs");
  expectRefusal("/variants/0/inputs/0/shape/0", 1.5, "1.5 where an integer");
  expectRefusal("/format_version", 1e99, "where an integer");
  expectRefusal("/variants/0/steps/1/inputs/0/offset", 48, "outside the inputs buffer");
  expectRefusal("/variants/0/steps/1/inputs/0/offset", 1, "no multiple");
  expectRefusal("/variants/0/steps/1/inputs/0/strides/0", -8, "stride -8");
  expectRefusal("/variants/0/steps/1/inputs/0/strides", nlohmann::json::array({1}), "1 strides");
  expectRefusal("/variants/0/steps/1/inputs/0/name", "z", "no earlier step");
  expectRefusal("/variants/0/inputs/0/type", "float7", "not an element type");
  expectRefusal("/variants", 3, "damaged");
  EXPECT_THROW(parseManifest(std::string(100000, '[')), InputError);
  EXPECT_THROW(parseManifest(R"({"format_version": )" + std::string(100000, '[') +
                             std::string(100000, ']') + "}"),
               InputError);
}

TEST_F(BundleTest, ReplacesABundleAndLeavesNothingElse) {
  write({1});
  write({2, 3});
  EXPECT_THAT(Bundle(folder).read("weights.bin"), ElementsAre(2, 3));
  EXPECT_EQ(std::distance(fs::directory_iterator(parent.path()), {}), 1);
}

TEST_F(BundleTest, NeverClearsAnotherFolder) {
  fs::create_directory(folder);
  writeFile(folder / kManifestFile, asBytes(R"({"name": "a web app"})"));
  EXPECT_THAT([&] { write({1}); }, ThrowsMessage<InputError>(HasSubstr("not a bundle")));
  EXPECT_THAT(asText(readFile(folder / kManifestFile)), HasSubstr("web app"));
}

TEST_F(BundleTest, AFailedWriteLeavesThePreviousBundle) {
  write({1});
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  rlimit small = {1 << 16, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(write(std::vector<uint8_t>(1 << 17)), InputError);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(Bundle(folder).read("weights.bin"), ElementsAre(1));
  EXPECT_EQ(std::distance(fs::directory_iterator(parent.path()), {}), 1);
}

TEST_F(BundleTest, AKillLeavesThePreviousBundleAndTheNextWriteTidiesUp) {
  write({1});
  auto killedWhileWriting = [&] {
    rlimit small = {1 << 16, 1 << 16};
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    setrlimit(RLIMIT_FSIZE, &small);
    write(std::vector<uint8_t>(1 << 17));
  };
  EXPECT_EXIT(killedWhileWriting(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(Bundle(folder).read("weights.bin"), ElementsAre(1));
  EXPECT_EQ(std::distance(fs::directory_iterator(parent.path()), {}), 2);
  write({2});
  EXPECT_EQ(std::distance(fs::directory_iterator(parent.path()), {}), 1);
}

TEST_F(BundleTest, LeavesTheWorkOfAnotherWriterAlone) {
  StagedFolder other(folder);
  write({1});
  EXPECT_TRUE(fs::exists(other.path()));
}

TEST_F(BundleTest, ReplacesItsOwnFilesAndKeepsOthers) {
  manifest.sha256["stale/stream.bin"];
  write({1});
  manifest.sha256.erase("stale/stream.bin");
  fs::create_directory(folder / "notes");
  writeFile(folder / "notes/model.onnx", asBytes("mine"));
  fs::create_symlink("nowhere", folder / "link");
  write({2});
  EXPECT_EQ(asText(readFile(folder / "notes/model.onnx")), "mine");
  EXPECT_EQ(fs::read_symlink(folder / "link"), "nowhere");
  EXPECT_FALSE(fs::exists(folder / "stale"));
}

TEST_F(BundleTest, RefusesAChangedMissingOrLinkedFile) {
  write({1});
  auto read = [&] { Bundle(folder).read("weights.bin"); };
  fs::rename(folder / "weights.bin", parent.path() / "outside.bin");
  EXPECT_THAT(read, ThrowsMessage<InputError>(HasSubstr("\"weights.bin\" is missing")));
  fs::create_symlink("../outside.bin", folder / "weights.bin");
  EXPECT_THAT(read, ThrowsMessage<InputError>(HasSubstr("outside the bundle")));
  fs::remove(folder / "weights.bin");
  writeFile(folder / "weights.bin", std::vector<uint8_t>{2});
  EXPECT_THAT(read, ThrowsMessage<InputError>(HasSubstr("digest")));
}

} // namespace
} // namespace deploy::bundle
