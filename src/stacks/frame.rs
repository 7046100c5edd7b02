//! A frame with its names, as the caches of this module keep it.

use std::rc::Rc;

/// Longer names are cut, because a demangled C++ name can run to megabytes.
pub(super) const MAX_TEXT: usize = 1024;

/// A place in source code, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Source {
    pub function: Option<Rc<str>>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
}

pub(super) fn text(whole: &str) -> Rc<str> {
    let kept = &whole[..whole.floor_char_boundary(MAX_TEXT)];
    if kept.len() == whole.len() {
        kept.into()
    } else {
        format!("{kept}...").into()
    }
}
