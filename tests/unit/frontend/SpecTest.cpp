#include "tests/unit/frontend/Specs.h"

#include <utility>
#include <vector>

namespace lanewise::test {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

Spec parse(const std::string &members) { return parseSpec(specWith(members), "s.json"); }

std::string errorIn(const std::string &json) {
  return errorOf([&] { parseSpec(json, "s.json"); });
}

/// Each case is members to add to a spec, and the error after the spec's name.
void expectRefused(const Cases &cases) {
  for (const auto &[members, error] : cases)
    EXPECT_EQ(errorIn(specWith(members)), "s.json: " + error);
}

std::string tensor(const std::string &members) {
  return R"("aux": {"t": {"dtype": "f32", )" + members + "}}";
}

TEST(Spec, FillsInDefaults) {
  const Spec spec = parse("");
  EXPECT_EQ(spec.origin, "s.json");
  EXPECT_EQ(spec[key::dtype], DType::BF16);
  EXPECT_EQ(spec[key::vHeadDim], 64);
  EXPECT_EQ(spec[key::scale], 0.125);
  EXPECT_EQ(spec[key::layout], Layout::Bhsd);
  EXPECT_FALSE(spec[key::causal] || spec[key::windowLeft] || spec[key::windowRight]);
}

TEST(Spec, ReadsEveryKey) {
  const Spec spec = parse(R"("v_head_dim": 128.0, "scale": -2, "causal": true, "window": [7, null],
      "layout": "bshd", "scalars": {"n": 1, "x": 1.0}, "example": {"q_len": 1e3, "batch": 0},
      "mask_mod": "q < n", "score_mod": "score * x", )" +
                          tensor(R"("shape": ["?*8", 3], "strides": ["?", 0], "offset": "?*4")"));
  EXPECT_EQ(spec[key::vHeadDim], 128);
  EXPECT_EQ(spec[key::scale], -2);
  EXPECT_EQ(spec.scalars.at("n"), Number(int64_t{1}));
  EXPECT_EQ(spec.scalars.at("x"), Number(1.0));
  EXPECT_EQ(spec.example.at("q_len"), 1000);
  EXPECT_EQ(
      normalise(spec),
      R"({"aux":{"t":{"dtype":"f32","offset":"?*4","shape":["?*8",3],"strides":["?",0]}},)"
      R"("causal":true,"dropout":null,"dtype":"bf16","head_dim":64,)"
      R"("key_block":null,"kv_dtype":"bf16","layout":"bshd",)"
      R"("mask_mod":"q < n","op":"attention","page_size":null,"q_dtype":"bf16","query_block":null,)"
      R"("scalars":{"n":1,"x":1.0},"scale":-2.0,"scale_block":null,"score_mod":"score * x",)"
      R"("v_head_dim":128,"window":[7,null]})");
  EXPECT_EQ(normalise(parseSpec(normalise(spec), "again")), normalise(spec));
}

TEST(Spec, SpellingsOfOneOperationHaveOneNormalForm) {
  const std::string other = "\xEF\xBB\xBF{\r\n"
                            R"("head_dim": 64.0, "scale": 0.125, "dtype": "bf16", "causal": false,
      "window": [null, 2147483647], "aux": {}, "mask_mod": null, "op": "attention",
      "kv_dtype": "bf16", "page_size": null, "example": {"batch": 2}})"
                            "\r\n";
  EXPECT_EQ(normalise(parseSpec(other, "other")), normalise(parse("")));
}

TEST(Spec, ReadsTheCacheKeys) {
  const Spec spec = parse(R"("layout": "packed", "page_size": 48, "kv_dtype": "e4m3")");
  EXPECT_EQ(spec[key::layout], Layout::Packed);
  EXPECT_EQ(spec[key::pageSize], 48);
  EXPECT_EQ(spec[key::kvDType], DType::F8E4M3);
  EXPECT_EQ(parse("")[key::kvDType], DType::BF16);
}

TEST(Spec, NormalisesAppendAndMerge) {
  const Cases cases = {
      {R"({"op": "merge", "dtype": "fp32", "head_dim": 8, "example": {"q_len": 3}})",
       R"({"dtype":"f32","head_dim":8,"op":"merge"})"},
      {R"({"op": "append", "dtype": "f16", "head_dim": 8})",
       R"({"dtype":"f16","head_dim":8,"kv_dtype":"f16","layout":"bhsd","op":"append",)"
       R"("page_size":null,"rotary":null,"v_head_dim":8})"},
      {R"({"op": "append", "dtype": "f16", "head_dim": 16, "v_head_dim": 8, "layout": "packed",
           "page_size": 3, "kv_dtype": "e4m3", "rotary": "interleaved"})",
       R"({"dtype":"f16","head_dim":16,"kv_dtype":"e4m3","layout":"packed","op":"append",)"
       R"("page_size":3,"rotary":"interleaved","v_head_dim":8})"}};
  for (const auto &[json, normal] : cases) {
    EXPECT_EQ(normalise(parseSpec(json, "s.json")), normal);
    EXPECT_EQ(normalise(parseSpec(normal, "s.json")), normal);
  }
}

