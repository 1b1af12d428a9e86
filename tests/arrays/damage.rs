//! Damaged files give rows or a message, and never a panic or a large allocation.

use image::{ImageFormat, RgbImage};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::hub_layout::{encode, parquet, planes};
use super::*;

fn sound_files() -> Vec<(&'static str, Vec<u8>)> {
    let saved = |name| std::fs::read(numbers::fixture(name)).unwrap();
    let picture = |format| encode(RgbImage::from_raw(5, 5, planes(0, 5)).unwrap(), format);
    vec![
        ("x.safetensors", saved("same/i16.safetensors")),
        ("x.npz", saved("same/pandas.npz")),
        ("x.npz", saved("same/fortran-cube.npz")),
        ("x.npy", npy(">i2", true, "(2, 3, 2)", &[1; 24])),
        ("data_batch_1.bin", batches::batch(&[1])),
        ("x.parquet", parquet(&[0, 1, 0, 1], 2, Some(&["a", "b"]))),
        ("a/x.png", picture(ImageFormat::Png)),
        ("a/x.jpg", picture(ImageFormat::Jpeg)),
        ("a/x.gif", picture(ImageFormat::Gif)),
        ("a/x.bmp", picture(ImageFormat::Bmp)),
        ("a/x.webp", picture(ImageFormat::WebP)),
    ]
}

#[test]
fn cut_off_files_are_refused_by_name() {
    for (name, bytes) in sound_files() {
        let folder = Folder::new();
        folder.write(name, &bytes);
        assert!(train(folder.path(), &task(Task::Outliers)).rows() > 0);
        for length in [0, 1, 9, bytes.len() / 2] {
            folder.write(name, &bytes[..length]);
            assert_refused(folder.path(), &task(Task::Outliers), &[name]);
        }
    }
}

#[test]
fn headers_that_claim_too_much_are_refused() {
    let folder = Folder::new();
    for shape in ["(3000000000, 3000000000)", "(4294967296, 4294967296, 4294967296)", "(3,)"] {
        assert_refused(
            folder.write("x.npy", npy("<f4", true, shape, &[0; 8])),
            &plain(),
            &["x.npy", "damaged"],
        );
    }
    let nested = format!("{}{}", "(".repeat(2000), ")".repeat(2000));
    assert_refused(folder.write("x.npy", npy("<f4", false, &nested, &[])), &plain(), &["x.npy"]);
    assert_refused(folder.write("x.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff"), &plain(), &["header claims"]);
    let mut bitmap = encode(RgbImage::new(1, 1), ImageFormat::Bmp);
    bitmap[18..26].copy_from_slice(&[60_000u32.to_le_bytes(); 2].concat());
    assert_refused(folder.write("x.bmp", bitmap), &task(Task::Outliers), &["x.bmp", "60000×60000"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn changed_bytes_never_cause_a_panic(
        file: Index,
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        kind in prop::sample::select(vec![Task::Classify, Task::Multilabel, Task::Regress, Task::Rank, Task::Outliers]),
    ) {
        static FILES: std::sync::LazyLock<Vec<(&str, Vec<u8>)>> = std::sync::LazyLock::new(sound_files);
        let (name, mut bytes) = file.get(&FILES).clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        let folder = Folder::new();
        folder.write(name, bytes);
        match attempt(&[folder.path()], &task(kind)).0 {
            Ok(Splits { train, .. }) => {
                prop_assert!(Dataset::new(train.features().clone(), train.targets().clone()).is_ok());
            }
            Err(error) => prop_assert!(error.to_string().contains(name), "{error}"),
        }
    }
}
