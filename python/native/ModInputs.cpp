#include "python/native/ModInputs.h"

#include "python/native/Key.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

namespace lanewise::python {
namespace {

// Beyond this, listing the inputs could cost more than the recording that it saves.
constexpr size_t maxObjects = 48;
constexpr Py_ssize_t maxItems = 16;
constexpr size_t maxCodes = 1024;

/// Starts each part of a key, so that no two sets of inputs spell the same bytes.
enum class Tag : uint8_t { Same, Int, Float, Text, Seen, Tensor, Function, Items, Rest };

struct Names {
  Owned args = intern("args"), builtins = intern("__builtins__"), closure = intern("__closure__"),
        code = intern("__code__"), contents = intern("cell_contents"),
        defaults = intern("__defaults__"), dict = intern("__dict__"), dtype = intern("dtype"),
        func = intern("func"), globals = intern("__globals__"), isNested = intern("is_nested"),
        keywordDefaults = intern("__kwdefaults__"), keywords = intern("keywords"),
        item = intern("item"), module = intern("__module__"), numpy = intern("numpy"),
        shape = intern("shape");
};

/// `rules.readsOf(code)`, remembered by the code's address, since hashing code is slow.
Owned readsOf(const InputRules &rules, Owned code) {
  struct Entry {
    Owned code, reads; ///< Holding the code keeps its address from being used again.
  };
  // Never destroyed, since the interpreter ends first. Its lock guards this.
  static auto &known = *new std::unordered_map<PyObject *, Entry>;
  PyObject *const address = code.get();
  if (const auto found = known.find(address); found != known.end())
    return share(found->second.reads.get());
  Owned reads = own(PyObject_CallFunctionObjArgs(rules.readsOf.get(), address, nullptr));
  // Freeing an object may run Python, which must find the map whole.
  std::unordered_map<PyObject *, Entry> dropped;
  if (known.size() >= maxCodes)
    dropped.swap(known);
  known.try_emplace(address, Entry{std::move(code), share(reads.get())});
  return reads;
}

/// Each `add` returns false for a value whose effect on a mod cannot be told without calling it.
class Walk {
public:
  Walk(const Framework &framework, const InputRules &rules, const Names &names)
      : framework(framework), rules(rules), names(names) {}

  bool add(PyObject *value) {
    if (value == Py_None || PyBool_Check(value) || is(value, rules.dtype))
      return addSame(value);
    if (PyLong_CheckExact(value))
      return addInt(value);
    if (PyFloat_CheckExact(value)) {
      key.add(Tag::Float, std::bit_cast<uint64_t>(PyFloat_AsDouble(value)));
      return true;
    }
    if (PyUnicode_CheckExact(value) || is(value, rules.device))
      return addText(value, own(PyObject_Str(value)));
    return isPure(value) ? addSame(value) : addObject(value);
  }

  [[nodiscard]] Owned result() const {
    return own(PyTuple_Pack(2, key.bytes().get(), tensors.get()));
  }

private:
  static bool is(PyObject *value, const Owned &type) {
    return reinterpret_cast<PyObject *>(Py_TYPE(value)) == type.get();
  }

  [[nodiscard]] bool isSequence(PyObject *value) const {
    return PyTuple_CheckExact(value) || PyList_CheckExact(value) || is(value, rules.size);
  }

  /// Whether its attributes are those of its type, and so need no following.
  [[nodiscard]] bool isValue(PyObject *value) const {
    return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) ||
           PyFloat_CheckExact(value) || PyUnicode_CheckExact(value) || is(value, rules.dtype) ||
           is(value, rules.device) || framework.isBaseTensor(value) || isSequence(value);
  }

  /// These types hash and compare without running any code of the caller's.
  [[nodiscard]] bool isPure(PyObject *value) const {
    return (is(value, rules.function) || PyCFunction_Check(value) || PyType_CheckExact(value)) &&
           PyDict_GetItem(rules.pure.get(), value) == value;
  }

