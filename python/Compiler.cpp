// deploy_compile._compiler: the compiler and the check for Python. Arguments are the dataclasses of
// deploy_compile/_options.py.
#include "compiler/Audit.h"
#include "compiler/ModelSession.h"
#include "compiler/accuracy/Accuracy.h"
#include "compiler/report/Report.h"
#include "emulator/evidence/Report.h"
#include "python/ExternalFiles.h"
#include "python/Sessions.h"

#include <sstream>

namespace fs = std::filesystem;
using namespace deploy;
using namespace deploy::python;

namespace {

/// Leaves `target` as it is if the field is None.
template <typename T>
void read(py::handle object, const char *field, T &target) {
  if (py::object value = object.attr(field); !value.is_none())
    target = value.cast<T>();
}

/// The result refers to the bytes that `source` holds.
ModelSource toSource(py::handle source) {
  ModelSource result;
  read(source, "path", result.path);
  if (py::object content = source.attr("content"); !content.is_none())
    result.bytes = std::string_view(py::bytes(content));
  return result;
}

CompileOptions toOptions(py::handle options) {
  CompileOptions result;
  read(options, "dims", result.dims);
  read(options, "ranges", result.ranges);
  read(options, "pins", result.pins);
  read(options, "shapes", result.shapes);
  read(options, "freeze", result.freeze);
  read(options, "samples", result.samples);
  read(options, "precise", result.precise);
  read(options, "cpu", result.cpu);
  read(options, "state", result.state);
  read(options, "context", result.context);
  read(options, "npu_only", result.npuOnly);
  read(options, "longest_dispatch_us", result.longestDispatchUs);
  read(options, "costs", result.costs);
  read(options, "conservative", result.conservative);
  read(options, "timing", result.timing);
  result.precision =
      precisionNamed(options.attr("precision").cast<std::string>()).value_or(Precision::Default);
  return result;
}

runtime::CheckOptions toCheckOptions(py::handle trial) {
  runtime::CheckOptions result;
  read(trial, "device", result.openDevice);
  read(trial, "files", result.inputs);
  read(trial, "tensors", result.tensors);
  read(trial, "seed", result.seed);
  read(trial, "tolerance", result.tolerance.relativeL2);
  read(trial, "channel_tolerance", result.tolerance.channelL2);
  read(trial, "integer_tolerance", result.tolerance.integerMismatch);
  read(trial, "max_error", result.tolerance.largestError);
  return result;
}

/// No Python object lives in C++ during the call, in which Python may end this thread (Gil.h).
void show(py::handle progress, const std::string &stage, double fraction) {
  PyObject *result = PyObject_CallFunction(progress.ptr(), "sd", stage.c_str(), fraction);
  if (!result)
    throw py::error_already_set();
  Py_DECREF(result);
}

/// Returns `work(source, options)`, and calls `progress(stage, fraction)` meanwhile.
template <typename Work>
auto runJob(py::handle model, CompileOptions options, py::handle progress, Work work) {
  LongCall call;
  if (!progress.is_none())
    options.progress = [&](const Progress &now) {
      return call.callBack([&] { show(progress, std::string(now.stage), now.fraction); });
    };
  ModelSource source = toSource(model);
  return call.run([&] { return work(source, options); });
}

void compileModel(py::handle model, const fs::path &output, py::handle given, py::handle progress) {
  runJob(model, toOptions(given), progress,
         [&](const auto &source, const auto &options) { return compile(source, output, options); });
}

py::str emit(py::handle model, const std::string &stage, py::handle given, py::handle progress) {
  return toStr(runJob(model, toOptions(given), progress, [&](const auto &source, const auto &all) {
    return emitStage(source, stage, all);
  }));
}

py::tuple choose(py::handle model, py::handle given, py::handle trial, py::handle progress) {
  runtime::CheckOptions samples = toCheckOptions(trial);
  PrecisionChoice choice =
      runJob(model, toOptions(given), progress, [&](const auto &source, const auto &options) {
        return choosePrecision(source, options, samples);
      });
  std::ostringstream text;
  printPrecisionChoice(text, choice);
  py::list nodes;
  for (const std::string &node : choice.nodes)
    nodes.append(toStr(node));
  return py::make_tuple(nodes, toStr(text.str()));
}

py::tuple checkModel(py::handle model, const fs::path &folder, std::vector<fs::path> freeze,
                     std::vector<fs::path> samples, py::handle trial, bool layers,
                     py::handle progress) {
  runtime::CheckOptions checking = toCheckOptions(trial);
  checking.layers = layers;
  CompileOptions recorded = recordedOptions(bundle::Bundle(folder).manifest());
  recorded.freeze = std::move(freeze);
  recorded.samples = std::move(samples);
  runtime::CheckResult result =
      runJob(model, std::move(recorded), progress, [&](const auto &source, const auto &options) {
        runtime::CheckResult found = check(source, folder, options, checking);
        addCheckToReport(folder, found);
        return found;
      });
  std::ostringstream text;
  printCheck(text, result);
  return py::make_tuple(toStr(checkToJson(result)), toStr(text.str()));
}

py::str auditBundle(const fs::path &folder) {
  return toStr(
      LongCall().run([&] { return emulator::describeEvidence(audit(bundle::Bundle(folder))); }));
}

/// A ModelSession that keeps what it logs until Python asks.
class LoggedSession {
public:
  LoggedSession(const ModelSource &source, ModelSessionOptions options,
                const runtime::Device &device)
      : session(source, withLog(std::move(options)), device) {}

