//! The value of one member of an event, and how it is compared.

use rtrace_beauty::{Shape, Value, Visitor, write_descriptor};

use super::syntax::{Literal, Test};

#[derive(Clone, Debug)]
pub enum Member {
    Single(Single),
    /// An element of a list has an empty name.
    Group(Shape, Members),
}

/// Each with its name.
pub type Members = Vec<(String, Member)>;

/// A constant, a descriptor and a task have both a number and a text.
#[derive(Clone, Debug, Default)]
pub struct Single {
    number: Option<i128>,
    text: Option<Vec<u8>>,
    is_constant: bool,
    is_cut: bool,
}

impl Member {
    pub fn number(number: impl Into<i128>) -> Member {
        Member::Single(Single {
            number: Some(number.into()),
            ..Single::default()
        })
    }

    pub fn text(text: impl Into<Vec<u8>>) -> Member {
        Member::Single(Single {
            text: Some(text.into()),
            ..Single::default()
        })
    }

    pub fn constant(name: &str, number: Option<i128>) -> Member {
        Member::Single(Single {
            number,
            text: Some(name.into()),
            is_constant: true,
            is_cut: false,
        })
    }

    pub fn boolean(on: bool) -> Member {
        Member::constant(if on { "true" } else { "false" }, Some(on.into()))
    }

    /// Adds all that `steps` lead to. They pass through any list, and through both sides of a change.
    pub fn find<'a>(&'a self, steps: &[String], found: &mut Vec<&'a Member>) {
        let (shape, members) = match self {
            Member::Group(shape, members) => (*shape, members),
            Member::Single(_) => return found.extend(steps.is_empty().then_some(self)),
        };
        let mut through = |steps| (members.iter()).for_each(|(_, it)| it.find(steps, found));
        let Some((step, rest)) = steps.split_first() else {
            return match shape {
                Shape::Change => through(steps),
                _ => found.push(self),
            };
        };
        let place = match (shape, step.as_str()) {
            (Shape::Change, "before") => Some(0),
            (Shape::Change, "after") => Some(1),
            (Shape::Complement, "not") => return through(rest),
            (Shape::Change | Shape::Complement | Shape::Record, _) => None,
            _ => step.parse().ok(),
        };
        if place.is_none() && shape != Shape::Record {
            return through(steps);
        }
        for (index, (name, member)) in members.iter().enumerate() {
            if place == Some(index) || name.eq_ignore_ascii_case(step) {
                member.find(rest, found);
            }
        }
    }

    /// Whether any value in it is `wanted`.
    fn has(&self, wanted: &dyn Fn(&Single) -> bool) -> bool {
        match self {
            Member::Single(single) => wanted(single),
            Member::Group(shape, members) => {
                members.iter().any(|(_, it)| it.has(wanted)) != (*shape == Shape::Complement)
            }
        }
    }

    /// That of flags is all their bits, if those are known.
    fn whole_number(&self) -> Option<i128> {
        match self {
            Member::Single(single) => single.number,
            Member::Group(Shape::Flags, flags) => {
                (flags.iter()).try_fold(0, |bits, (_, flag)| Some(bits | flag.whole_number()?))
            }
            Member::Group(..) => None,
        }
    }

    fn equals(&self, literals: &[Literal]) -> bool {
        let is_listed = |single: &Single| literals.iter().any(|literal| single.equals(literal));
        match self {
            Member::Group(Shape::Flags, _) if literals.iter().all(Literal::is_number) => {
                let bits = literals.iter().filter_map(|literal| literal.number);
                self.whole_number() == bits.reduce(|all, more| all | more)
            }
            Member::Group(Shape::Flags, flags) => {
                let is_set = |literal| self.has(&|single| single.equals(literal));
                // O_RDONLY is zero, and so need not be listed.
                let is_named = |it: &Member| it.has(&is_listed) || it.whole_number() == Some(0);
                literals.iter().all(is_set) && flags.iter().all(|(_, flag)| is_named(flag))
            }
            Member::Group(Shape::List, items) => items.iter().any(|(_, it)| it.equals(literals)),
            _ => self.has(&is_listed),
        }
    }
}

impl Literal {
    /// As opposed to a constant's name, which may have a number too.
    pub fn is_number(&self) -> bool {
        self.number.is_some() && self.constants.is_empty()
    }
}

impl Single {
    fn is_called(&self, literal: &Literal) -> bool {
        let Some(text) = self.text.as_ref().filter(|_| !self.is_cut) else {
            return false;
        };
        if !self.is_constant {
            return *text == literal.text;
        }
        text.eq_ignore_ascii_case(&literal.text)
            || (literal.constants.iter()).any(|name| name.as_bytes() == text)
    }

    /// Unrelated constants share their numbers, so two names are compared as names alone.
    fn numbers(&self, literal: &Literal) -> Option<(i128, i128)> {
        let both = self.number.zip(literal.number);
        both.filter(|_| !self.is_constant || literal.is_number())
    }