  [[nodiscard]] bool isTensorAttribute(PyObject *name) const {
    return PyUnicode_CheckExact(name) && PySet_Contains(rules.tensorAttributes.get(), name) == 1;
  }

  /// For an object that lives as long as the process.
  bool addSame(PyObject *value) {
    key.add(Tag::Same, value);
    return true;
  }

  bool addInt(PyObject *value) {
    int overflow = 0;
    const long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow)
      return addText(value, own(PyNumber_ToBase(value, 16)));
    key.add(Tag::Int, number);
    return true;
  }

  bool addText(PyObject *value, const Owned &text) {
    Py_ssize_t size = 0;
    const char *bytes = PyUnicode_AsUTF8AndSize(text.get(), &size);
    if (!bytes)
      return false;
    key.add(Tag::Text, Py_TYPE(value));
    key.addAll(bytes, size);
    return true;
  }

  bool addObject(PyObject *value) {
    for (size_t place = 0; place < seenCount; ++place)
      if (seen[place].get() == value) {
        key.add(Tag::Seen, place);
        return true;
      }
    if (seenCount == maxObjects)
      return false;
    seen[seenCount++] = share(value);
    if (framework.isBaseTensor(value))
      return addTensor(value) && hidesNoAttribute(value);
    if (is(value, rules.function))
      return addFunction(value) && hidesNoAttribute(value);
    if (is(value, rules.partial))
      return addSame(rules.partial.get()) && addField(value, names.func) &&
             addField(value, names.args) && addField(value, names.keywords) &&
             hidesNoAttribute(value);
    return isSequence(value) || PyDict_CheckExact(value) ? addItems(value) : addNumPyScalar(value);
  }

  /// NumPy's own types live as long as the process, and of those with items only a scalar's hash.
  bool addNumPyScalar(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    if ((PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE) != 0 ||
        PyType_GetSlot(type, Py_tp_hash) == reinterpret_cast<void *>(PyObject_HashNotImplemented))
      return false;
    const Owned home = get(reinterpret_cast<PyObject *>(type), names.module);
    if (PyObject_RichCompareBool(home.get(), names.numpy.get(), Py_EQ) != 1)
      return false;
    const Owned number(PyObject_CallMethodObjArgs(value, names.item.get(), nullptr));
    PyObject *plain = number.get();
    return plain &&
           (PyBool_Check(plain) || PyLong_CheckExact(plain) || PyFloat_CheckExact(plain)) &&
           addSame(reinterpret_cast<PyObject *>(type)) && add(plain);
  }

  bool addField(PyObject *owner, const Owned &name) { return add(get(owner, name).get()); }

