// A Rust program with one hot function, which is mostly inlined library code.
#[inline(never)]
fn foo(mut value: u64, mut left: u64) -> u64 {
    loop {
        value = (value ^ value >> 29).wrapping_mul(31).rotate_left(5).wrapping_add(left); // hot line
        left -= 1;
        if left == 0 {
            return value;
        }
    }
}

fn main() {
    let seed = std::env::args().count() as u64;
    println!("{}", foo(seed, 150_000_000 * seed));
}
