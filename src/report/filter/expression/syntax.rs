//! The text of `--filter`, and the tree that it stands for.

use anyhow::{Context, Result, anyhow, bail, ensure};
use globset::Glob;
use regex::bytes::{Regex, RegexBuilder};

use crate::select::unpadded;

pub const MAX_BYTES: usize = 16 << 10;
/// Of brackets and `!`.
pub const MAX_DEPTH: usize = 32;

/// Comparisons of the type `C`, joined by `&&`, `||` and `!`.
#[derive(Clone, Debug, PartialEq)]
pub enum Logic<C> {
    One(C),
    Not(Box<Logic<C>>),
    All(Vec<Logic<C>>),
    Any(Vec<Logic<C>>),
}

impl<C> Logic<C> {
    pub fn holds(&self, test: &mut impl FnMut(&C) -> bool) -> bool {
        match self {
            Logic::One(comparison) => test(comparison),
            Logic::Not(inner) => !inner.holds(test),
            Logic::All(parts) => parts.iter().all(|part| part.holds(test)),
            Logic::Any(parts) => parts.iter().any(|part| part.holds(test)),
        }
    }

    pub fn comparisons(&self) -> Vec<&C> {
        match self {
            Logic::One(comparison) => vec![comparison],
            Logic::Not(inner) => inner.comparisons(),
            Logic::All(parts) | Logic::Any(parts) => {
                parts.iter().flat_map(Logic::comparisons).collect()
            }
        }
    }

    pub fn try_map<D>(&self, change: &mut impl FnMut(&C) -> Result<D>) -> Result<Logic<D>> {
        let mut each = |parts: &[Logic<C>]| -> Result<Vec<_>> {
            parts.iter().map(|part| part.try_map(change)).collect()
        };
        Ok(match self {
            Logic::All(parts) => Logic::All(each(parts)?),
            Logic::Any(parts) => Logic::Any(each(parts)?),
            Logic::One(comparison) => Logic::One(change(comparison)?),
            Logic::Not(inner) => Logic::Not(Box::new(inner.try_map(change)?)),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Comparison {
    /// As it was typed.
    pub name: String,
    /// `["uservaddr", "port"]`, in lower case. There is at least one.
    pub steps: Vec<String>,
    pub test: Test,
}

#[derive(Clone, Debug)]
pub enum Test {
    Equals(Vec<Literal>),
    Differs(Vec<Literal>),
    /// `&`.
    Has(Vec<Literal>),
    Within(std::ops::RangeInclusive<i128>),
    Matches(Regex),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Literal {
    pub text: Vec<u8>,
    pub number: Option<i128>,
    pub is_quoted: bool,
    /// The full names of the constants that it can mean, once those have been looked up.
    pub constants: Vec<&'static str>,
}

pub fn parse(text: &str) -> Result<Logic<Comparison>> {
    ensure!(
        text.len() <= MAX_BYTES,
        "the expression is longer than {MAX_BYTES} bytes"
    );
    let mut parser = Parser {
        rest: unpadded(text),
    };
    ensure!(!parser.rest.is_empty(), "the expression is empty");
    let logic = parser.any(0)?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("&& or ||"));
    }
    Ok(logic)
}

/// `rest` never starts with white space.
struct Parser<'a> {
    rest: &'a str,
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.[]".contains(c)
}

fn is_in_word(c: char) -> bool {
    !c.is_whitespace() && !"()&|!<>=~\"'".contains(c)
}

/// A word processor curls the quotes of a pasted command.
fn closing_quote(opening: char) -> Option<char> {
    match opening {
        '"' | '\'' => Some(opening),
        '“' => Some('”'),
        '‘' => Some('’'),
        _ => None,
    }
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> anyhow::Error {
        let start: String = self.rest.chars().take(24).collect();
        match start.as_str() {
            "" => anyhow!("expected {what} at the end"),
            _ => anyhow!(
                "expected {what} at `{}`",
                start.replace(char::is_control, " ")
            ),
        }
    }

    fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.map_or(self.rest, str::trim_start);
        rest.is_some()
    }

    fn peek_while(&self, belongs: fn(char) -> bool) -> &'a str {
        self.rest.split(|c| !belongs(c)).next().unwrap_or_default()
    }

    fn take_while(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let taken = self.peek_while(belongs);
        self.take(taken);
        taken
    }

    fn take_operator(&mut self, symbol: &str, word: &str) -> bool {
        let next = self.peek_while(is_in_name);
        self.take(symbol) || (next.eq_ignore_ascii_case(word) && self.take(next))
    }

    fn any(&mut self, depth: usize) -> Result<Logic<Comparison>> {
        let mut parts = vec![self.all(depth)?];
        while self.take_operator("||", "or") {
            parts.push(self.all(depth)?);
        }
        Ok(Logic::Any(parts))
    }

    fn all(&mut self, depth: usize) -> Result<Logic<Comparison>> {
        let mut parts = vec![self.term(depth)?];
        while self.take_operator("&&", "and") {
            parts.push(self.term(depth)?);
        }
        Ok(Logic::All(parts))
    }

    fn term(&mut self, depth: usize) -> Result<Logic<Comparison>> {
        ensure!(
            depth <= MAX_DEPTH,
            "brackets and ! are nested more than {MAX_DEPTH} deep"
        );
        if self.take_operator("!", "not") {
            return Ok(Logic::Not(Box::new(self.term(depth + 1)?)));
        }
        if !self.take("(") {
            return self.comparison().map(Logic::One);
        }
        let inner = self.any(depth + 1)?;
        if !self.take(")") {
            return Err(self.expected("&&, || or )"));
        }
        Ok(inner)
    }