  py::list takeLog() {
    std::unique_lock lock(mutex);
    auto entries = std::exchange(log, {});
    lock.unlock();
    py::list taken;
    for (const auto &[isWarning, message] : entries)
      taken.append(py::make_tuple(isWarning, toStr(message)));
    return taken;
  }

private:
  ModelSessionOptions withLog(ModelSessionOptions options) {
    options.log = [this](bool isWarning, const std::string &message) {
      std::scoped_lock lock(mutex);
      log.emplace_back(isWarning, message);
    };
    return options;
  }

  std::mutex mutex;
  std::vector<std::pair<bool, std::string>> log;

public:
  ModelSession session;
};

void addModelSession(py::module_ &module) {
  py::class_<LoggedSession>(module, "ModelSession")
      .def(py::init([](py::handle model, py::handle given, bool usesCache,
                       std::optional<size_t> keptShapes, const runtime::Device &device) {
        ModelSessionOptions options{toOptions(given), usesCache};
        options.keptShapes = keptShapes.value_or(options.keptShapes);
        ModelSource source = toSource(model);
        return LongCall().run(
            [&] { return std::make_unique<LoggedSession>(source, options, device); });
      }))
      .def("inputs", [](const LoggedSession &self) { return describe(self.session.inputs()); })
      .def("outputs", [](const LoggedSession &self) { return describe(self.session.outputs()); })
      .def("metadata", [](const LoggedSession &self) { return describe(self.session.metadata()); })
      .def("run",
           [](LoggedSession &self, const runtime::TensorMap &inputs) {
             auto [outputs, cost] = LongCall().run([&] { return self.session.run(inputs); });
             return py::make_tuple(outputs, toDict(cost));
           })
      .def("take_log", &LoggedSession::takeLog);
}

py::object listExternalFiles(const py::bytes &model) {
  std::string_view bytes = model;
  auto files = LongCall().run([&] { return externalFiles(bytes); });
  if (!files)
    return py::none();
  py::list names;
  for (const std::string &name : *files)
    names.append(py::bytes(name));
  return names;
}

} // namespace

PYBIND11_MODULE(_compiler, module) {
  // That module registers the types Device and Tensor.
  py::module_::import("deploy_compile._native");
  setUpModule();
  module.def("compile", &compileModel);
  module.def("emit", &emit);
  module.def("choose_precision", &choose);
  module.def("check", &checkModel);
  module.def("audit", &auditBundle);
  module.def("describe_operators", &describeOperators);
  module.def("external_files", &listExternalFiles);
  module.def("check_replaceable", &bundle::checkReplaceable);
  addModelSession(module);
}
