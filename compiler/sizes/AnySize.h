// Runs a model on inputs of any size, and keeps the shapes that it has compiled.
#pragma once

#include "compiler/sizes/ShapeCompiler.h"
#include "runtime/Executor.h"

#include <list>
#include <set>

namespace deploy {

/// Tells the options' log which nodes are on the CPU, and why.
void logCpuNodes(std::span<const bundle::Placement> placement, const ModelSessionOptions &options,
                 bool isWarning = false);

/// Any thread may call it; its runs take turns.
class AnySize {
public:
  AnySize(frontend::Model model, std::string name, ModelSessionOptions options,
          runtime::Device device);

  /// Throws InputError or DeviceError.
  runtime::RunResult run(const runtime::TensorMap &inputs);

private:
  struct Shape {
    std::string instance;
    bundle::Manifest manifest;
    /// None for a shape that could not be compiled.
    std::unique_ptr<runtime::Executor> executor;
  };

  Instance instanceOf(const runtime::TensorMap &given) const;
  void findLookUps();
  void findLateWork(const runtime::TensorMap &given);
  runtime::RunResult runParts(const runtime::TensorMap &given);
  Shape &shapeFor(const Instance &instance, const runtime::TensorMap &given);
  void dropOldShapes();
  runtime::RunResult runOnCpu(const runtime::TensorMap &given);

  frontend::Model model;
  std::string name;
  ModelSessionOptions options;
  runtime::Device device;
  std::vector<bundle::TensorInfo> inputs;
  ShapeCompiler compiler{model, name, options};
  Turns turns;

  bool isAnalysed = false, staysOnCpu = false;
  /// The inputs whose values a shape is compiled for.
  std::set<std::string> deciding;
  /// The model up to its look-ups in large tables, or to a size that depends on data, and the
  /// model after that. They run instead.
  std::vector<std::unique_ptr<AnySize>> parts;
  std::shared_ptr<runtime::Residence> residence = runtime::Executor::newResidence(device);
  /// The last to be used is first.
  std::list<Shape> shapes;
  std::optional<runtime::OnnxSession> onCpu;
};

} // namespace deploy
