// The tuning values of one variant. Between the passes they are a dictionary on the op.
#pragma once

#include "templates/Kit/Schedules/Guard.h"
#include "templates/Kit/Target.h"

#include "mlir/IR/Builders.h"

namespace lanewise {

/// The op's attribute that lists its variants' schedules, in the order their guards are tried.
constexpr llvm::StringLiteral scheduleAttr = "lw.schedule";

/// An op's own schedule adds `int` members, and a static `fields()` that lists them under the names
/// that overrides use. It may hide the functions below.
struct ScheduleBasics {
  std::string name;
  Guard guard;

  /// The target as its kernels see it.
  static Target on(const Target &target) { return target; }
  void write(mlir::Builder &, mlir::NamedAttrList &) const {}
  void read(mlir::DictionaryAttr) {}
};

template <typename S> using Field = std::pair<llvm::StringRef, int S::*>;

template <typename S> mlir::DictionaryAttr toAttribute(mlir::Builder &b, const S &schedule) {
  mlir::NamedAttrList entries;
  entries.set("name", b.getStringAttr(schedule.name));
  entries.set("guard", b.getStringAttr(schedule.guard.holds.text));
  entries.set("when", b.getStringAttr(schedule.guard.when));
  for (auto [name, field] : S::fields())
    entries.set(name, b.getI32IntegerAttr(schedule.*field));
  schedule.write(b, entries);
  return entries.getDictionary(b.getContext());
}

template <typename S> S scheduleFrom(mlir::DictionaryAttr attr) {
  const auto text = [&](const char *name) { return attr.getAs<mlir::StringAttr>(name).str(); };
  S schedule;
  schedule.name = text("name");
  schedule.guard = {Condition(text("guard")), text("when")};
  for (auto [name, field] : S::fields())
    schedule.*field = static_cast<int>(attr.getAs<mlir::IntegerAttr>(name).getInt());
  schedule.read(attr);
  return schedule;
}

} // namespace lanewise
