//! Rayon's work stealing, on work that takes time but no core (see idle.h). `stealing NAME ROUNDS`.
use rayon::prelude::*;

macro_rules! idle {
    ($name:ident, $ms:expr) => {
        #[inline(never)]
        fn $name(halved: &str) {
            let share = if halved == stringify!($name) { 0.5 } else { 1.0 };
            let mut left = [0, ($ms * share * 1e6) as i64];
            let mut result = -4i64;
            while result == -4 {
                unsafe {
                    std::arch::asm!("syscall", inlateout("rax") 35i64 => result,
                        in("rdi") left.as_mut_ptr(), in("rsi") left.as_mut_ptr(),
                        out("rcx") _, out("r11") _);
                }
            }
        }
    };
}

idle!(large, 12.0);
idle!(small, 2.0);
idle!(serial, 6.0);

fn main() {
    let halved = std::env::var("HALVE").unwrap_or_default();
    let rounds: u32 = std::env::args().last().unwrap().parse().unwrap();
    for _ in 0..rounds {
        serial(&halved);
        (0..160).into_par_iter().with_max_len(1).for_each(|task| match task % 7 {
            3 => large(&halved),
            _ => small(&halved),
        });
    }
}
