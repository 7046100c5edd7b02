//! The kernel's functions, by address.

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub(in crate::why) struct Symbol {
    pub address: u64,
    pub name: String,
    pub module: Option<String>,
}

impl Symbol {
    /// The function as its source names it, without the compiler's `.cold` or `.isra.0`.
    pub fn source_name(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether this is the bytes before a function, which run into it.
    pub fn is_padding(&self) -> bool {
        self.name.starts_with("__pfx_")
    }
}

/// Sorted by address. Of several names for one address, the kernel's favourite comes first.
pub(in crate::why) struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.address);
        Self(symbols)
    }

    pub fn of_running_kernel() -> Result<Self> {
        let text = std::fs::read("/proc/kallsyms").context("cannot read /proc/kallsyms")?;
        let symbols = Self::parse(&String::from_utf8_lossy(&text));
        ensure!(
            !symbols.0.is_empty(),
            "/proc/kallsyms hides its addresses (run as root, with kernel.kptr_restrict below 2)"
        );
        Ok(symbols)
    }

    /// Reads the text symbols of kallsyms, whose lines are `ADDRESS TYPE NAME[\t[MODULE]]`.
    pub fn parse(kallsyms: &str) -> Self {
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
        Self::new(kallsyms.lines().filter_map(parse).collect())
    }

    pub fn all(&self) -> &[Symbol] {
        &self.0
    }

    /// The index of the nearest symbol at or below `address`.
    pub fn index_at(&self, address: u64) -> Option<usize> {
        let last = self
            .0
            .partition_point(|symbol| symbol.address <= address)
            .checked_sub(1)?;
        let start = self.0[last].address;
        if last == 0 || self.0[last - 1].address != start {
            return Some(last);
        }
        Some(self.0.partition_point(|symbol| symbol.address < start))
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        self.index_at(address).map(|index| &self.0[index])
    }

    /// The first symbol above the one at `index`.
    pub fn after(&self, index: usize) -> Option<&Symbol> {
        self.0[index..]
            .iter()
            .find(|next| next.address > self.0[index].address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kallsyms_gives_functions_only_and_the_first_of_aliases() {
        let symbols = Symbols::parse(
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
