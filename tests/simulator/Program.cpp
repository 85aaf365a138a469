#include "tests/simulator/Program.h"

#include <algorithm>
#include <unordered_map>

namespace lanewise::simulator {
namespace {

using Values = std::span<const Value>;

/// Other lanes keep what another side of the branch, or an earlier trip, left there.
Step moveActive(Warp &warp) {
  for (size_t i = 0; i < warp.current->out.size(); ++i) {
    const Bits *from = warp.in(i);
    Bits *to = warp.out(i);
    if (warp.active == lowBits(warp.lanes))
      std::copy_n(from, warp.lanes, to);
    else
      warp.forActive([&](int lane) { to[lane] = from[lane]; });
  }
  return Step::Next;
}

Step reconverge(Warp &warp) {
  warp.active = warp.branches.back().entered;
  warp.branches.pop_back();
  return Step::Next;
}

/// Goes on with the lanes that `choose` gives, or at `target` if there are none.
template <class Choose> Semantics narrow(size_t target, Choose choose) {
  return [=](Warp &warp) {
    warp.active = choose(warp);
    if (warp.active == 0)
      warp.next = target;
    return Step::Next;
  };
}

void noteUses(const Op &op, size_t place, std::unordered_map<int, size_t> &lastUse) {
  for (const Value &operand : op.operands)
    if (const auto found = lastUse.find(operand.id); found != lastUse.end())
      found->second = place;
  for (const Region &region : op.regions)
    for (const Op &inner : region.ops)
      noteUses(inner, place, lastUse);
}

class Flattener {
public:
  explicit Flattener(Program &program) : program(program), code(program.instructions) {
    allocate(program.body.arguments);
    addRegion(program.body, [](const Op &) {});
  }

private:
  void allocate(Values values) {
    for (const Value &value : values)
      for (int i = 0; i < value.type.count; ++i) {
        if (spare.empty())
          spare.push_back(program.registers++);
        homes[value.id].push_back(spare.back());
        spare.pop_back();
      }
  }

  void release(int id) { spare.insert(spare.end(), homes[id].begin(), homes[id].end()); }

  std::vector<int> registersOf(Values values) {
    std::vector<int> all;
    for (const Value &value : values)
      all.insert(all.end(), homes[value.id].begin(), homes[value.id].end());
    return all;
  }

  size_t add(const Op &op, Semantics run, Values in = {}, Values out = {}) {
    code.push_back({&op, std::move(run), registersOf(in), registersOf(out)});
    return code.size() - 1;
  }

  /// A result's registers are reused after the last op of its region that uses it at any depth.
  void addRegion(const Region &region, const std::function<void(const Op &)> &terminate) {
    std::unordered_map<int, size_t> lastUse;
    for (size_t place = 0; place < region.ops.size(); ++place) {
      noteUses(region.ops[place], place, lastUse);
      for (const Value &result : region.ops[place].results)
        lastUse[result.id] = place;
    }
    std::vector<std::vector<int>> dying(region.ops.size());
    for (const auto &[id, place] : lastUse)
      dying[place].push_back(id);

    for (size_t place = 0; place < region.ops.size(); ++place) {
      const Op &op = region.ops[place];
      allocate(op.results);
      if (place + 1 == region.ops.size())
        terminate(op);
      else if (op.name == "scf.if")
        addIf(op);
      else if (op.name == "scf.while")
        addWhile(op);
      else
        addSimple(op);
      for (const int id : dying[place])
        release(id);
    }
  }

  void addIf(const Op &op) {
    auto yield = [&](const Op &end) { add(end, moveActive, end.operands, op.results); };
    const size_t enter = add(op, {}, op.operands);
    addRegion(op.regions[0], yield);
    const size_t turn = add(op, {});
    addRegion(op.regions[1], yield);
    const size_t leave = add(op, reconverge);
    code[enter].run = narrow(turn, [](Warp &warp) {
      const Bits taken = warp.ballot(0);
      warp.branches.push_back({warp.active, warp.active & ~taken});
      return taken;
    });
    code[turn].run = narrow(leave, [](Warp &warp) { return warp.branches.back().otherwise; });
  }

  /// The body's arguments live in the results' registers, where lanes that have left keep theirs.
  void addWhile(const Op &op) {
    const Region &before = op.regions[0], &after = op.regions[1];
    allocate(before.arguments);
    for (size_t i = 0; i < op.results.size(); ++i)
      homes[after.arguments[i].id] = homes[op.results[i].id];
    add(op, moveActive, op.operands, before.arguments);
    const size_t head = 1 + add(op, [](Warp &warp) {
                          warp.branches.push_back({warp.active});
                          return Step::Next;
                        });
    size_t test = 0;
    addRegion(before, [&](const Op &end) {
      add(end, moveActive, Values(end.operands).subspan(1), op.results);
      test = add(end, {}, Values(end.operands).first(1));
    });
    addRegion(after, [&](const Op &end) { add(end, moveActive, end.operands, before.arguments); });
    add(op, [head](Warp &warp) {
      warp.next = head;
      return Step::Next;
    });
    const size_t leave = add(op, reconverge);
    code[test].run = narrow(leave, [](Warp &warp) { return warp.ballot(0); });
    for (const Value &argument : before.arguments)
      release(argument.id);
  }

  void addSimple(const Op &op) {
    const auto decoder = program.set.decoders.find(op.name);
    if (decoder == program.set.decoders.end())
      fault("the model has no op '", op.name, "' (line ", op.line, ")");
    const Semantics semantics = decoder->second(op);
    const bool elementwise = op.name.starts_with("arith.") || op.name.starts_with("math.");
    if (elementwise && !op.operands.empty())
      return addElementwise(op, semantics);
    Instruction &added = code[add(op, semantics, op.operands, op.results)];
    if (std::ranges::count(program.set.takePromises, op.name) == 0)
      for (const Value &operand : op.operands)
        if (operand.type.kind == Type::Kind::F32)
          added.settled.push_back(homes[operand.id][0]);
  }

  void addElementwise(const Op &op, const Semantics &semantics) {
    for (int i = 0; i < op.results[0].type.count; ++i) {
      Instruction &added = code[add(op, semantics)];
      added.out = {homes[op.results[0].id][i]};
      for (const Value &operand : op.operands) {
        added.in.push_back(homes[operand.id][i % operand.type.count]);
        if (operand.type.kind == Type::Kind::F32)
          added.settled.push_back(added.in.back());
      }
    }
  }

  Program &program;
  std::vector<Instruction> &code;
  std::unordered_map<int, std::vector<int>> homes;
  std::vector<int> spare;
};

} // namespace

Program::Program(std::string_view text, const InstructionSet &set)
    : set(set), body(parseKernel(text)) {
  const Flattener flattener(*this);
}

} // namespace lanewise::simulator
