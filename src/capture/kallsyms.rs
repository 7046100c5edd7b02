//! Reads the names and addresses of the running kernel's functions.

use anyhow::{Context, Result, ensure};

use crate::wire::evidence::{Symbol, Symbols};

pub fn read_symbols() -> Result<Symbols> {
    let text = std::fs::read("/proc/kallsyms").context("cannot read /proc/kallsyms")?;
    let symbols = parse_kallsyms(&String::from_utf8_lossy(&text));
    ensure!(
        !symbols.all().is_empty(),
        "/proc/kallsyms hides its addresses (run as root, with kernel.kptr_restrict below 2)"
    );
    Ok(symbols)
}

/// Reads the text symbols of kallsyms, whose lines are `ADDRESS TYPE NAME[\t[MODULE]]`.
pub fn parse_kallsyms(kallsyms: &str) -> Symbols {
    let parse = |line: &str| {
        if !matches!(line.as_bytes().get(17)?, b't' | b'T' | b'w' | b'W') {
            return None;
        }
        let address = u64::from_str_radix(line.get(..16)?, 16)
            .ok()
            .filter(|&at| at != 0)?;
        let rest = line.get(19..)?;
        let (name, module) = match rest.strip_suffix(']') {
            Some(rest) => rest
                .split_once("\t[")
                .map(|(name, module)| (name, Some(module)))?,
            None => (rest, None),
        };
        Some(Symbol {
            address,
            name: name.into(),
            module: module.map(Into::into),
        })
    };
    Symbols::new(kallsyms.lines().filter_map(parse).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kallsyms_gives_functions_only_and_the_first_of_aliases() {
        let symbols = parse_kallsyms(
            "ffffffffc0001000 t ext4_fill.isra.0\t[ext4]\n\
             ffffffff81000000 T startup_64\n\
             ffffffff81000000 T _stext\n\
             ffffffff82000000 D jiffies\n\
             0000000000000000 T hidden\nshort\n",
        );
        assert_eq!(symbols.all().len(), 3);
        assert!(symbols.at(0x1000).is_none());
        assert_eq!(
            symbols.at(0xffff_ffff_8200_0000).unwrap().name,
            "startup_64"
        );
        let last = symbols.after(0).unwrap();
        assert_eq!(
            (last.source_name(), last.module.as_deref()),
            ("ext4_fill", Some("ext4"))
        );
    }
}
