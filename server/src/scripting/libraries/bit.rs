//! `bit`: operations on signed 32-bit integers, as in LuaBitOp.

use mlua::{Result, Variadic};

use super::native::Library;

/// Rounds, and keeps the lowest 32 bits. Adding 2^52 + 2^51 leaves them at the end of the mantissa.
fn to_bits(number: f64) -> i32 {
    (number + (3_u64 << 51) as f64).to_bits() as i32
}

pub(super) fn install(library: &Library<'_>) -> Result<()> {
    let unary = |name, operation: fn(i32) -> i32| library.add(name, move |_, x| Ok(operation(to_bits(x))));
    unary("tobit", |x| x)?;
    unary("bnot", |x| !x)?;
    unary("bswap", i32::swap_bytes)?;

    let folding = |name, operation: fn(i32, i32) -> i32| {
        library.add(name, move |_, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(to_bits).fold(to_bits(first), operation))
        })
    };
    folding("band", |x, y| x & y)?;
    folding("bor", |x, y| x | y)?;
    folding("bxor", |x, y| x ^ y)?;

    let shift = |name, operation: fn(i32, u32) -> i32| {
        library.add(name, move |_, (x, places)| Ok(operation(to_bits(x), to_bits(places) as u32 % 32)))
    };
    shift("lshift", |x, places| x << places)?;
    shift("rshift", |x, places| (x as u32 >> places) as i32)?;
    shift("arshift", |x, places| x >> places)?;
    shift("rol", i32::rotate_left)?;
    shift("ror", i32::rotate_right)?;

    library.add("tohex", |_, (x, digits): (f64, Option<f64>)| {
        let (x, digits) = (to_bits(x), digits.map_or(8, to_bits));
        let mut all = if digits < 0 { format!("{x:08X}") } else { format!("{x:08x}") };
        Ok(all.split_off(8 - digits.unsigned_abs().min(8) as usize))
    })
}
