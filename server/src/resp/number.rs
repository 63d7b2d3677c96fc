//! Numbers as Redis reads and prints them.

use arrayvec::ArrayVec;

/// C's `isspace`, which unlike Rust's includes the vertical tab.
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// An integer in its one canonical spelling: no plus sign, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    // Nineteen digits cannot overflow a u64.
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    let size =
        digits.iter().try_fold(0, |size, &byte| byte.is_ascii_digit().then(|| size * 10 + u64::from(byte - b'0')))?;
    if negative { 0_i64.checked_sub_unsigned(size) } else { i64::try_from(size).ok() }
}

/// A scan cursor, which Redis reads more loosely than other integers.
pub fn parse_cursor(text: &[u8]) -> Option<u64> {
    let value: i128 = str::from_utf8(trim_start(text)).ok()?.parse().ok()?;
    value.try_into().ok()
}

/// A score or weight: not NaN, and not so large or small that it rounds to infinity or zero.
#[inline]
pub fn parse_score(text: &[u8]) -> Option<f64> {
    let value = parse_float(text)?;
    let out_of_range = (value == 0.0 || value.is_infinite()) && has_nonzero_digit(text);
    (!out_of_range).then_some(value)
}

/// One end of a score range. Here Redis lets leading spaces and rounding pass. It also reads
/// nothing at all as zero, which lets an unset variable remove members; that is refused here.
pub fn parse_score_bound(text: &[u8]) -> Option<f64> {
    parse_float(trim_start(text))
}

/// What C's `strtod` reads, except NaN and leading spaces.
#[inline]
pub fn parse_float(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(text) {
        return Some(integer as f64);
    }
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| parse_hexadecimal(text)).filter(|value| !value.is_nan())
}

fn has_nonzero_digit(text: &[u8]) -> bool {
    let hexadecimal = text.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x'));
    let exponent_mark = if hexadecimal { b'p' } else { b'e' };
    let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&exponent_mark));
    let radix = if hexadecimal { 16 } else { 10 };
    mantissa.any(|&byte| byte != b'0' && char::from(byte).is_digit(radix))
}

/// A C float such as `0x1f` or `-0x1.8p3`, of up to 32 significant digits.
#[cold]
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let body = unsigned.strip_prefix('0')?.strip_prefix(['x', 'X'])?;
    let (mantissa, exponent) = body.split_once(['p', 'P']).unwrap_or((body, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0_u128, |sum, digit| Some(sum.checked_mul(16)? + u128::from(digit.to_digit(16)?)))?;
    let exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    // Two factors, so that neither overflows where the product does not.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    let size = digits as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    Some(if text.starts_with('-') { -size } else { size })
}

/// Room for the text of one score.
#[derive(Default)]
pub struct ScoreBuffer {
    integer: itoa::Buffer,
    text: ArrayVec<u8, 32>,
}

impl ScoreBuffer {
    /// The shortest text that reads back as `score`, laid out as Redis does it.
    #[inline]
    pub fn format(&mut self, score: f64) -> &[u8] {
        let integer = score as i64;
        if integer as f64 == score && integer.unsigned_abs() <= 1 << 62 {
            return self.integer.format(integer).as_bytes();
        }
        self.text.clear();
        if score < 0.0 {
            self.text.push(b'-');
        }
        if score.is_finite() {
            self.push_size(score.abs());
        } else {
            // No score is NaN, but a script's number can be.
            self.push(if score.is_nan() { b"nan" } else { b"inf" });
        }
        &self.text
    }

    fn push(&mut self, bytes: &[u8]) {
        self.text.try_extend_from_slice(bytes).expect("no score takes 32 bytes");
    }

    fn push_size(&mut self, size: f64) {
        let mut shortest = ryu::Buffer::new();
        let shortest = shortest.format_finite(size);
        // The usual case: both layouts are plain decimals.
        if (1e-3..1e4).contains(&size) {
            return self.push(shortest.as_bytes());
        }
        let (digits, scale) = significant_digits(shortest);
        let len = digits.len() as i32;
        let exponent = scale + len - 1;
        let zeros = |count: i32| &b"00000000"[..count as usize];
        if (0..8).contains(&scale) {
            self.push(&digits);
            self.push(zeros(scale));
        } else if (-6..0).contains(&scale) && exponent < 0 {
            self.push(b"0.");
            self.push(zeros(-exponent - 1));
            self.push(&digits);
        } else if (-6..0).contains(&scale) {
            self.push_with_point(&digits, exponent as usize + 1);
        } else {
            self.push_with_point(&digits, 1);
            self.push(if exponent < 0 { b"e" } else { b"e+" });
            self.push(itoa::Buffer::new().format(exponent).as_bytes());
        }
    }

    fn push_with_point(&mut self, digits: &[u8], point: usize) {
        let (whole, fraction) = digits.split_at(point);
        self.push(whole);
        if !fraction.is_empty() {
            self.text.push(b'.');
            self.push(fraction);
        }
    }
}

/// Takes a positive decimal apart into digits without outer zeros, and their power of ten.
fn significant_digits(decimal: &str) -> (ArrayVec<u8, 24>, i32) {
    let mut digits = ArrayVec::new();
    let mut scale = 0;
    let mut in_fraction = false;
    for (index, byte) in decimal.bytes().enumerate() {
        match byte {
            b'.' => in_fraction = true,
            b'e' => {
                scale += decimal[index + 1..].parse::<i32>().expect("ryu prints a whole exponent");
                break;
            }
            _ => {
                scale -= i32::from(in_fraction);
                if byte != b'0' || !digits.is_empty() {
                    digits.push(byte);
                }
            }
        }
    }
    while digits.last() == Some(&b'0') {
        digits.pop();
        scale += 1;
    }
    (digits, scale)
}
