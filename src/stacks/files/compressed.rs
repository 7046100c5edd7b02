//! Unpacks a compressed ELF section into no more memory than its header states.

use nix::errno::Errno;
use object::elf::{ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

use super::Unreadable;

/// `format` and `size` are from the section's header, and the caller has bounded `size`.
pub(super) fn unpack(format: u32, packed: &[u8], size: u64) -> Result<Vec<u8>, Unreadable> {
    let mut plain = bytemuck::try_zeroed_vec(size as usize).map_err(|()| Errno::ENOMEM)?;
    let written = match format {
        ELFCOMPRESS_ZLIB => {
            let input = std::iter::once(packed);
            miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut plain, input, true, false)
                .ok()
        }
        // Unpacking in one step needs no window, whatever size a frame states for that.
        ELFCOMPRESS_ZSTD => zstd::bulk::decompress_to_buffer(packed, &mut plain[..]).ok(),
        _ => None,
    };
    (written == Some(plain.len()))
        .then_some(plain)
        .ok_or(Unreadable::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frame with a window of 1 GiB, and `blocks` blocks that each repeat a 7 for 128 KiB.
    fn frame(blocks: usize) -> Vec<u8> {
        let mut frame = b"\x28\xb5\x2f\xfd\x00\xa0".to_vec();
        frame.extend(b"\x02\x00\x10\x07".repeat(blocks - 1));
        frame.extend(b"\x03\x00\x10\x07");
        frame
    }

    #[test]
    fn zstd_frames_must_add_up_to_the_stated_size() {
        let two = [frame(20), frame(4)].concat();
        let size = 3 << 20;
        assert!(unpack(ELFCOMPRESS_ZSTD, &two, size) == Ok(vec![7; size as usize]));
        for wrong in [size - 1, size + 1] {
            assert!(unpack(ELFCOMPRESS_ZSTD, &two, wrong) == Err(Unreadable::Damaged));
        }
    }
}
