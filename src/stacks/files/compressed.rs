//! Unpacks a compressed ELF section into no more memory than its header states.

use std::io::Read;

use nix::errno::Errno;
use object::elf::{ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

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
        ELFCOMPRESS_ZSTD => unpack_zstd(packed, &mut plain),
        _ => None,
    };
    (written == Some(plain.len()))
        .then_some(plain)
        .ok_or(Unreadable::Damaged)
}

/// The decoder holds back a whole window of output, and a frame chooses the size of its window.
/// So this counts what has been decoded, and not what has come out.
fn unpack_zstd(mut packed: &[u8], plain: &mut [u8]) -> Option<usize> {
    const STEP: usize = 1 << 20;
    let mut written = 0;
    while !packed.is_empty() {
        let mut decoder = FrameDecoder::new();
        decoder.init(&mut packed).ok()?;
        let mut decoded = written;
        while !decoder.is_finished() {
            (decoded <= plain.len()).then_some(())?;
            decoder
                .decode_blocks(&mut packed, BlockDecodingStrategy::UptoBytes(STEP))
                .ok()?;
            decoded += STEP;
            written += decoder.read(&mut plain[written..]).ok()?;
        }
        (decoder.can_collect() == 0).then_some(())?;
    }
    Some(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frame with a window of 1 TiB, and `blocks` blocks that each repeat a 7 for 128 KiB.
    fn frame(blocks: usize) -> Vec<u8> {
        let mut frame = b"\x28\xb5\x2f\xfd\x00\xf0".to_vec();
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
