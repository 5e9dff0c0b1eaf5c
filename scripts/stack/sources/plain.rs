// Rust functions that pass no pointer. programs.py explains the notation.

//// direct
FUNCTION { OWN; A(x) ^ B(x) ^ C(x) }

//// tail
FUNCTION { OWN; C(A(x) ^ B(x)) }

//// matched
FUNCTION {
    OWN;
    (0..6).fold(x, |x, n| match black_box(n) {
        0 => A(x), 1 => x ^ read(), 2 => B(x ^ 2), 3 => { write(x); 3 } 4 => C(x ^ 4), _ => x,
    })
}

//// rotate: leaf
FUNCTION { OWN; x.rotate_left(3) ^ read() }

//// divide: leaf
FUNCTION { OWN; (((read() as u64) << 32 | x as u64) / ((read() as u64) << 8 | 1)) as u32 }

//// doubles: leaf
FUNCTION { OWN; (read() as f64 / (x | 1) as f64 * 3.5) as u32 }

//// reverse: leaf
FUNCTION { OWN; let mut a = [read(), x, read(), 7, read()]; black_box(&mut a[..]).reverse(); a[0] }
