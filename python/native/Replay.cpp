#include "python/native/Replay.h"

#include "python/native/Arguments.h"
#include "python/native/Kernels.h"

namespace lanewise::python {
namespace {

void giveAnAxis(DLTensor &tensor) {
  static int64_t one = 1;
  if (tensor.ndim > 0)
    return;
  tensor.ndim = 1;
  tensor.shape = tensor.strides = &one;
}

class Replay {
public:
  Replay(const Framework &framework, PyObject *spec, PyObject *places, PyObject *scalars,
         PyObject *makers, PyObject *inputs)
      : places(snapshot(places)), makers(snapshot(makers)), scalars(scalars) {
    const Tensors tensors = gather(framework, inputs, own(PyList_New(0)).get());
    compiled = compile(spec, tensors.device());
    const lw_arguments arguments = tensors.with(this->scalars);
    check(lw_workspace_size(compiled->kernel.get(), &arguments, &workspaceBytes));
  }

  Owned run(const Framework &framework, PyObject *inputs) const {
    Owned outputs = own(PyList_New(0));
    const Tensors tensors = gather(framework, inputs, outputs.get());
    lw_arguments arguments = tensors.with(scalars);
    Memory workspace;
    if (workspaceBytes > 0)
      workspace = framework.allocate(workspaceBytes, tensors.device());
    arguments.workspace = workspace.address;
    arguments.workspace_bytes = workspaceBytes;
    check(compiled->launch(arguments));
    return outputs;
  }

private:
  /// Makes the outputs, and appends them to that list.
  Tensors gather(const Framework &framework, PyObject *inputs, PyObject *outputs) const {
    Tensors tensors(framework, PyDict_Size(places.get()) + PyDict_Size(makers.get()));
    PyObject *name = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(places.get(), &at, &name, &value);) {
      PyObject *input = PyTuple_GetItem(inputs, PyLong_AsSsize_t(value));
      if (!input)
        throw Raised();
      giveAnAxis(tensors.add(name, input));
    }
    for (Py_ssize_t at = 0; PyDict_Next(makers.get(), &at, &name, &value);) {
      const Owned output = own(PyObject_CallNoArgs(value));
      if (PyList_Append(outputs, output.get()) != 0)
        throw Raised();
      tensors.add(name, output.get());
    }
    return tensors;
  }

  Owned places, makers;
  Scalars scalars;
  std::shared_ptr<const Compiled> compiled;
  size_t workspaceBytes = 0;
};

} // namespace

Owned prepareReplay(const Framework &framework, PyObject *spec, PyObject *places, PyObject *scalars,
                    PyObject *makers, PyObject *inputs) {
  return wrap(std::make_unique<Replay>(framework, spec, places, scalars, makers, inputs));
}

Owned runReplay(const Framework &framework, PyObject *replay, PyObject *inputs) {
  return unwrap<Replay>(replay).run(framework, inputs);
}

} // namespace lanewise::python
