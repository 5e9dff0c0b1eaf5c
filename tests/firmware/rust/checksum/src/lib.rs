//! Checksums that are always inlined: the crate has code in the image but no symbol.
#![no_std]

#[inline(always)]
pub fn fletcher16(bytes: &[u8]) -> u16 {
    let (mut low, mut high) = (0u32, 0u32);
    for &byte in bytes {
        low = (low + u32::from(byte)) % 255;
        high = (high + low) % 255;
    }
    (high << 8 | low) as u16
}

#[inline(always)]
pub fn mix(state: u32, word: u32) -> u32 {
    let state = (state ^ word).wrapping_mul(0x2c1b_3c6d);
    state.rotate_left(13) ^ (state >> 7)
}
