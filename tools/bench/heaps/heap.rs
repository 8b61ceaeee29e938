//! Sites that allocate, in two threads. The one that HALVE names uses each block twice. The program
//! prints the bytes that each site has asked for.
use std::ptr::{read_volatile, write_volatile};

fn every(site: &str) -> usize {
    1 + usize::from(std::env::var("HALVE").as_deref() == Ok(site))
}

#[inline(never)]
fn think(steps: usize, seen: *const u8) {
    let mut value = unsafe { read_volatile(&seen) } as u64;
    for _ in 0..steps {
        value = (value ^ value >> 29).wrapping_mul(0x2545f4914f6cdd1d);
    }
    unsafe { write_volatile(&mut value, value) };
}

#[inline(never)]
fn labels() {
    let (every, mut bytes, mut label) = (every("labels"), 0, String::new());
    for i in 0..6_000_000 {
        if i & (every - 1) == 0 {
            label = String::with_capacity(16 + i % 48);
            bytes += label.capacity();
        }
        think(20, label.as_ptr());
    }
    println!("labels {bytes}");
}

#[inline(never)]
fn tables() {
    let (every, mut bytes, mut table) = (every("tables"), 0, Vec::<u8>::new());
    for i in 0..20_000 {
        if i & (every - 1) == 0 {
            table = Vec::with_capacity(10_000);
            bytes += table.capacity();
        }
        think(8000, table.as_ptr());
    }
    println!("tables {bytes}");
}

fn main() {
    let beside = std::thread::spawn(tables);
    labels();
    beside.join().unwrap();
}
