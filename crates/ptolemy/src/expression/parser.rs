//! Parses the text of an expression by recursive descent.

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_common::value::{MAX_DEPTH, Value};

use super::functions::RANGE;
use super::operators::Operator;
use super::syntax::{Assignment, Expression, Function};
use super::token::Token;
use super::types::Type;

struct Parser<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
    /// How deep the tree is at this point. It is limited, since evaluation recurses over the tree.
    depth: usize,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text, depth: 0 };
        let expression = parser.conditional()?;
        ensure!(parser.peek().is_empty(), "unexpected `{:.20}`", parser.rest);
        Ok(expression)
    }

    /// Parses a transition's actions, such as `out(1) = in; count = count + 1`.
    pub fn parse_assignments(text: &str) -> Result<Vec<Assignment>> {
        let mut parser = Parser { rest: text, depth: 0 };
        let mut assignments = Vec::new();
        while !parser.peek().is_empty() {
            assignments.push(parser.assignment()?);
            ensure!(parser.eat(";") || parser.peek().is_empty(), parser.expected("`;`"));
        }
        Ok(assignments)
    }

    /// Parses `function(x:int, y) body`, or gives `None` if the text is no function.
    pub fn parse_function(text: &str) -> Result<Option<Function>> {
        let mut parser = Parser { rest: text, depth: 0 };
        if parser.word() != "function" || !parser.eat("(") {
            return Ok(None);
        }
        let arguments = parser.list(")", |parser| Ok((parser.word().to_owned(), parser.annotation()?)))?;
        ensure!(
            parser.annotation()?.is_none(),
            "a function that declares its result's type is not supported"
        );
        Ok(Some(Function { arguments, body: Self::parse(parser.rest)? }))
    }
}

