//! Checks expressions against the answers that Ptolemy II gives.

use anyhow::Result;
use tryst_common::value::Value;

use super::{Evaluation, Expression, Token};

fn evaluate(text: &str, is_typed: bool) -> Result<Token> {
    let lookup = |name: &str| (name == "a").then(|| Token::of(Value::list([4, 5, 6])));
    let type_of = |name: &str| lookup(name).map(|token| token.ty);
    Evaluation { lookup: &lookup, type_of: &type_of, is_typed, budget: &mut (1 << 26) }
        .evaluate(&Expression::parse(text)?)
}

fn shown(text: &str) -> String {
    evaluate(text, true).map_or_else(|error| format!("{error:#}"), |token| token.value.to_string())
}

/// Each answer is what Ptolemy II 11.0 prints.
#[test]
fn types_convert_and_overflow_as_in_ptolemy() {
    for (text, answer) in [
        (
            "{MaxInt + 1, 2 ^ 31, -2147483648, abs(MinInt)}",
            "{-2147483648, -2147483648, -2147483648, -2147483648}",
        ),
        ("{1 << 33, -1 >>> 28, 65536 * 65536, roundToInt(1e10)}", "{2, 15, 0, 2147483647}"),
        ("{2147483648, 1L << 33, 2L ^ 40, round(2.5)}", "{2147483648L, 8589934592L, 1099511627776L, 3L}"),
        ("round(0.49999999999999994)", "0L"),
        ("(true ? 1 : 2.5) / 2", "0.5"),
        ("true ? 1 : sqrt(2)", "1.0"),
        ("true ? 1 : 2L", "1L"),
        ("true ? 1 : 1 / 0", "1"),
        ("true ? 1.5 : \"a\"", "\"1.5\""),
        ("true ? 1 : {1.0, 2.0}", "{1.0}"),
        ("true ? {x = 1, y = 2} : {x = 1.0}", "{x = 1.0, y = 2}"),
        ("{1, \"a\"}", "{\"1\", \"a\"}"),
        ("{1, {2, 3}}", "{{1}, {2, 3}}"),
        ("{{x = 1}, {x = 2.0}}", "{{x = 1.0}, {x = 2.0}}"),
        ("\"1\" == 1", "true"),
        ("\"\" + 2L + \" \" + 1.0 / 3 + \" \" + 1e6 + \" \" + 0.001", "\"2L 0.3333333333333 1.0E6 1.0E-3\""),
        ("\"a\".toString().length()", "3"),
        ("{floor(log2(8)), floor(log10(1000))}", "{2.0, 2.0}"),
        ("1.1 ^ 20 == 6.72749994932561", "true"),
        ("max(1, NaN)", "NaN"),
    ] {
        assert_eq!(evaluate(text, true).unwrap().to_literal(), answer, "{text}");
    }
    for refused in
        ["1L + 1.0", "1L < 2.0", "true == 1", "(2.9).intValue()", "sqrt(4L)", "{1} == 1", "[3:1:1].toArray()"]
    {
        assert!(evaluate(refused, true).is_err(), "{refused}");
    }
}

#[test]
fn without_types_whole_numbers_have_64_bits_and_mix_with_doubles() {
    let text = "{65536 * 65536, 1 << 33, round(2.5) * 0.5, (2.9).intValue(), (true ? 1 : 2.5) / 2}";
    assert_eq!(evaluate(text, false).unwrap().value.to_string(), "[4294967296.0,8589934592.0,1.5,2.0,0.5]");
}

#[test]
fn values_are_those_of_ptolemy() {
    for (text, value) in [
        ("1 + 2 * 3 - 4", "3"),
        ("{7 / 2, -7 / 2, -7 % 2, 100L, 0x1F, 010, 1 << 4, -16 >> 2, ~0}", "[3,-3,-1,100,31,8,16,-4,-1]"),
        ("{7 / 2.0, 1e3, .5, 2., 1.5d, 1}", "[3.5,1000.0,0.5,2.0,1.5,1.0]"),
        ("{-2 ^ 2, 2 ^ 3 ^ 2, 2 ^ -1, 6 & 3 | 8 # 1}", "[4,64,0,11]"),
        (
            "{1 == 1.0, {1} != {1}, 2 >= 3 || !false, false && 1 / 0 == 0, TRUE & true}",
            "[true,false,true,false,true]",
        ),
        ("a(1) > 9 ? 1 : a.length() == 3 ? 2 : 3 // why", "2"),
        ("a * 2 + {1, 1, 1}", "[9,11,13]"),
        ("{{1}, {2.5}}", "[[1.0],[2.5]]"),
        (r#""n=" + 1 + "\t" + 2.0 /* c */ + {1, 2} + 1e10"#, r#"["n=1\t2.011.0E10","n=1\t2.021.0E10"]"#),
        ("{x = 1, y = {2}}.y", "[2]"),
        ("[1:2:6].toArray()", "[1,3,5]"),
        (
            "{round(2.5), round(-2.5), abs(-3), max(1, 2), min(a), sum(a), (2).intValue()}",
            "[3,-2,3,2,4,15,2]",
        ),
        (
            "{floor(2.5), sqrt(4), pow(2, 3), cos(0), max(1, 2.0), average({1.0, 2.0})}",
            "[2.0,2.0,8.0,1.0,2.0,1.5]",
        ),
        ("concatenate(repeat(2, 0), sort({3, 1}))", "[0,0,1,3]"),
    ] {
        assert_eq!(shown(text), value, "{text}");
    }
}

#[test]
fn what_is_wrong_or_unsupported_is_named() {
    for (text, problem) in [
        ("1 / 0", "by zero"),
        ("1 +", "expected a value"),
        ("1 2", "unexpected `2`"),
        ("b", "`b` is not defined"),
        ("a(3)", "no element 3"),
        ("a + {1, 2}", "lengths"),
        ("2 + 3i", "`3i`"),
        ("[1, 2; 3, 4]", "matrices"),
        ("function(x) x", "functions"),
        ("{nil}", "nil"),
        ("2 ^ 0.5", "`^`"),
        ("\"open", "no end"),
        ("repeat(2000000000, 0)", "at most"),
        ("repeat(1000000, repeat(1000000, 0))", "larger than"),
        (&format!("repeat(100000, 0){}", "+1".repeat(1000)), "too much"),
        (&"(".repeat(100_000), "deep"),
        (&format!("a{}", ".x".repeat(100_000)), "deep"),
    ] {
        assert!(shown(text).contains(problem), "{text:.40}: {}", shown(text));
    }
}