TEST(Spec, RefusesWrongAppendsAndMerges) {
  const std::string append = R"({"op": "append", "dtype": "f16", "head_dim": 8, )";
  const std::string merge = R"({"op": "merge", "dtype": "f16", "head_dim": 8, )";
  const Cases cases = {
      {append + R"("causal": true})",
       "the key 'causal' belongs to op 'attention', not to 'append'"},
      {append + R"("rotery": 1})", "unknown key 'rotery'; did you mean 'rotary'?"},
      {append + R"("layout": "packed"})", "layout: a packed append needs 'page_size'"},
      {append + R"("rotary": true})", "rotary: must be 'interleaved' or 'halves', but is true"},
      {append + R"("rotary": "halves"})", "rotary: needs a head_dim of at least 16"},
      {merge + R"("layout": "bshd"})",
       "the key 'layout' belongs to op 'attention', not to 'merge'"},
      {merge + R"("example": {"pages": 1}})",
       "example: unknown key 'pages'; expected 'batch', 'q_heads' or 'q_len'"}};
  for (const auto &[json, error] : cases)
    EXPECT_EQ(errorIn(json), "s.json: " + error);
}

TEST(Spec, ReservesNoNameOfAnOpWithoutMods) {
  EXPECT_EQ(parse(R"("scalars": {"k_new": 1, "rotary_cos": 1, "out_a": 1})").scalars.size(), 3U);
}

TEST(Spec, NormalFormNamesTheScalarsOfTheScaleAndTheWindow) {
  const std::string normal =
      normalise(parse(R"("scale": "s", "window": [3, "w"], "scalars": {"s": 0.5, "w": 2})"));
  EXPECT_NE(normal.find(R"("scale":"s")"), std::string::npos) << normal;
  EXPECT_NE(normal.find(R"("window":[3,"w"])"), std::string::npos) << normal;
  EXPECT_EQ(normalise(parseSpec(normal, "normal")), normal);
}

TEST(Spec, KeepsAScaleOfZero) { EXPECT_EQ(parse(R"("scale": 0)")[key::scale], 0); }

TEST(Spec, PointsAtMalformedJson) {
  EXPECT_EQ(errorIn("{\r\n  \"op\": \"attention\",\r\n}"),
            "s.json:3:1: malformed JSON: unexpected '}'; expected string literal\n  }\n  ^");
  EXPECT_EQ(errorIn(R"({"op": 1, "op": 2})"), "s.json:1:11: duplicate key 'op'\n"
                                              R"(  {"op": 1, "op": 2})"
                                              "\n            ^~~~");
  const Cases cases = {
      {"", "1:1: malformed JSON: unexpected end of input; expected '[', '{', or a literal"},
      {R"({"op": )",
       "1:8: malformed JSON: unexpected end of input; expected '[', '{', or a literal"},
      {R"({"causal": True})", "1:12: malformed JSON: invalid literal"},
      {"{} x", "1:4: malformed JSON: text follows the end of the document"},
      {"{\"a\xFF\": 1}", "1:4: malformed JSON: invalid string: ill-formed UTF-8 byte"},
      {std::string("{}\0x", 4), "1:3: malformed JSON: a NUL byte; a spec must be UTF-8 text"},
      {"[1e999]", "1:6: malformed JSON: this number is too large"},
      {"[99999999999999999999]", "1:2: this integer does not fit 64 signed bits"},
      {R"({"aux": {"t": 1, "\u0074": 2}})", "1:18: duplicate key 't'"},
      {repeat("[", 100000), "1:17: the JSON is nested more than 16 deep"},
      {repeat(" ", 262145), " the spec has 262145 bytes; the limit is 262144"}};
  for (const auto &[json, error] : cases)
    EXPECT_EQ(firstLine(errorIn(json)), "s.json:" + error);
}