impl<'a> Parser<'a> {
    /// Skips white space and comments, and returns the text that follows.
    fn peek(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return self.rest,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    /// Consumes `sign` if it comes next, and returns whether it did.
    fn eat(&mut self, sign: &str) -> bool {
        let Some(rest) = self.peek().strip_prefix(sign) else { return false };
        self.rest = rest;
        true
    }

    fn expected(&mut self, wanted: &str) -> anyhow::Error {
        match self.peek() {
            "" => anyhow!("expected {wanted} at the end"),
            rest => anyhow!("expected {wanted} before `{rest:.20}`"),
        }
    }

    fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        let rest = self.peek();
        self.take(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()))
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "an expression may nest at most {MAX_DEPTH} deep");
        Ok(())
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let mut target = self.word().to_owned();
        ensure!(!target.is_empty(), self.expected("a name"));
        while self.eat(".") {
            target = format!("{target}.{}", self.word());
        }
        let mut channel = None;
        if self.eat("(") {
            channel = Some(self.word().parse().map_err(|_| anyhow!("a channel must be a plain number"))?);
            self.expect(")")?;
        }
        self.expect("=")?;
        Ok(Assignment { target, channel, value: self.conditional()? })
    }

    /// Parses a `:type`, if one comes next.
    fn annotation(&mut self) -> Result<Option<Type>> {
        if self.eat(":") { Type::parse(self.word()).map(Some) } else { Ok(None) }
    }

    /// Parses a whole expression, since `? :` has the lowest precedence.
    fn conditional(&mut self) -> Result<Expression> {
        let depth = self.depth;
        self.descend()?;
        let mut expression = self.chain(0)?;
        if self.eat("?") {
            let chosen = self.conditional()?;
            self.expect(":")?;
            expression = Expression::If(Box::new([expression, chosen, self.conditional()?]));
        }
        self.depth = depth;
        Ok(expression)
    }

    /// Parses operands joined by operators whose precedence is `lowest` or higher.
    fn chain(&mut self, lowest: u8) -> Result<Expression> {
        let first = self.unary()?;
        let mut rest = Vec::new();
        while let Some(operator) =
            Operator::at_start_of(self.peek()).filter(|next| next.precedence() >= lowest)
        {
            self.take(operator.sign().len());
            rest.push((operator, self.chain(operator.precedence() + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Chain(Box::new(first), rest) })
    }

    /// Parses an operand, with any sign before it and any method calls after it.
    fn unary(&mut self) -> Result<Expression> {
        let depth = self.depth;
        let sign = self.peek().chars().next().filter(|&sign| "-!~".contains(sign));
        self.take(sign.map_or(0, char::len_utf8));
        if sign == Some('-') && self.is_at_magnitude_of_min_int() {
            return self.number().map(|_| Expression::Literal(Token::of(i32::MIN)));
        }
        let mut operand = self.primary()?;
        while self.eat(".") {
            self.descend()?;
            let name = self.word().to_owned();
            let mut arguments = vec![operand];
            ensure!(!name.is_empty(), self.expected("a name"));
            if self.eat("(") {
                arguments.extend(self.list(")", Self::conditional)?);
            }
            operand = Expression::Method(name, arguments);
        }
        self.depth = depth;
        Ok(match sign {
            Some(sign) => Expression::Unary(sign, Box::new(operand)),
            None => operand,
        })
    }

    /// Whether `2147483648` comes next. Alone that is a long, but after a minus it is the least int.
    fn is_at_magnitude_of_min_int(&mut self) -> bool {
        let after = self.peek().strip_prefix("2147483648");
        after.is_some_and(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '.'))
    }

    /// Parses items separated by commas, up to and including the sign `end`.
    fn list<T>(&mut self, end: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            ensure!(items.is_empty() || self.eat(","), self.expected(&format!("`,` or `{end}`")));
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn primary(&mut self) -> Result<Expression> {
        if self.peek().strip_prefix('.').unwrap_or(self.rest).starts_with(|c: char| c.is_ascii_digit()) {
            self.number().map(Expression::Literal)
        } else if self.rest.starts_with(['"', '\'']) {
            self.string().map(|text| Expression::Literal(Token::of(text)))
        } else if self.eat("(") {
            let inner = self.conditional()?;
            self.expect(")").map(|()| inner)
        } else if self.eat("[") {
            self.range().context("matrices are not supported, but for `[first:step:last].toArray()`")
        } else if !self.eat("{") {
            self.named()
        } else if self.is_at_field() {
            self.list("}", Self::field).map(Expression::Record)
        } else {
            self.list("}", Self::conditional).map(Expression::Array)
        }
    }

    /// Parses what starts with a word: a boolean, a call or a name.
    fn named(&mut self) -> Result<Expression> {
        Ok(match self.word() {
            "" => bail!(self.expected("a value")),
            "function" if self.peek().starts_with('(') => bail!("functions of one's own are not supported"),
            word if word.eq_ignore_ascii_case("true") => Expression::Literal(Token::of(true)),
            word if word.eq_ignore_ascii_case("false") => Expression::Literal(Token::of(false)),
            name if self.eat("(") => Expression::Call(name.to_owned(), self.list(")", Self::conditional)?),
            name => Expression::Name(name.to_owned()),
        })
    }

    /// Whether `name =` comes next, which tells a record from an array.
    fn is_at_field(&self) -> bool {
        let mut trial = Parser { ..*self };
        !trial.word().is_empty() && trial.eat("=") && !trial.rest.starts_with('=')
    }

    fn field(&mut self) -> Result<(String, Expression)> {
        let name = self.word().to_owned();
        self.expect("=")?;
        Ok((name, self.conditional()?))
    }

    /// Parses the rest of `[first:step:last].toArray()`.
    fn range(&mut self) -> Result<Expression> {
        let mut bounds = Vec::new();
        for end in [":", ":", "]"] {
            bounds.push(self.conditional()?);
            self.expect(end)?;
        }
        for sign in [".", "toArray", "(", ")"] {
            self.expect(sign)?;
        }
        Ok(Expression::Call(RANGE.to_owned(), bounds))
    }

    /// Parses a number as Java writes it: `0x` starts hexadecimal, `0` starts octal, `L` ends a long and `d`
    /// a double.
    fn number(&mut self) -> Result<Token> {
        let is_hex = self.rest.starts_with("0x") || self.rest.starts_with("0X");
        let mut previous = ' ';
        let is_in_number = |c: char| {
            let is_exponent_sign = !is_hex && matches!((previous, c), ('e' | 'E', '+' | '-'));
            previous = c;
            c.is_ascii_alphanumeric() || c == '.' || is_exponent_sign
        };
        let written = self.take(self.rest.len() - self.rest.trim_start_matches(is_in_number).len());
        let lower = written.to_ascii_lowercase();
        let digits = lower.strip_suffix('l').unwrap_or(&lower);
        let number = if is_hex {
            i64::from_str_radix(&digits[2..], 16).ok().map(Value::Int)
        } else if digits.bytes().all(|digit| digit.is_ascii_digit()) {
            i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok().map(Value::Int)
        } else {
            lower.strip_suffix('d').unwrap_or(&lower).parse().ok().map(Value::Float)
        };
        let number = number.with_context(|| {
            format!("the number `{written:.40}` is not supported, only ints, longs and doubles")
        })?;
        Ok(Token::new(number, if lower.ends_with('l') { &Type::Long } else { &Type::Int }))
    }

    fn string(&mut self) -> Result<String> {
        let mut characters = self.rest.chars();
        let mut text = String::new();
        let quote = characters.next();
        loop {
            text.push(match characters.next().context("a string has no end")? {
                last if Some(last) == quote => break,
                '\\' => match characters.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('r') => '\r',
                    Some(itself @ ('\\' | '"' | '\'')) => itself,
                    _ => bail!("in a string, `\\` may precede only `n`, `t`, `r`, a quote or itself"),
                },
                other => other,
            });
        }
        self.rest = characters.as_str();
        Ok(text)
    }
}