  /// Code may take a tensor's attributes of any value, unseen. So none may be stored on one.
  [[nodiscard]] bool hidesNoAttribute(PyObject *value) const {
    const Owned stored = get(value, names.dict);
    PyObject *name = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(stored.get(), &at, &name, nullptr);)
      if (!PyUnicode_CheckExact(name) || isTensorAttribute(name))
        return false;
    return true;
  }

  bool addTensor(PyObject *tensor) {
    if (get(tensor, names.isNested).get() != Py_False)
      return false;
    if (PyList_Append(tensors.get(), tensor) != 0)
      throw Raised();
    key.add(Tag::Tensor);
    return addField(tensor, names.dtype) && addItems(get(tensor, names.shape).get());
  }

  bool addItems(PyObject *items) {
    const Py_ssize_t count = PyObject_Size(items);
    if (count > maxItems)
      return false;
    key.add(Tag::Items, Py_TYPE(items), count);
    // Adding an item may run Python, and so let another thread change the container.
    std::array<Owned, 2 * maxItems> held;
    size_t size = 0;
    if (PyDict_CheckExact(items)) {
      PyObject *name = nullptr, *value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(items, &at, &name, &value);) {
        held[size++] = share(name);
        held[size++] = share(value);
      }
    } else {
      const auto item = PyList_CheckExact(items) ? PyList_GetItem : PyTuple_GetItem;
      for (Py_ssize_t i = 0; i < count; ++i)
        held[size++] = share(item(items, i));
    }
    return std::all_of(held.begin(), held.begin() + size,
                       [&](const Owned &item) { return add(item.get()); });
  }

  bool addFunction(PyObject *function) {
    const Owned reads = readsOf(rules, get(function, names.code));
    if (reads.get() == Py_None)
      return false;
    key.add(Tag::Function, PyLong_AsLongLong(PyTuple_GetItem(reads.get(), 0)));
    PyObject *paths = PyTuple_GetItem(reads.get(), 1);
    for (Py_ssize_t i = 0, count = PyTuple_Size(paths); i < count; ++i) {
      PyObject *path = PyTuple_GetItem(paths, i);
      if (!addPath(rootOf(function, PyTuple_GetItem(path, 0)), PyTuple_GetItem(path, 1)))
        return false;
    }
    return addField(function, names.defaults) && addField(function, names.keywordDefaults);
  }

  /// The contents of a closure's cell or of a global name, or null if it is not set.
  [[nodiscard]] Owned rootOf(PyObject *function, PyObject *root) const {
    if (PyLong_CheckExact(root)) {
      const Owned closure = get(function, names.closure);
      PyObject *cell = PyTuple_GetItem(closure.get(), PyLong_AsSsize_t(root));
      return Owned(cell ? PyObject_GetAttr(cell, names.contents.get()) : nullptr);
    }
    for (const Owned *scope : {&names.globals, &names.builtins}) {
      const Owned dict = get(function, *scope);
      if (!PyDict_CheckExact(dict.get()))
        return nullptr;
      if (PyObject *found = PyDict_GetItem(dict.get(), root))
        return share(found);
    }
    return nullptr;
  }

  bool addPath(Owned value, PyObject *attributes) {
    const Py_ssize_t count = PyTuple_Size(attributes);
    Py_ssize_t at = 0;
    for (; value && at < count && !isValue(value.get()); ++at)
      value = attributeOf(value.get(), PyTuple_GetItem(attributes, at));
    if (!value)
      return false;
    if (at < count)
      key.add(Tag::Rest, at);
    for (; at < count; ++at)
      if (!isTensorAttribute(PyTuple_GetItem(attributes, at)))
        return false;
    return add(value.get());
  }

  /// Null unless it is stored.
  [[nodiscard]] Owned attributeOf(PyObject *owner, PyObject *name) const {
    if (!PyModule_CheckExact(owner))
      return Owned(PyObject_CallFunctionObjArgs(rules.attribute.get(), owner, name, nullptr));
    PyObject *found = PyDict_GetItem(PyModule_GetDict(owner), name);
    return found ? share(found) : nullptr;
  }

  const Framework &framework;
  const InputRules &rules;
  const Names &names;
  Key key;
  Owned tensors = own(PyList_New(0));
  std::array<Owned, maxObjects> seen;
  size_t seenCount = 0;
};

} // namespace

InputRules::InputRules(PyObject *rules) {
  const auto field = [&](const char *name) { return own(PyObject_GetAttrString(rules, name)); };
  readsOf = field("reads_of");
  attribute = field("attribute");
  pure = field("pure");
  tensorAttributes = field("tensor_attributes");
  function = field("function");
  partial = field("partial");
  size = field("size");
  dtype = field("dtype");
  device = field("device");
}

Owned modInputs(const Framework &framework, const InputRules &rules, PyObject *mods) {
  static const Names &names = *new Names;
  Walk walk(framework, rules, names);
  if (walk.add(mods))
    return walk.result();
  // These tell of an unset name, attribute or cell, or of text that UTF-8 cannot hold.
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_KeyError) &&
      !PyErr_ExceptionMatches(PyExc_AttributeError) && !PyErr_ExceptionMatches(PyExc_ValueError))
    throw Raised();
  PyErr_Clear();
  return share(Py_None);
}

} // namespace lanewise::python
