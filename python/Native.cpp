// deploy_compile._native: the runtime for Python, with no MLIR. The package gives it its public
// form.
#include "bundle/Cache.h"
#include "python/Sessions.h"
#include "runtime/Generator.h"

#include <pybind11/numpy.h>

#include <dlfcn.h>

using namespace deploy;
using namespace deploy::python;
using namespace deploy::runtime;

namespace {

using ReleaseGil = py::call_guard<WithoutGil>;

/// `array` is contiguous and in the machine's byte order.
Tensor fromArray(const py::array &array) {
  auto name = array.dtype().attr("name").cast<std::string>();
  std::optional<ElementType> type = bundle::parseTypeName(name);
  if (!type)
    throw InputError("arrays of {} are not supported", name);
  return {*type,
          Shape(array.shape(), array.shape() + array.ndim()),
          {static_cast<const std::byte *>(array.data()), size_t(array.nbytes())}};
}

py::dtype dtypeOf(const Tensor &tensor) {
  if (tensor.type() == ElementType::BFloat16)
    return py::dtype::from_args(py::module_::import("ml_dtypes").attr("bfloat16"));
  return py::dtype(std::string(bundle::typeName(tensor.type())));
}

py::array toArray(const Tensor &tensor) {
  return {dtypeOf(tensor), tensor.shape(), tensor.bytes().data()};
}

py::tuple run(Session &session, const TensorMap &inputs, bool outputsOnDevice) {
  auto [outputs, cost] = LongCall().run([&] { return session.run(inputs, {outputsOnDevice}); });
  return py::make_tuple(outputs, toDict(cost));
}

py::bytes readBundleFile(const std::filesystem::path &folder, const std::string &name) {
  std::vector<uint8_t> bytes = bundle::Bundle(folder).read(name);
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

void addGenerator(py::module_ &module) {
  using Tokens = std::vector<int64_t>;
  py::class_<Generator::Stream>(module, "Stream").def("next", [](Generator::Stream &stream) {
    return LongCall().run([&] { return stream.next(); });
  });

  py::class_<Generator>(module, "Generator")
      .def(py::init([](const std::filesystem::path &bundle, const Device &device) {
        return LongCall().run([&] { return Generator(bundle, device); });
      }))
      .def("context", [](const Generator &self) { return self.decoding().context; })
      .def("end_tokens", [](const Generator &self) { return self.decoding().endTokens; })
      .def("start_token", [](const Generator &self) { return self.decoding().startToken; })
      .def("vocabulary", &Generator::vocabulary)
      .def("encoder_inputs", [](const Generator &self) { return describe(self.encoderInputs()); })
      .def("encode",
           [](Generator &self, const TensorMap &inputs) {
             LongCall().run([&] { return self.encode(inputs), true; });
           })
      .def("feed",
           [](Generator &self, const Tokens &tokens) {
             return toArray(LongCall().run([&] { return self.feed(tokens); }));
           })
      .def("generate",
           [](Generator &self, const Tokens &prompt, double temperature, int64_t topK, double topP,
              uint64_t seed, std::optional<int64_t> most, std::optional<Tokens> ends,
              Tokens suppressed) {
             GenerateOptions options{
                 {temperature, topK, topP, seed}, most, std::move(ends), std::move(suppressed)};
             return LongCall().run([&] { return self.generate(prompt, options); });
           })
      .def("rewind", &Generator::rewind, ReleaseGil())
      .def("reset", &Generator::reset, ReleaseGil())
      .def("tokens", &Generator::tokens, ReleaseGil())
      .def("statistics", [](const Generator &self) {
        return toDict(LongCall().run([&] { return self.statistics(); }));
      });
}

void addCache(py::module_ &module) {
  namespace cache = bundle::cache;
  using Path = std::filesystem::path;
  module.def("cache_folder", &cache::folder);
  module.def("clear_cache", &cache::clear, ReleaseGil());
  module.def("load_cached_bundle", [](const std::string &key, const Path &output) {
    WithoutGil released;
    std::optional<bundle::Bundle> kept = cache::load(key);
    if (kept)
      kept->save(output);
    return kept.has_value();
  });
  module.def("cache_bundle", [](const std::string &key, const Path &folder) {
    return toStr(LongCall().run([&] { return cache::store(key, bundle::Bundle(folder)); }));
  });
  module.def("load_cached_note",
             [](const std::string &key) { return py::bytes(cache::loadNote(key).value_or("")); });
  module.def("cache_note", [](const std::string &key, const std::string &text) {
    return toStr(cache::storeNote(key, text));
  });
}

std::filesystem::path runtimeFolder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&Device::list), &library);
  return std::filesystem::canonical(library.dli_fname).parent_path();
}

} // namespace

PYBIND11_MODULE(_native, module) {
  setUpModule();
  module.attr("version") = DEPLOY_VERSION;
  module.def("library_folder", &runtimeFolder);
  py::class_<Tensor>(module, "Tensor")
      .def(py::init(&fromArray))
      .def("shape", &Tensor::shape)
      .def("dtype", &dtypeOf)
      .def("numpy", &toArray);
  py::class_<Device>(module, "Device")
      .def(py::init(
          [](const std::string &name, std::optional<uint64_t> jitter, const std::string &costs) {
            WithoutGil released;
            return Device::open(name, {.jitterSeed = jitter, .costs = costs});
          }))
      .def_static("list", &Device::list)
      .def("name", &Device::name)
      .def("is_emulator", &Device::isEmulator)
      .def("upload", &Device::upload, ReleaseGil());
  py::class_<Session>(module, "Session")
      .def(py::init([](const std::filesystem::path &bundle, const Device &device) {
        return LongCall().run([&] { return Session(bundle, device); });
      }))
      .def("inputs", [](const Session &session) { return describe(session.inputs()); })
      .def("outputs", [](const Session &session) { return describe(session.outputs()); })
      .def("metadata", [](const Session &session) { return describe(session.manifest().metadata); })
      .def("run", &run)
      .def("reset_state", &Session::resetState, ReleaseGil());

  addGenerator(module);
  module.def("read_bundle_file", &readBundleFile);
  addCache(module);
}