TEST(Spec, RefusesWrongRequiredKeys) {
  const std::string op = R"({"op": "attention", )";
  const std::string dim = op + R"("dtype": "f16", "head_dim": )";
  const std::string rule = "head_dim: must be a multiple of 8 from 8 to 512, but is ";
  const Cases cases = {
      {"[]", "a spec must be an object, but is a list of 0"},
      {"{}", "missing key 'op'"},
      {R"({"op": "atention"})",
       "op: must be 'attention', 'attention_backward', 'append', "
       "'cache_write', 'causal_conv', 'causal_conv_backward', 'merge', 'scan', 'scan_backward', "
       "'state_update', 'sparse_mla' or "
       "'sparse_mla_metadata', but is 'atention'; "
       "did you mean 'attention'?"},
      {op + R"("head_dim": 8})", "missing key 'dtype'"},
      {op + R"("dtype": "e4m3"})", "dtype: must be 'f16', 'bf16' or 'f32', but is 'e4m3'"},
      {op + R"("dtype": 16})", "dtype: must be 'f16', 'bf16' or 'f32', but is 16"},
      {op + R"("dtype": "f16"})", "missing key 'head_dim'"},
      {dim + "0}", rule + "0"},
      {dim + "60}", rule + "60"},
      {dim + "520}", rule + "520"},
      {dim + "64.5}", rule + "64.5"},
      {dim + "4294967360}", rule + "4294967360"},
      {dim + R"("64"})", rule + "the string '64'"}};
  for (const auto &[json, error] : cases)
    EXPECT_EQ(errorIn(json), "s.json: " + error);
}

TEST(Spec, RefusesWrongOptionalKeys) {
  expectRefused(
      {{R"("casual": true)", "unknown key 'casual'; did you mean 'causal'?"},
       {R"("causal\u001b": true)", R"(unknown key 'causal\x1b'; did you mean 'causal'?)"},
       {R"("causal": 1)", "causal: must be true or false, but is 1"},
       {R"("v_head_dim": -8)", "v_head_dim: must be a multiple of 8 from 8 to 512, but is -8"},
       {R"("scale": 1e39)", "scale: must be a number that is finite in float32, but is 1e+39"},
       {R"("layout": "thd")", "layout: must be 'bhsd', 'bshd' or 'packed', but is 'thd'"},
       {R"("page_size": 0)", "page_size: must be an integer from 1 to 1048576, but is 0"},
       {R"("page_size": 1048577)",
        "page_size: must be an integer from 1 to 1048576, but is 1048577"},
       {R"("kv_dtype": "f32")", "kv_dtype: must be 'bf16' or 'e4m3', but is 'f32'"},
       {R"("q_dtype": "e4m3")", "q_dtype: is 'e4m3', so kv_dtype must be too"},
       {R"("q_dtype": "e4m3", "kv_dtype": "e4m3", "v_head_dim": 72)",
        "q_dtype: is 'e4m3', so the head dims must be multiples of 16"},
       {R"("q_dtype": "e4m3", "kv_dtype": "e4m3", "scalars": {"q_scale": 1})",
        "q_dtype: takes the tensor 'q_scale', so nothing else may have that name"},
       {R"("scale_block": 64)", "scale_block: needs a q_dtype of 'e4m3'"},
       {R"("scale_block": 96)", "scale_block: must be a power of two from 64 to 65536, but is 96"},
       {R"("rotary": "halves")", "the key 'rotary' belongs to op 'append', not to 'attention'"},
       {R"("scale": "s")",
        "scale: must be a number, or the name of one of the spec's scalars, but is the string 's'"},
       {R"("scale": "s", "scalars": {"s": 1})",
        "scale: the scalar 's' must have a default that is a float, such as 1.0"},
       {R"("window": ["w", 0], "scalars": {"w": 1.5})",
        "window[0]: the scalar 'w' must have a default that is an integer"},
       {R"("window": 8)", "window: must be [left, right], but is 8"},
       {R"("window": [8, -1])",
        "window[1]: must be an integer from 0, or null for an open side, but is -1"},
       {R"("mask_mod": true)", "mask_mod: must be a string, but is true"},
       {R"("example": {"qlen": 1})", "example: unknown key 'qlen'; did you mean 'q_len'?"},
       {R"("example": {"q_heads": 0})",
        "example.q_heads: must be an integer from 1 to 536870912, but is 0"},
       {R"("example": {"q_heads": 6, "kv_heads": 4})",
        "example: q_heads (6) must be a multiple of kv_heads (4)"}});
}

