//! The byte encoding of evidence: little-endian integers, and lists that start with their length.

use anyhow::{Context, Result, ensure};

/// The kernel's limit on a symbol's name.
const MAX_NAME: usize = 512;

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn u8(&mut self, value: u8) {
        self.0.push(value);
    }

    pub fn u32(&mut self, value: u32) {
        self.0.extend(value.to_le_bytes());
    }

    pub fn u64(&mut self, value: u64) {
        self.0.extend(value.to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.u32(bytes.len() as u32);
        self.0.extend(bytes);
    }

    pub fn list<I: ExactSizeIterator>(
        &mut self,
        items: I,
        mut each: impl FnMut(&mut Self, I::Item),
    ) {
        self.u32(items.len() as u32);
        items.for_each(|item| each(self, item));
    }
}

/// Reads untrusted bytes: it allocates only in proportion to what it has really read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).context("it ends too soon")
    }

    pub fn pod<T: bytemuck::AnyBitPattern>(&mut self) -> Result<T> {
        self.take(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.pod()
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.pod().map(u32::from_le)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.pod().map(u64::from_le)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    /// Text that needs no escaping, on a terminal or in JSON.
    pub fn name(&mut self) -> Result<String> {
        let bytes = self.bytes()?;
        ensure!(bytes.len() <= MAX_NAME, "a name is too long");
        let plain = |&byte: &u8| match byte {
            b'"' | b'\\' => '?',
            b' '..=b'~' => char::from(byte),
            _ => '?',
        };
        Ok(bytes.iter().map(plain).collect())
    }

    pub fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.u32()? {
            items.push(each(self)?);
        }
        Ok(items)
    }
}