    fn equals(&self, literal: &Literal) -> bool {
        // A negative number may have been decoded without its sign.
        let is_same = |(own, other): (i128, i128)| match (own.min(other), own.max(other)) {
            (low @ ..0, high @ 0..) => [1 << 32, 1 << 64].contains(&(high - low)),
            (low, high) => low == high,
        };
        self.is_called(literal) || self.numbers(literal).is_some_and(is_same)
    }

    fn shares_bits(&self, literal: &Literal) -> bool {
        self.is_called(literal) || (self.numbers(literal)).is_some_and(|(own, it)| own & it != 0)
    }
}

impl Test {
    /// `found` has all that the member's name led to.
    pub fn passes(&self, found: &[&Member]) -> bool {
        let any = |test: &dyn Fn(&Member) -> bool| found.iter().any(|member| test(member));
        match self {
            Test::Equals(literals) => any(&|member| member.equals(literals)),
            Test::Differs(literals) => !found.is_empty() && !any(&|it| it.equals(literals)),
            Test::Has(literals) => literals
                .iter()
                .any(|literal| any(&|member| member.has(&|single| single.shares_bits(literal)))),
            Test::Within(range) => {
                let is_within = |number: Option<i128>| number.is_some_and(|it| range.contains(&it));
                any(&|member| match member {
                    Member::Group(Shape::Flags, _) => is_within(member.whole_number()),
                    _ => member.has(&|single| is_within(single.number)),
                })
            }
            Test::Matches(glob) => any(&|member| {
                member.has(&|single| single.text.as_ref().is_some_and(|it| glob.is_match(it)))
            }),
        }
    }
}

/// Keeps the visited values whose names are `wanted`, and the descriptors and tasks among all.
pub struct Collector<'a> {
    wanted: &'a [String],
    keeps_mentions: bool,
    pub members: Members,
    pub fds: Members,
    pub pids: Members,
    /// The groups that are open and wanted, outermost first.
    open: Vec<(String, Shape, Members)>,
    /// How deep it is inside a value that is not wanted.
    skipped: usize,
    /// That of the next value, if it is a constant.
    number: Option<i128>,
}

impl<'a> Collector<'a> {
    pub fn new(wanted: &'a [String], keeps_mentions: bool) -> Collector<'a> {
        Collector {
            wanted,
            keeps_mentions,
            members: Vec::new(),
            fds: Vec::new(),
            pids: Vec::new(),
            open: Vec::new(),
            skipped: 0,
            number: None,
        }
    }

    fn wants(&self, name: &str) -> bool {
        let is_wanted = || self.wanted.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.skipped == 0 && (!self.open.is_empty() || is_wanted())
    }

    fn add(&mut self, name: String, member: Member) {
        let open = self.open.last_mut();
        open.map_or(&mut self.members, |group| &mut group.2)
            .push((name, member));
    }

    fn single(&self, value: Value) -> Option<Single> {
        let mut single = Single::default();
        match value {
            Value::Int(number) => single.number = Some(number.into()),
            Value::Uint(number) | Value::Address(number) => single.number = Some(number.into()),
            Value::Bool(on) => {
                single.number = Some(on.into());
                (single.text, single.is_constant) = (Some(on.to_string().into()), true);
            }
            Value::Constant(name) => {
                single.number = self.number;
                (single.text, single.is_constant) = (Some(name.into()), true);
            }
            Value::Word(word) => single.text = Some(word.into()),
            Value::Bytes { bytes, cut } => (single.text, single.is_cut) = (Some(bytes.into()), cut),
            Value::Fd { number, descriptor } => {
                single.number = Some(number.into());
                if let Some(descriptor) = descriptor {
                    write_descriptor(descriptor, single.text.insert(Vec::new()));
                }
            }
            Value::Pid { number, name } => {
                (single.number, single.text) = (Some(number.into()), name.map(Vec::from));
            }
            _ => return None,
        }
        Some(single)
    }
}

impl Visitor for Collector<'_> {
    fn value(&mut self, name: Option<&str>, value: Value) {
        let name = name.unwrap_or_default();
        if self.keeps_mentions
            && let Value::Fd { number, .. } | Value::Pid { number, .. } = value
            && let Some(single) = self.single(value)
        {
            let mentions = match value {
                Value::Fd { .. } => &mut self.fds,
                _ => &mut self.pids,
            };
            mentions.push((number.to_string(), Member::Single(single)));
        }
        if self.wants(name)
            && let Some(single) = self.single(value)
        {
            self.add(name.into(), Member::Single(single));
        }
        self.number = None;
    }

    fn number_of_constant(&mut self, number: i128) {
        self.number = Some(number);
    }

    fn enter(&mut self, name: Option<&str>, shape: Shape) {
        let name = name.unwrap_or_default();
        if self.wants(name) {
            self.open.push((name.into(), shape, Vec::new()));
        } else {
            self.skipped += 1;
        }
    }

    fn leave(&mut self) {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else if let Some((name, shape, members)) = self.open.pop() {
            self.add(name, Member::Group(shape, members));
        }
    }
}
