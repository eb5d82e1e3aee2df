//! zstd, for stored requests and long answers. Each thread keeps its contexts, since making one costs more than a use.

use std::cell::RefCell;
use std::io;

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

/// On webhook payloads, level 3 saves 2% more and takes half as long again.
const LEVEL: i32 = 1;
/// The most that is put into one frame. Both copies are in memory at once.
pub(super) const LARGEST_INPUT: usize = 4 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(compressor().expect("zstd takes these settings"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn compressor() -> io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    Ok(compressor)
}

pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut frame = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(bytes)).expect("the output has room for any input");
    frame.shrink_to_fit();
    frame
}

pub(super) fn decompress(frame: &[u8]) -> io::Result<Vec<u8>> {
    match get_frame_content_size(frame) {
        Ok(Some(size)) if size <= LARGEST_INPUT as u64 => {
            DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size as usize))
        }
        _ => Err(io::Error::other("its header is not one that hookbox wrote")),
    }
}
