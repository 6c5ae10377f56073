// What a bundle's session and a model's have in common, in the form that the package takes.

#pragma once

#include "python/Calls.h"
#include "runtime/Session.h"

namespace deploy::python {

inline py::list describe(const std::vector<runtime::TensorInfo> &infos) {
  py::list list;
  for (const runtime::TensorInfo &info : infos)
    list.append(py::make_tuple(info.name, info.shape, bundle::typeName(info.type)));
  return list;
}

inline py::tuple describe(const bundle::ModelMetadata &metadata) {
  auto toDict = [](const std::map<std::string, std::string> &entries) {
    py::dict texts;
    for (const auto &[key, text] : entries)
      texts[toStr(key)] = toStr(text);
    return texts;
  };
  return py::make_tuple(toDict(metadata.fields), toDict(metadata.custom));
}

inline py::dict toDict(const runtime::RunStatistics &cost) {
  using namespace py::literals;
  return py::dict("dispatches"_a = cost.dispatches, "time_us"_a = cost.deviceUs,
                  "time_is_estimate"_a = cost.isEstimate, "cpu_us"_a = cost.cpuUs,
                  "host_us"_a = cost.hostUs, "wall_us"_a = cost.wallUs);
}

} // namespace deploy::python
