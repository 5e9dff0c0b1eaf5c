//! Tables that map the names of operations to their codes.
#![no_std]

const INT_NAMES: &[(&str, u16)] = &[
    ("iadd", 0x001),
    ("isub", 0x002),
    ("imul", 0x003),
    ("i32.divide", 0x004),
    ("i32.remainder", 0x005),
    ("i32.shift_left", 0x006),
    ("i32.popcount", 0x007),
    ("i32.rotate_right", 0x008),
];

/// A `const`, so the table has no name in the image. The linker pools the names that are
/// exactly 4, 8, 16 or 32 bytes long with the constants of other crates.
#[cfg(any(feature = "float", not(feature = "gate-table")))]
const FLOAT_NAMES: &[(&str, u16)] = &[
    ("fadd", 0x100),
    ("fsub", 0x101),
    ("fmul", 0x102),
    ("fdiv", 0x103),
    ("fma", 0x104),
    ("fcopysign", 0x105),
    ("fclassify", 0x106),
    ("f16.add", 0x107),
    ("f16.sub", 0x108),
    ("f16.mul", 0x109),
    ("f16.div", 0x10a),
    ("f16.neg", 0x10b),
    ("f16.abs", 0x10c),
    ("f16.sqrt", 0x10d),
    ("f16.min", 0x10e),
    ("f16.max", 0x10f),
    ("f16.floor", 0x110),
    ("f16.ceil", 0x111),
    ("f16.trunc", 0x112),
    ("f16.copysign", 0x113),
    ("f16.round_ties_even", 0x114),
    ("f16.fused_multiply_add", 0x115),
    ("f16.reciprocal_estimate", 0x116),
    ("f16.is_nan", 0x117),
    ("f16.is_infinite", 0x118),
    ("f16.compare_less", 0x119),
    ("f16.compare_equal", 0x11a),
    ("f16.compare_unordered", 0x11b),
    ("f16.from_signed", 0x11c),
    ("f16.from_unsigned", 0x11d),
    ("f16.to_signed_saturating", 0x11e),
    ("f16.to_unsigned_saturating", 0x11f),
    ("f16.from_bits", 0x120),
    ("f16.to_bits", 0x121),
    ("f16.exp2", 0x122),
    ("f16.log2", 0x123),
    ("f16.hypot", 0x124),
    ("f32.add", 0x125),
    ("f32.sub", 0x126),
    ("f32.mul", 0x127),
    ("f32.div", 0x128),
    ("f32.neg", 0x129),
    ("f32.abs", 0x12a),
    ("f32.sqrt", 0x12b),
    ("f32.min", 0x12c),
    ("f32.max", 0x12d),
    ("f32.floor", 0x12e),
    ("f32.ceil", 0x12f),
    ("f32.trunc", 0x130),
    ("f32.copysign", 0x131),
    ("f32.round_ties_even", 0x132),
    ("f32.fused_multiply_add", 0x133),
    ("f32.reciprocal_estimate", 0x134),
    ("f32.is_nan", 0x135),
    ("f32.is_infinite", 0x136),
    ("f32.compare_less", 0x137),
    ("f32.compare_equal", 0x138),
    ("f32.compare_unordered", 0x139),
    ("f32.from_signed", 0x13a),
    ("f32.from_unsigned", 0x13b),
    ("f32.to_signed_saturating", 0x13c),
    ("f32.to_unsigned_saturating", 0x13d),
    ("f32.from_bits", 0x13e),
    ("f32.to_bits", 0x13f),
    ("f32.exp2", 0x140),
    ("f32.log2", 0x141),
    ("f32.hypot", 0x142),
    ("f64.add", 0x143),
    ("f64.sub", 0x144),
    ("f64.mul", 0x145),
    ("f64.div", 0x146),
    ("f64.neg", 0x147),
    ("f64.abs", 0x148),
    ("f64.sqrt", 0x149),
    ("f64.min", 0x14a),
    ("f64.max", 0x14b),
    ("f64.floor", 0x14c),
    ("f64.ceil", 0x14d),
    ("f64.trunc", 0x14e),
    ("f64.copysign", 0x14f),
    ("f64.round_ties_even", 0x150),
    ("f64.fused_multiply_add", 0x151),
    ("f64.reciprocal_estimate", 0x152),
    ("f64.is_nan", 0x153),
    ("f64.is_infinite", 0x154),
    ("f64.compare_less", 0x155),
    ("f64.compare_equal", 0x156),
    ("f64.compare_unordered", 0x157),
    ("f64.from_signed", 0x158),
    ("f64.from_unsigned", 0x159),
    ("f64.to_signed_saturating", 0x15a),
    ("f64.to_unsigned_saturating", 0x15b),
    ("f64.from_bits", 0x15c),
    ("f64.to_bits", 0x15d),
    ("f64.exp2", 0x15e),
    ("f64.log2", 0x15f),
    ("f64.hypot", 0x160),
    ("f32.convert_from_fixed_point_q15", 0x161),
    ("f64.convert_from_fixed_point_q31", 0x162),
    ("f64.narrow_to_f32_rounding_toward_negative", 0x163),
];

#[inline(always)]
fn find(table: &[(&str, u16)], name: &[u8]) -> Option<u16> {
    let row = table.iter().find(|row| row.0.as_bytes() == name)?;
    Some(row.1)
}

#[inline(never)]
pub fn int_code(name: &[u8]) -> Option<u16> {
    find(INT_NAMES, name)
}

#[cfg(any(feature = "float", not(feature = "gate-table")))]
#[inline(never)]
pub fn float_code(name: &[u8]) -> Option<u16> {
    find(FLOAT_NAMES, name)
}

#[cfg(not(any(feature = "float", not(feature = "gate-table"))))]
#[inline(always)]
pub fn float_code(_name: &[u8]) -> Option<u16> {
    None
}
