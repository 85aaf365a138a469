#include "python/native/ModInputs.h"

#include "python/native/Key.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <unordered_map>

namespace lanewise::python {
namespace {

// Beyond this, listing the inputs could cost more than the recording that it saves.
constexpr size_t maxObjects = 48;
constexpr Py_ssize_t maxItems = 16;
constexpr size_t maxCodes = 1024;

/// Starts each part of a key, so that no two sets of inputs spell the same bytes.
enum class Tag : uint8_t {
  Same,
  Int,
  Float,
  Text,
  Seen,
  Tensor,
  Function,
  Items,
  Holder,
  Name,
  End
};

struct Names {
  Owned args = intern("args"), builtins = intern("__builtins__"), closure = intern("__closure__"),
        code = intern("__code__"), contents = intern("cell_contents"),
        defaults = intern("__defaults__"), dict = intern("__dict__"), dtype = intern("dtype"),
        func = intern("func"), globals = intern("__globals__"), isNested = intern("is_nested"),
        keywordDefaults = intern("__kwdefaults__"), keywords = intern("keywords"),
        item = intern("item"), module = intern("__module__"), numpy = intern("numpy"),
        shape = intern("shape");
};

/// `rules.namesOf(code)`, remembered by the code's address, since hashing code is slow.
Owned namesOf(const InputRules &rules, Owned code) {
  struct Entry {
    Owned code, names; ///< Holding the code keeps its address from being used again.
  };
  // Never destroyed, since the interpreter ends first. Its lock guards this.
  static auto &known = *new std::unordered_map<PyObject *, Entry>;
  PyObject *const address = code.get();
  if (const auto found = known.find(address); found != known.end())
    return share(found->second.names.get());
  Owned names = own(PyObject_CallFunctionObjArgs(rules.namesOf.get(), address, nullptr));
  // Freeing an object may run Python, which must find the map whole.
  std::unordered_map<PyObject *, Entry> dropped;
  if (known.size() >= maxCodes)
    dropped.swap(known);
  known.try_emplace(address, Entry{std::move(code), share(names.get())});
  return names;
}

/// Follows every name that a function's code has, as a global and as an attribute of what it
/// reaches. So it lists more than a mod reads, and needs no bytecode. An object of no known type is
/// a holder, of which only those attributes count.
///
/// Each `add` takes the names of the function that led to the value, and returns false to give up.
class Walk {
public:
  Walk(const Framework &framework, const InputRules &rules, const Names &names, PyObject *reads)
      : framework(framework), rules(rules), names(names), reads(reads) {}

  bool add(PyObject *value, PyObject *named) {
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
    return isPure(value) ? addSame(value) : addObject(value, named);
  }

  /// Whether no code names an attribute that is stored on a tensor or a function.
  [[nodiscard]] bool hidesNothing() const {
    for (const Seen &owner : std::span(seen).first(seenCount)) {
      PyObject *name = nullptr;
      for (Py_ssize_t at = 0; owner.stored && PyDict_Next(owner.stored.get(), &at, &name, nullptr);)
        for (const Seen &reader : std::span(seen).first(seenCount))
          if (!PyUnicode_CheckExact(name) || PySequence_Contains(reader.named.get(), name) != 0)
            return false;
    }
    return true;
  }

  [[nodiscard]] Owned result() const {
    return own(PyTuple_Pack(2, key.bytes().get(), tensors.get()));
  }

private:
  struct Seen {
    Owned value, named;
    Owned stored; ///< The `__dict__` of a tensor, function or partial.
  };

  static bool is(PyObject *value, const Owned &type) {
    return reinterpret_cast<PyObject *>(Py_TYPE(value)) == type.get();
  }

  [[nodiscard]] bool isSmallContainer(PyObject *value) const {
    return (PyTuple_CheckExact(value) || PyList_CheckExact(value) || PyDict_CheckExact(value) ||
            is(value, rules.size)) &&
           PyObject_Size(value) <= maxItems;
  }

