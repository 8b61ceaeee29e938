// A Rust program with one hot function.
#[inline(never)]
fn foo(mut value: u64, mut left: u64) -> u64 {
    loop {
        value = (value ^ value >> 29) / 3 + left; // hot line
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
