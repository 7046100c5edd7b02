//! Unpacks a compressed ELF section into no more memory than its header states.

use nix::errno::Errno;
use object::elf::{ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

use super::Unreadable;

/// `format` and `size` are from the section's header, and the caller has bounded `size`.
pub(super) fn unpack(format: u32, packed: &mut [u8], size: u64) -> Result<Vec<u8>, Unreadable> {
    let mut plain = bytemuck::try_zeroed_vec(size as usize).map_err(|()| Errno::ENOMEM)?;
    let written = match format {
        ELFCOMPRESS_ZLIB => {
            let input = std::iter::once(&*packed);
            miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut plain, input, true, false)
                .ok()
        }
        ELFCOMPRESS_ZSTD => {
            narrow_windows(packed);
            zstd::bulk::decompress_to_buffer(packed, &mut plain[..]).ok()
        }
        _ => None,
    };
    (written == Some(plain.len()))
        .then_some(plain)
        .ok_or(Unreadable::Damaged)
}

/// Unpacking in one step needs no window, yet libzstd refuses a frame that states one over 2 GiB.
fn narrow_windows(mut frames: &mut [u8]) {
    const SINGLE_SEGMENT: u8 = 0x20;
    const WINDOW_OF_A_GIBIBYTE: u8 = 0xa0;
    loop {
        if let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = frames
            && *flags & SINGLE_SEGMENT == 0
        {
            *window = WINDOW_OF_A_GIBIBYTE.min(*window);
        }
        match zstd::zstd_safe::find_frame_compressed_size(frames) {
            Ok(size @ 1..) if size < frames.len() => frames = &mut frames[size..],
            _ => return,
        }
    }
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
        let mut two = [frame(20), frame(4)].concat();
        let size = 3 << 20;
        assert!(unpack(ELFCOMPRESS_ZSTD, &mut two, size) == Ok(vec![7; size as usize]));
        for wrong in [size - 1, size + 1] {
            assert!(unpack(ELFCOMPRESS_ZSTD, &mut two, wrong) == Err(Unreadable::Damaged));
        }
    }
}