TEST(Spec, RefusesWrongTensors) {
  const std::string extent =
      R"(aux.t.shape[0]: must be an integer, "?", or "?*N" with N from 1 to 536870912, but is )";
  expectRefused(
      {{R"("aux": [])", "aux: must be an object, but is a list of 0"},
       {R"("aux": {"t": {"dtype": "i32"}})", "aux.t: missing key 'shape'"},
       {R"("aux": {"t": {"dtype": "e4m3", "shape": [1]}})",
        "aux.t.dtype: must be 'bool', 'u8', 'i8', 'i16', 'i32', 'i64', 'f16', 'bf16', 'f32' or "
        "'f64', "
        "but is 'e4m3'"},
       {tensor(R"("rank": 1)"),
        "aux.t: unknown key 'rank'; expected 'dtype', 'shape', 'strides', 'offset' or 'strict'"},
       {tensor(R"("shape": 4)"), "aux.t.shape: must be a list, but is 4"},
       {tensor(R"("shape": [])"),
        "aux.t.shape: must be a list of 1 to 5 sizes, but is a list of 0"},
       {tensor(R"("shape": [1, 1, 1, 1, 1, 1])"),
        "aux.t.shape: must be a list of 1 to 5 sizes, but is a list of 6"},
       {tensor(R"("shape": [0])"),
        "aux.t.shape[0]: must be an integer from 1 to 536870912, but is 0"},
       {tensor(R"("shape": ["?*0"])"), extent + "the string '?*0'"},
       {tensor(R"("shape": ["?*8x"])"), extent + "the string '?*8x'"},
       {tensor(R"("shape": [null])"), extent + "null"},
       {tensor(R"("shape": [1e8, 1e8, 1e8])"), "aux.t.shape: has more than 1099511627776 elements"},
       {tensor(R"("shape": [2, 2], "strides": [1])"),
        "aux.t.strides: must be a list of 2, as the shape is, but is a list of 1"},
       {tensor(R"("shape": [2], "strides": [-1])"),
        "aux.t.strides[0]: must be an integer from 0 to 1099511627776, but is -1"},
       {tensor(R"("shape": [2], "offset": 0.5)"),
        "aux.t.offset: must be an integer from 0 to 1099511627776, but is 0.5"}});
}

TEST(Spec, RefusesWrongNamesAndScalars) {
  const std::string identifier = " is not an identifier of ASCII letters, digits and '_'";
  const std::string longest = repeat("a", 64);
  expectRefused(
      {{R"("aux": {"a.b": {}})", "aux: the name 'a.b'" + identifier},
       {R"("aux": {"": {}})", "aux: the name ''" + identifier},
       {R"("scalars": {"1x": 1})", "scalars: the name '1x'" + identifier},
       {R"("scalars": {"\u00e9": 1})", R"(scalars: the name '\xc3\xa9')" + identifier},
       {R"("scalars": {"a)" + longest + R"(": 1})",
        "scalars: the name '" + longest + "...' is longer than 64 characters"},
       {R"("aux": {"q_pos": {}})",
        "aux: the name 'q_pos' is reserved: it is a built-in name of mods"},
       {R"("aux": {"lambda": {}})", "aux: the name 'lambda' is reserved: it is a keyword"},
       {R"("scalars": {"k_scale": 1})",
        "scalars: the name 'k_scale' is reserved: it is an argument of the op"},
       {tensor(R"("shape": [1])") + R"(, "scalars": {"t": 1})",
        "scalars: the name 't' is also that of an aux tensor"},
       {R"("scalars": {"x": true})",
        "scalars.x: must be a number that is finite in float32, but is true"},
       {R"("scalars": {"x": 9223372036854775808})",
        "scalars.x: must be an integer from -9223372036854775808 to 9223372036854775807, but is "
        "9223372036854775808"}});
}

TEST(Spec, LimitsTheNumberOfDeclarations) {
  const auto many = [](const std::string &key, int count, const std::string &value) {
    std::string members;
    for (int i = 0; i < count; ++i)
      members.append(i == 0 ? "\"t" : ", \"t")
          .append(std::to_string(i))
          .append("\": ")
          .append(value);
    return "\"" + key + "\": {" + members + "}";
  };
  const std::string aux = R"({"dtype": "u8", "shape": [1]})";
  EXPECT_EQ(parse(many("aux", 16, aux)).aux.size(), 16U);
  EXPECT_EQ(parse(many("scalars", 32, "1")).scalars.size(), 32U);
  expectRefused({{many("aux", 17, aux), "aux: has 17 entries; the limit is 16"},
                 {many("scalars", 33, "1"), "scalars: has 33 entries; the limit is 32"}});
}

TEST(Spec, ChecksBothMods) {
  expectRefused({{R"("mask_mod": "x")", "mask_mod:1:1: unknown name 'x'\n  x\n  ^"},
                 {R"("score_mod": "x")", "score_mod:1:1: unknown name 'x'\n  x\n  ^"}});
}

} // namespace
} // namespace lanewise::test