  /// These types hash and compare without running any code of the caller's.
  [[nodiscard]] bool isPure(PyObject *value) const {
    return (is(value, rules.function) || PyCFunction_Check(value) || PyType_CheckExact(value)) &&
           PyDict_GetItem(rules.pure.get(), value) == value;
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

  bool addObject(PyObject *value, PyObject *named) {
    const bool isTensor = framework.isBaseTensor(value), isFunction = is(value, rules.function);
    for (size_t place = 0; place < seenCount; ++place)
      if (seen[place].value.get() == value) {
        key.add(Tag::Seen, place);
        if (isTensor || isFunction || seen[place].named.get() == named)
          return true;
      }
    if (seenCount == maxObjects)
      return false;
    Seen &entry = seen[seenCount++] = {share(value), share(named)};
    if (isSmallContainer(value))
      return addItems(value, named);
    if (!isTensor && !isFunction && !is(value, rules.partial))
      return addHolderOrNumber(value, named);
    entry.stored = get(value, names.dict);
    if (isFunction)
      return addFunction(entry);
    if (isTensor)
      return addTensor(value, named);
    return addSame(rules.partial.get()) && addField(value, names.func, named) &&
           addField(value, names.args, named) && addField(value, names.keywords, named);
  }

  bool addHolderOrNumber(PyObject *value, PyObject *named) {
    if (PyModule_CheckExact(value))
      return addHolder(value, named, PyModule_GetDict(value));
    if (const Owned number = itemOf(value))
      return addSame(reinterpret_cast<PyObject *>(Py_TYPE(value))) && add(number.get(), named);
    const Owned stored =
        own(PyObject_CallFunctionObjArgs(rules.stored.get(), value, named, nullptr));
    return addHolder(value, named, stored.get());
  }

  bool addHolder(PyObject *value, PyObject *named, PyObject *attributes) {
    key.add(Tag::Holder, Py_TYPE(value));
    return addNamed(value, named, {attributes});
  }

  /// A NumPy scalar's number, or null. NumPy's own types live as long as the process, and of those
  /// with items only a scalar's hash.
  [[nodiscard]] Owned itemOf(PyObject *value) const {
    PyTypeObject *type = Py_TYPE(value);
    if ((PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE) != 0 || !PyNumber_Check(value) ||
        PyType_GetSlot(type, Py_tp_hash) == reinterpret_cast<void *>(PyObject_HashNotImplemented))
      return nullptr;
    const Owned home = get(reinterpret_cast<PyObject *>(type), names.module);
    if (PyObject_RichCompareBool(home.get(), names.numpy.get(), Py_EQ) != 1)
      return nullptr;
    Owned number = own(PyObject_CallMethodObjArgs(value, names.item.get(), nullptr));
    return PyLong_Check(number.get()) || PyFloat_CheckExact(number.get()) ? std::move(number)
                                                                          : nullptr;
  }

  bool addField(PyObject *owner, const Owned &name, PyObject *named) {
    return add(get(owner, name).get(), named);
  }

  bool addTensor(PyObject *tensor, PyObject *named) {
    if (get(tensor, names.isNested).get() != Py_False)
      return false;
    if (PyList_Append(tensors.get(), tensor) != 0)
      throw Raised();
    key.add(Tag::Tensor);
    return addField(tensor, names.dtype, named) && addItems(get(tensor, names.shape).get(), named);
  }

  bool addItems(PyObject *items, PyObject *named) {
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
                       [&](const Owned &item) { return add(item.get(), named); });
  }

  bool addFunction(Seen &entry) {
    PyObject *function = entry.value.get();
    const Owned code = namesOf(rules, get(function, names.code));
    if (code.get() == Py_None)
      return false;
    key.add(Tag::Function, PyLong_AsLongLong(PyTuple_GetItem(code.get(), 0)));
    entry.named = share(PyTuple_GetItem(code.get(), 1));
    PyObject *named = entry.named.get();
    const Owned closure = get(function, names.closure);
    for (Py_ssize_t i = 0; closure.get() != Py_None && i < PyTuple_Size(closure.get()); ++i) {
      const Owned held(PyObject_GetAttr(PyTuple_GetItem(closure.get(), i), names.contents.get()));
      if (!held || !add(held.get(), named))
        return false;
    }
    const Owned globals = get(function, names.globals), builtins = get(function, names.builtins);
    return addNamed(function, named, {globals.get(), builtins.get()}) &&
           addField(function, names.defaults, named) &&
           addField(function, names.keywordDefaults, named);
  }

  /// Adds each name's value in the first of the `scopes` that has one.
  bool addNamed(PyObject *owner, PyObject *named, std::initializer_list<PyObject *> scopes) {
    const Owned found = reads ? own(PyDict_New()) : nullptr;
    if (found && PyList_Append(reads, own(PyTuple_Pack(2, owner, found.get())).get()) != 0)
      throw Raised();
    for (Py_ssize_t i = 0, count = PyTuple_Size(named); i < count; ++i)
      for (PyObject *scope : scopes) {
        if (!PyDict_CheckExact(scope))
          return false;
        PyObject *name = PyTuple_GetItem(named, i), *value = PyDict_GetItem(scope, name);
        if (!value)
          continue;
        if (found && PyDict_SetItem(found.get(), name, value) != 0)
          throw Raised();
        key.add(Tag::Name, i);
        if (!add(share(value).get(), named))
          return false;
        break;
      }
    key.add(Tag::End);
    return true;
  }

  const Framework &framework;
  const InputRules &rules;
  const Names &names;
  PyObject *reads;
  Key key;
  Owned tensors = own(PyList_New(0));
  std::array<Seen, maxObjects> seen;
  size_t seenCount = 0;
};

} // namespace

InputRules::InputRules(PyObject *rules) {
  const auto field = [&](const char *name) { return own(PyObject_GetAttrString(rules, name)); };
  namesOf = field("names_of");
  stored = field("stored");
  pure = field("pure");
  function = field("function");
  partial = field("partial");
  size = field("size");
  dtype = field("dtype");
  device = field("device");
}

Owned modInputs(const Framework &framework, const InputRules &rules, PyObject *mods,
                PyObject *reads) {
  static const Names &names = *new Names;
  Walk walk(framework, rules, names, reads);
  if (walk.add(mods, own(PyTuple_New(0)).get()) && walk.hidesNothing())
    return walk.result();
  // This tells of a cell that is not set, or of text that UTF-8 cannot hold.
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_ValueError))
    throw Raised();
  PyErr_Clear();
  return share(Py_None);
}

} // namespace lanewise::python
