//! What a tracepoint's `print fmt` tells of its fields, where their types say too little.
//!
//! In `"from=%pI4 at=%pS", REC->saddr, (void *)REC->call_site`, an array of bytes turns out to be an
//! IP address, and an `unsigned long` to be a pointer.

/// Each field that is printed as it is with `%p`, and the letters that follow the `%p`.
pub(super) fn pointer_conversions(printing: &str) -> Vec<(&str, &str)> {
    let mut arguments = split_arguments(printing);
    let mut format = arguments.next().unwrap_or_default();
    let mut found = Vec::new();
    while let Some((_, rest)) = format.split_once('%') {
        let Some(end) = rest.find(|c: char| !"0123456789#+-.* hlLztj".contains(c)) else {
            break;
        };
        let (modifiers, conversion) = rest.split_at(end);
        format = conversion.strip_prefix('%').unwrap_or(conversion);
        if conversion.starts_with('%') {
            continue;
        }
        // Each star takes a width from the arguments.
        let Some(argument) = arguments.nth(modifiers.matches('*').count()) else {
            break;
        };
        if let Some((letters, field)) = conversion.strip_prefix('p').zip(field_of(argument)) {
            let letters = letters.split(|c: char| !c.is_ascii_alphanumeric()).next();
            found.push((field, letters.unwrap_or_default()));
        }
    }
    found
}

/// Splits at the commas that are in no string and no brackets.
fn split_arguments(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    text.split(move |c| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            ',' => return depth == 0,
            _ => {}
        }
        false
    })
}

/// The field of an argument such as `REC->ip`, `(void *)REC->ip` or `&REC->saddr`.
fn field_of(argument: &str) -> Option<&str> {
    let (before, name) = argument.trim().split_once("REC->")?;
    matches!(before.trim(), "" | "&" | "(void *)").then_some(name)
}