    fn comparison(&mut self) -> Result<Comparison> {
        let name = self.peek_while(is_in_name);
        let steps = name.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let steps: Vec<String> = steps.map(str::to_lowercase).collect();
        if steps.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(self.expected("the name of a member"));
        }
        self.take(name);
        let test = if self.take("==") || self.take("=") {
            Test::Equals(self.literals()?)
        } else if self.take("!=") {
            Test::Differs(self.literals()?)
        } else if self.take("<=") {
            Test::Within(i128::MIN..=self.number()?)
        } else if self.take(">=") {
            Test::Within(self.number()?..=i128::MAX)
        } else if self.take("<") {
            Test::Within(i128::MIN..=self.number()? - 1)
        } else if self.take(">") {
            Test::Within(self.number()? + 1..=i128::MAX)
        } else if self.take("~") {
            Test::Matches(self.glob()?)
        } else if !self.rest.starts_with("&&") && self.take("&") {
            Test::Has(self.literals()?)
        } else {
            return Err(self.expected(&format!("==, !=, <, <=, >, >=, & or ~ after '{name}'")));
        };
        let name = name.to_owned();
        Ok(Comparison { name, steps, test })
    }

    fn number(&mut self) -> Result<i128> {
        let word = self.peek_while(is_in_word);
        let number = number(word).ok_or_else(|| self.expected("a whole number of 64 bits"))?;
        self.take(word);
        Ok(number)
    }

    /// `A`, `A|B` or `(A|B)`.
    fn literals(&mut self) -> Result<Vec<Literal>> {
        let is_bracketed = self.take("(");
        let mut literals = vec![self.literal()?];
        while !self.rest.starts_with("||") && self.take("|") {
            literals.push(self.literal()?);
        }
        if is_bracketed && !self.take(")") {
            return Err(self.expected("| or )"));
        }
        Ok(literals)
    }

    fn literal(&mut self) -> Result<Literal> {
        if let Some(text) = self.quoted()? {
            return Ok(Literal {
                // JSON has an address as a string.
                number: str::from_utf8(&text).ok().and_then(number),
                text,
                is_quoted: true,
                constants: Vec::new(),
            });
        }
        let word = self.word()?;
        let looks_like_a_number = word
            .trim_start_matches(['-', '+'])
            .starts_with(|c: char| c.is_ascii_digit());
        let number = number(word);
        if looks_like_a_number && number.is_none() && word.parse::<std::net::IpAddr>().is_err() {
            bail!("{word} is no whole number of 64 bits; if it is text, put it in quotes");
        }
        Ok(Literal {
            text: word.into(),
            number,
            is_quoted: false,
            constants: Vec::new(),
        })
    }

    fn word(&mut self) -> Result<&'a str> {
        match self.take_while(is_in_word) {
            "" => Err(self.expected("a value")),
            word => Ok(word),
        }
    }

    /// `None` if no quote comes next. A backslash that starts no escape stays, for a glob's sake.
    fn quoted(&mut self) -> Result<Option<Vec<u8>>> {
        let mut chars = self.rest.chars();
        let Some(closing) = chars.next().and_then(closing_quote) else {
            return Ok(None);
        };
        let mut text = Vec::new();
        loop {
            let mut c = (chars.next()).with_context(|| format!("a string lacks its {closing}"))?;
            if c == closing {
                self.rest = chars.as_str().trim_start();
                return Ok(Some(text));
            }
            if c == '\\' {
                let after = chars.as_str();
                let digits = after.strip_prefix('x').and_then(|rest| rest.get(..2));
                if let Some(byte) = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
                    text.push(byte);
                    chars = after[3..].chars();
                    continue;
                }
                c = match chars.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    Some('0') => '\0',
                    Some(same @ ('\\' | '"' | '\'')) => same,
                    _ => {
                        chars = after.chars();
                        '\\'
                    }
                };
            }
            text.extend(c.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    fn glob(&mut self) -> Result<Regex> {
        let pattern = match self.quoted()? {
            Some(text) => String::from_utf8(text).ok(),
            None => Some(self.word()?.to_owned()),
        };
        let pattern = pattern.context("a pattern must be UTF-8; use ? for any other byte")?;
        let bad = |cause: &dyn std::fmt::Display| anyhow!("bad pattern {pattern:?}: {cause}");
        ensure!(
            pattern.matches('{').count() <= MAX_DEPTH,
            "a pattern has more than {MAX_DEPTH} braces"
        );
        let glob = Glob::new(&pattern).map_err(|error| bad(error.kind()))?;
        let regex = RegexBuilder::new(glob.regex())
            .dot_matches_new_line(true)
            .build();
        regex.map_err(|_| bad(&"it is too large"))
    }
}

/// As C writes it, so `0644` is octal.
fn number(word: &str) -> Option<i128> {
    let word = word.to_lowercase();
    let (sign, digits) = word
        .strip_prefix('-')
        .map_or((1, &*word), |rest| (-1, rest));
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(hex) => (hex, 16),
        None if digits.starts_with('0') => (digits, 8),
        None => (digits, 10),
    };
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}
