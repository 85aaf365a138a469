// Tiles share slots, so a random program must compute the same on tiles as it does on scalars.
#include "tests/unit/cpu/TileKernel.h"

#include <random>

namespace lanewise {
namespace {

using Names = std::vector<std::string>;

class RandomProgram {
public:
  RandomProgram(unsigned seed, bool onTiles) : random(seed), onTiles(onTiles) {}

  /// Stores three values to `%out`. Each block takes branches and makes trips of its own.
  std::string text() {
    out = "%one = arith.constant 1 : i32\n%three = arith.constant 3 : i32\n";
    Names scope;
    for (int i = 0; i < 3; ++i)
      scope.push_back(compute({}, "$Z = arith.constant " + std::to_string(i + 5) + " : i32"));
    statements(scope, 3);
    for (int i = 0; i < 3; ++i)
      store(pick(scope), i);
    return fill(out, {{"T", onTiles ? "tensor<16x1xi32>" : "i32"}});
  }

private:
  std::string fresh() { return "%v" + std::to_string(names++); }

  /// Favours recent values, which leaves older ones dead and their slots free.
  std::string pick(const Names &scope) {
    const size_t reach = random() % 4 == 0 ? scope.size() : 3;
    return scope[scope.size() - 1 - random() % reach];
  }

  std::string pickTwo(const Names &scope) {
    const std::string first = pick(scope);
    return first + ", " + pick(scope);
  }

  /// `ops` make `%z` from `%x` and `%y`.
  std::string compute(const Names &inputs, const std::string &ops) {
    std::string name = fresh();
    const bool binary = !inputs.empty();
    if (onTiles) {
      out += name + " = tile.map " +
             (binary ? inputs[0] + ", " + inputs[1] + " : ($T, $T)" : ": ()") +
             " -> $T {\n^bb0(%row: i32, %col: i32" + (binary ? ", %x: i32, %y: i32" : "") + "):\n" +
             fill(ops, {{"X", "%x"}, {"Y", "%y"}, {"Z", "%z"}}) + "\ntile.yield %z : i32\n}\n";
    } else {
      out +=
          fill(ops, {{"X", binary ? inputs[0] : ""}, {"Y", binary ? inputs[1] : ""}, {"Z", name}});
      out += "\n";
    }
    return name;
  }

  /// A number from 0 to 2 that depends on the block.
  std::string choice() {
    std::string name = fresh();
    out += fill(R"($N.by = arith.constant $SHIFT : i32
                   $N.bits = arith.shrui %block, $N.by : i32
                   $N = arith.remui $N.bits, %three : i32
                   $N.flag = arith.cmpi ne, $N, %one : i32
                   )",
                {{"N", name}, {"SHIFT", std::to_string(random() % 5)}});
    return name;
  }

  /// Writes a region's statements, and gives two values for its terminator.
  std::string region(Names scope, const Names &arguments, int depth) {
    scope.insert(scope.end(), arguments.begin(), arguments.end());
    statements(scope, depth - 1);
    return pickTwo(scope);
  }

  void yield(const Names &scope, const Names &arguments, int depth) {
    const std::string values = region(scope, arguments, depth);
    out += "scf.yield " + values + " : $T, $T\n}\n";
  }

  void branch(const Names &scope, const std::string &name, int depth) {
    const std::string flag = choice() + ".flag";
    out += name + ":2 = scf.if " + flag + " -> ($T, $T) {\n";
    yield(scope, {}, depth);
    out += "else {\n";
    yield(scope, {}, depth);
  }

  void countedLoop(const Names &scope, const std::string &name, int depth) {
    const std::string head =
        fill("$N:2 = scf.for $N.i = %zero to $END step %one "
             "iter_args($N.a = $A, $N.b = $B) -> ($T, $T) : i32 {\n",
             {{"N", name}, {"END", choice()}, {"A", pick(scope)}, {"B", pick(scope)}});
    out += head;
    yield(scope, {name + ".a", name + ".b"}, depth);
  }

  void whileLoop(const Names &scope, const std::string &name, int depth) {
    std::map<std::string, std::string> words = {
        {"N", name}, {"END", choice()}, {"A", pick(scope)}, {"B", pick(scope)}};
    out += fill("$N:3 = scf.while ($N.a = $A, $N.b = $B, $N.i = %zero) "
                ": ($T, $T, i32) -> ($T, $T, i32) {\n",
                words);
    words["VALUES"] = region(scope, {name + ".a", name + ".b"}, depth);
    out += fill(R"($N.more = arith.cmpi slt, $N.i, $END : i32
                   scf.condition($N.more) $VALUES, $N.i : $T, $T, i32
                   } do {
                   ^bb0($N.c: $T, $N.d: $T, $N.j: i32):
                   )",
                words);
    words["VALUES"] = region(scope, {name + ".c", name + ".d"}, depth);
    out += fill(R"($N.next = arith.addi $N.j, %one : i32
                   scf.yield $VALUES, $N.next : $T, $T, i32
                   }
                   )",
                words);
  }

  void statements(Names &scope, int depth) {
    for (auto left = random() % 3 + depth; left > 0; --left) {
      const auto kind = random() % (depth > 0 ? 7 : 4);
      const std::string name = fresh();
      if (kind < 3) {
        scope.push_back(compute({pick(scope), pick(scope)}, R"($Z.t = arith.muli $X, %three : i32
                                                               $Z = arith.subi $Z.t, $Y : i32)"));
        continue;
      }
      if (kind == 3) {
        const std::string flag = choice() + ".flag";
        out += name + " = arith.select " + flag + ", " + pickTwo(scope) + " : $T\n";
        scope.push_back(name);
        continue;
      }
      if (kind == 4)
        branch(scope, name, depth);
      else if (kind == 5)
        countedLoop(scope, name, depth);
      else
        whileLoop(scope, name, depth);
      scope.insert(scope.end(), {name + "#0", name + "#1"});
    }
  }

  void store(const std::string &value, int place) {
    out += fill(R"($N.place = arith.constant $PLACE : i32
                   $N = tile.map $INPUT -> tensor<16x1xf32> {
                   ^bb0(%row: i32, %col: i32$ARGUMENT):
                     %z = arith.bitcast $X : i32 to f32
                     tile.yield %z : f32
                   }
                   tile.store $N {element = f32, cols = 1 : i32} : tensor<16x1xf32> {
                   ^bb0(%row: i32):
                     %p = at %out[%block, $N.place] 12 4
                     tile.yield %p, %true : i64, i1
                   }
                   )",
                {{"N", fresh()},
                 {"PLACE", std::to_string(place)},
                 {"INPUT", onTiles ? value + " : ($T)" : ": ()"},
                 {"ARGUMENT", onTiles ? ", %x: i32" : ""},
                 {"X", onTiles ? "%x" : value}});
  }

  std::mt19937 random;
  bool onTiles;
  int names = 0;
  std::string out;
};

TEST(Slots, TilesFlowAsScalarsDo) {
  constexpr int blocks = 96;
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::vector<uint32_t> tiles(size_t{3} * blocks), scalars(tiles.size(), 1);
    runTileKernel(RandomProgram(seed, true).text(), nullptr, nullptr, tiles.data(), blocks);
    runTileKernel(RandomProgram(seed, false).text(), nullptr, nullptr, scalars.data(), blocks);
    ASSERT_EQ(tiles, scalars) << "seed " << seed;
  }
}

} // namespace
} // namespace lanewise
