//! Evaluates whole-number arithmetic, such as `(i + 1) % n`, without Lua. A large model has millions of these.
//!
//! Any other expression, and any that overflows or would be an error, is left to Lua.

/// An expression of whole numbers and names.
pub enum Term {
    Number(i64),
    Name(Box<str>),
    /// Two operands, and the first byte of their operator.
    Operation(Box<[Term; 2]>, u8),
}

/// A longer text is left to Lua, which bounds the depth of the recursion here.
const LONGEST: usize = 200;
/// The operators of each level of precedence, from the lowest.
const OPERATORS: [&[&str]; 2] = [&["+", "-"], &["*", "//", "%"]];

impl Term {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LONGEST {
            return None;
        }
        let mut rest = text;
        parse_level(&mut rest, 0).filter(|_| rest.is_empty())
    }

    pub fn evaluate(&self, look_up: &impl Fn(&str) -> Option<i64>) -> Option<i64> {
        let (operands, operator) = match self {
            Self::Number(number) => return Some(*number),
            Self::Name(name) => return look_up(name),
            Self::Operation(operands, operator) => (operands, operator),
        };
        let a = operands[0].evaluate(look_up)?;
        let b = operands[1].evaluate(look_up)?;
        match operator {
            b'+' => a.checked_add(b),
            b'-' => a.checked_sub(b),
            b'*' => a.checked_mul(b),
            // Lua rounds down, and for a positive divisor so does Euclid.
            b'/' => (b > 0).then(|| a.div_euclid(b)),
            _ => (b > 0).then(|| a.rem_euclid(b)),
        }
    }
}

/// Takes from the start of `rest` a term whose operators are all of this level or higher.
fn parse_level(rest: &mut &str, level: usize) -> Option<Term> {
    let Some(operators) = OPERATORS.get(level) else { return parse_operand(rest) };
    let mut term = parse_level(rest, level + 1)?;
    while let Some(operator) = operators.iter().find(|&operator| rest.starts_with(operator)) {
        *rest = &rest[operator.len()..];
        term = Term::Operation(Box::new([term, parse_level(rest, level + 1)?]), operator.as_bytes()[0]);
    }
    Some(term)
}

fn parse_operand(rest: &mut &str) -> Option<Term> {
    *rest = rest.trim_start_matches(' ');
    let term = if let Some(inside) = rest.strip_prefix('(') {
        *rest = inside;
        let term = parse_level(rest, 0)?;
        *rest = rest.strip_prefix(')')?;
        term
    } else {
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let word = &rest[..end];
        *rest = &rest[end..];
        match word {
            "" | "nil" | "true" | "false" | "_ENV" => return None,
            _ if word.as_bytes()[0].is_ascii_digit() => Term::Number(word.parse().ok()?),
            _ => Term::Name(word.into()),
        }
    };
    *rest = rest.trim_start_matches(' ');
    Some(term)
}

#[cfg(test)]
mod tests {
    use crate::evaluator::Evaluator;

    #[test]
    fn it_agrees_with_lua() {
        let mut evaluator = Evaluator::default();
        for (name, value) in [("n", 7.into()), ("half", 0.5.into()), ("i", 100.into()), ("nil", 1.into())] {
            evaluator.define(name, &value).unwrap();
        }
        let operands =
            ["i", "n", "0", "(2 - n)", "half", "9223372036854775807", "0x10", "nil", "-1", "missing"];
        let halves = || {
            operands
                .iter()
                .flat_map(|a| ["+", "-", "*", "//", "%", "/"].map(|operator| format!("{a} {operator}")))
        };
        for text in halves().flat_map(|a| halves().map(move |b| format!("{a}{b} 3"))) {
            // A `Term` is used from the second evaluation on. With a comment, the expression always goes to Lua.
            let [_, own, theirs] = ["", "", " --"].map(|end| {
                format!("{:?}", evaluator.evaluate(&format!("{text}{end}"), &[("i", (-5).into())]).ok())
            });
            assert_eq!(own, theirs, "{text}");
        }
    }
}
