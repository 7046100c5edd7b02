//! Demangling, with a bound: a C++ name of 300 bytes can stand for gigabytes.

use std::fmt;
use std::rc::Rc;

use crate::stacks::frame::{MAX_TEXT, text};

/// Refuses more once it holds more than a frame keeps.
#[derive(Default)]
struct Bounded(String);

impl Bounded {
    fn is_full(&self) -> bool {
        self.0.len() > MAX_TEXT
    }
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.is_full() {
            return Err(fmt::Error);
        }
        self.0.push_str(more);
        Ok(())
    }
}

pub(in crate::stacks) fn demangle(name: &str) -> Rc<str> {
    // Rust's demangler has a bound of its own.
    let demangled = addr2line::demangle(name, gimli::DW_LANG_Rust).or_else(|| demangle_cpp(name));
    text(demangled.as_deref().unwrap_or(name))
}

fn demangle_cpp(name: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    name.starts_with("_Z").then_some(())?;
    let mut out = Bounded::default();
    let symbol = cpp_demangle::Symbol::new(name).ok()?;
    let written = symbol.structured_demangle(&mut out, &Default::default());
    (written.is_ok() || out.is_full()).then_some(out.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        for (name, plain) in [
            ("f", "f"),
            ("Ss", "Ss"),
            ("_Zjunk", "_Zjunk"),
            ("_ZN3app4loadEi", "app::load(int)"),
            ("_ZN3app4load17h0123456789abcdefE", "app::load"),
        ] {
            assert_eq!(&*demangle(name), plain);
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_parameter_is_cut() {
        let doublings: String = ('0'..='9')
            .chain('A'..='T')
            .map(|last| format!("S_IS{last}_S{last}_E"))
            .collect();
        let name = demangle(&format!("_Z1f1pIiiE{doublings}"));
        assert!(name.starts_with("f(p<int, int>, p<p<int, int>"), "{name}");
        assert_eq!(&name[MAX_TEXT..], "...");
    }
}
