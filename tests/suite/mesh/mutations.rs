//! Damages every fixture in seeded ways. `scripts/fuzz` searches much further.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use halofem::Error;
use halofem::comm::Comm;
use halofem::error::MeshError;
use halofem::mesh::MeshData;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::support::{fixture, spread};
use crate::allocator;
use crate::launch::quick_or_full;

/// Fixtures have a few kilobytes, so only a count that is trusted can ask for this much.
const MOST_BYTES: i64 = 16 << 20;

#[rustfmt::skip]
const EXTREME_TEXT: [&str; 20] = [
    "", "0", "1", "-1", "2", "255", "65536", "100000000", "2147483647", "-2147483648", "4294967295",
    "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
    "18446744073709551616", "1e308", "-1e308", "5e-324", "nan",
];

#[rustfmt::skip]
const EXTREME_BINARY: [u64; 9] = [
    0, 1, 100_000_000, i32::MAX as u64, u32::MAX as u64, i64::MAX as u64, u64::MAX,
    f64::MAX.to_bits(), f64::INFINITY.to_bits(),
];

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn mutate(bytes: &mut Vec<u8>, dice: &mut Dice) {
    if bytes.is_empty() {
        return;
    }
    let place = dice.below(bytes.len());
    match dice.below(10) {
        0 => bytes[place] ^= 1 << dice.below(8),
        1 => bytes.insert(place, dice.pick(b"\0\n\r ,-.09$*=\"<>&\xc3\xff")),
        2 => drop(bytes.remove(place)),
        3 => {
            let number = dice.pick(&EXTREME_BINARY).to_le_bytes();
            let targets = bytes[place..].iter_mut().take(dice.pick(&[4, 8]));
            targets.zip(number).for_each(|(byte, new)| *byte = new);
        }
        4..=6 => replace_number(bytes, place, dice.pick(&EXTREME_TEXT)),
        kind => {
            let mut lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
            let (line, other) = (dice.below(lines.len()), dice.below(lines.len()));
            match kind {
                7 => drop(lines.remove(line)),
                8 => lines.insert(dice.pick(&[line, other]), lines[line]),
                _ => lines.swap(line, other),
            }
            *bytes = lines.concat();
        }
    }
}

/// Replaces the number at `place`, or else the next one.
fn replace_number(bytes: &mut Vec<u8>, place: usize, new: &str) {
    let Some(digit) = (place..bytes.len()).find(|&k| bytes[k].is_ascii_digit()) else {
        return;
    };
    let is_numeric = |byte: &&u8| byte.is_ascii_digit() || b"+-.".contains(byte);
    let start = digit - bytes[..digit].iter().rev().take_while(is_numeric).count();
    let end = digit + bytes[digit..].iter().take_while(is_numeric).count();
    bytes.splice(start..end, new.bytes());
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let expand = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => vec![path],
    };
    paths.flat_map(expand).collect()
}

/// Whether the contents are accepted, or else how they were handled wrongly.
fn try_out(comm: &Comm, path: &Path, bytes: &[u8]) -> Result<bool, String> {
    let job = || match MeshData::parse(path, bytes) {
        Ok(data) => match spread(comm, || Ok(data)) {
            Ok(_) => Ok(true),
            // Some tangles show only in distribution.
            Err(Error::Mesh(MeshError::Tangled { .. })) => Ok(false),
            Err(error) => Err(format!("it was read, but not distributed: {error}")),
        },
        // The fault may lie in another fixture that this one includes.
        Err(Error::Mesh(MeshError::InFile { path: named, .. }))
            if Path::new(&named).starts_with(fixture("")) =>
        {
            Ok(false)
        }
        Err(error) => Err(format!("this error names no file: {error}")),
    };
    let (outcome, usage) = allocator::measure(|| catch_unwind(AssertUnwindSafe(job)));
    if usage.peak > MOST_BYTES {
        return Err(format!("it took {} bytes", usage.peak));
    }
    outcome.unwrap_or_else(|_| Err("it caused a panic".to_owned()))
}

fn damage_all(extension: &str) {
    let comm = Comm::serial();
    let mut paths = files_under(&fixture(""));
    paths.retain(|path| {
        path.extension()
            .is_some_and(|own| own.eq_ignore_ascii_case(extension))
    });
    let mut counts = [0; 2];
    for path in paths {
        let original = std::fs::read(&path).unwrap();
        let mut dice = Dice::new();
        let mutants = (0..quick_or_full(400, 10_000)).map(|_| {
            let mut bytes = original.clone();
            (0..dice.pick(&[1, 1, 2, 4])).for_each(|_| mutate(&mut bytes, &mut dice));
            bytes
        });
        let step = 1 + original.len() / quick_or_full(100, 10_000);
        let lengths = (0..original.len()).step_by(step);
        for bytes in mutants.chain(lengths.map(|length| original[..length].to_vec())) {
            let is_accepted = try_out(&comm, &path, &bytes).unwrap_or_else(|fault| {
                let copy =
                    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant.{extension}"));
                std::fs::write(&copy, &bytes).unwrap();
                panic!(
                    "{} is a mutant of {}: {fault}",
                    copy.display(),
                    path.display()
                )
            });
            counts[usize::from(is_accepted)] += 1;
        }
    }
    let [refused, accepted] = counts;
    assert!(
        refused > 0 && accepted > 0,
        "{refused} refused and {accepted} accepted"
    );
}

#[test]
fn damaged_gmsh_files_are_read_or_refused_in_bounded_memory() {
    damage_all("msh");
}

#[test]
fn damaged_vtk_files_are_read_or_refused_in_bounded_memory() {
    damage_all("vtu");
}

#[test]
fn damaged_abaqus_files_are_read_or_refused_in_bounded_memory() {
    damage_all("inp");
}
