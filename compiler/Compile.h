// The whole compiler as a library: an ONNX model goes in, and a bundle comes out.
#pragma once

#include "bundle/Bundle.h"
#include "support/Error.h"
#include "support/Interrupt.h"

#include <filesystem>

namespace deploy {

/// docs/precision.md says what each keeps.
enum class Precision : uint8_t { Default, High, Fast };

/// Takes the word that --precision and the manifest have for one.
std::optional<Precision> precisionNamed(std::string_view name);

struct Progress {
  /// What the compiler is doing, in a few words.
  std::string_view stage;
  /// A rough share of the work that is done. It never falls.
  double fraction = 0;
};

struct CompileOptions {
  /// The values of symbolic sizes. The bundle holds a variant for each combination. Sizes that
  /// depend on each other are given together: {"height,width", {224, 224, 480, 640}}.
  std::map<std::string, std::vector<int64_t>> dims;
  /// Whole shapes, by the name of the input.
  std::map<std::string, bundle::Shape> shapes;
  /// Tensor files with data for the inputs. They fix symbolic sizes, and the inputs that decide
  /// shapes or axes become constants.
  std::vector<std::filesystem::path> freeze;
  Precision precision = Precision::Default;
  /// The names or the op types of nodes to compute with high precision in any case.
  std::vector<std::string> precise;
  /// The names or the op types of nodes to run on the CPU.
  std::vector<std::string> cpu;
  /// The names of inputs, each with that of the output which is its value in the next run. Such a
  /// pair stays on the device, starts as zeros, and is neither an input nor an output of the
  /// bundle.
  std::map<std::string, std::string> state;
  /// Inner values of the graph to give as further outputs, wherever and however they are stored. A
  /// value that the layers store in any case is computed as it would be without.
  std::vector<std::string> probes;
  bool npuOnly = false;
  /// Another dispatch begins where the estimate would pass this. The default is 0.4 s.
  std::optional<double> longestDispatchUs;
  /// Prints the time of each stage and pass to the standard error.
  bool timing = false;
  /// Called on the compiling thread as each stage begins, and now and then within one. It must not
  /// throw. If it returns false, the compile throws Interrupted and writes nothing.
  std::function<bool(const Progress &)> progress;
  /// What to plan for: "typical", "slow", or the path of a file of costs.
  std::string costs = "typical";
  /// Gives up speed for the best-attested ways to use the hardware.
  bool conservative = false;
  /// Real inputs, by which the default precision finds the roundings that matter: the tensor files
  /// of one sample, and folders in which each such file is a sample. Without them it makes some.
  std::vector<std::filesystem::path> samples;
  /// For a decoder whose key-value cache grows: the most tokens that it is to hold. The bundle is
  /// then one for a runtime::Generator.
  std::optional<int64_t> context;
  /// The least and the most of symbolic sizes that may be anything between.
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  /// The inputs that become constants: all their elements in order, or one for all.
  std::map<std::string, std::vector<double>> pins;
};

struct ModelSource {
  /// The model's file. With `bytes` it need not exist, but still gives the model its name and the
  /// folder for its external data.
  std::filesystem::path path;
  std::optional<std::string_view> bytes;
};

struct CompileResult {
  bundle::Manifest manifest;
  uint32_t programBytes = 0; ///< Of the largest core program.
  uint32_t programCount = 0;
  /// What each dispatch adds to the estimates of its layers: as planned, and with the slow costs.
  double launchUs = 0, slowLaunchUs = 0;
};

/// Returns a bundle that is in memory. Throws InputError, InternalError or Interrupted.
bundle::Bundle compile(const ModelSource &source, const CompileOptions &options = {});

/// Writes the bundle to `output` instead, whole or not at all.
CompileResult compile(const ModelSource &source, const std::filesystem::path &output,
                      const CompileOptions &options = {});

/// Which ops run on the NPU, as a page of Markdown.
std::string describeOperators();

/// The stages that `emitStage` takes, in the order in which they run.
std::vector<std::string> stageNames();

/// Compiles as far as a stage, and returns its IR or assembly. Throws as `compile` does.
std::string emitStage(const ModelSource &source, const std::string &stage,
                      const CompileOptions &options = {});

} // namespace deploy
