//! Error numbers.

use crate::generated::errno::ERRORS;
use crate::table::Errno;

/// Other names for errors that have one already.
const ALIASES: [(&str, &str); 3] = [
    ("EWOULDBLOCK", "EAGAIN"),
    ("EDEADLOCK", "EDEADLK"),
    ("ENOTSUP", "EOPNOTSUPP"),
];

pub fn find(number: u16) -> Option<&'static Errno> {
    let index = ERRORS.binary_search_by_key(&number, |error| error.number);
    Some(&ERRORS[index.ok()?])
}

impl Errno {
    /// A signal interrupted the call, and the program will not see this code.
    pub(crate) fn is_restart(&self) -> bool {
        self.name.starts_with("ERESTART") && self.name != "ERESTART"
    }
}

pub fn errno_name(number: u16) -> Option<&'static str> {
    Some(find(number)?.name)
}

/// The name may be in any case.
pub fn errno_by_name(name: &str) -> Option<u16> {
    let alias = ALIASES
        .iter()
        .find(|alias| alias.0.eq_ignore_ascii_case(name));
    let name = alias.map_or(name, |alias| alias.1);
    let error = ERRORS
        .iter()
        .find(|error| error.name.eq_ignore_ascii_case(name))?;
    Some(error.number)
}
