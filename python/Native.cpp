// deploy_compile._native: the runtime for Python, with no MLIR. The package gives it its public
// form.
#include "python/Calls.h"
#include "runtime/Session.h"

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

py::list describe(const std::vector<TensorInfo> &infos) {
  py::list list;
  for (const TensorInfo &info : infos)
    list.append(py::make_tuple(info.name, info.shape, bundle::typeName(info.type)));
  return list;
}

py::tuple run(Session &session, const TensorMap &inputs, bool outputsOnDevice) {
  using namespace py::literals;
  auto [outputs, cost] = LongCall().run([&] { return session.run(inputs, {outputsOnDevice}); });
  return py::make_tuple(outputs,
                        py::dict("dispatches"_a = cost.dispatches, "time_us"_a = cost.deviceUs,
                                 "time_is_estimate"_a = cost.isEstimate, "cpu_us"_a = cost.cpuUs,
                                 "host_us"_a = cost.hostUs, "wall_us"_a = cost.wallUs));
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
      .def("run", &run)
      .def("reset_state", &Session::resetState, ReleaseGil());
}
