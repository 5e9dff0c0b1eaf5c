//! Float arithmetic, which needs the software float helpers. The ESP32-C6 has the basic ones in
//! ROM; `%` brings in helpers that it lacks.

#[inline(never)]
pub fn single(left: i32, right: i32) -> i32 {
    let (a, b) = (left as f32, right as f32);
    (if a < b { a * b + 0.5 } else { a / b - a % 1.25 }) as i32
}

#[inline(never)]
pub fn double(left: i32, right: i32) -> i32 {
    let (a, b) = (f64::from(left), f64::from(right as f32));
    (if a < b { a * b + 0.1 } else { a / b - a % 2.7 }) as i32
}
