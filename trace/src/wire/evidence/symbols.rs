//! The kernel's functions, by address.

#[derive(Clone, Debug)]
pub struct Symbol {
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
        self.name.starts_with("__pfx_") || self.name.starts_with("__cfi_")
    }
}

/// Sorted by address. Of several names for one address, the kernel's favourite comes first.
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.address);
        Self(symbols)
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

    /// The nearest symbol at or below `address`, unless it only marks where the kernel's code ends.
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let symbol = &self.0[self.index_at(address)?];
        (!matches!(symbol.name.as_str(), "_etext" | "_einittext")).then_some(symbol)
    }

    /// The first symbol above the one at `index`.
    pub fn after(&self, index: usize) -> Option<&Symbol> {
        self.0[index..]
            .iter()
            .find(|next| next.address > self.0[index].address)
    }
}
