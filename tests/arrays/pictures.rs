//! Folders of pictures, single pictures, and pictures in Parquet.

use candle_linear::io::Purpose;
use candle_linear::{ImageShape, Schema};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, RgbImage, RgbaImage};

use super::hub_layout::{encode, parquet, planes};
use super::*;

fn flat(width: u32, height: u32, colour: [u8; 3]) -> RgbImage {
    RgbImage::from_pixel(width, height, colour.into())
}

fn png(colour: [u8; 3]) -> Vec<u8> {
    encode(flat(2, 1, colour), ImageFormat::Png)
}

fn shape(channels: usize, height: usize, width: usize) -> Schema {
    Schema::Image(ImageShape { channels, height, width })
}

#[test]
fn pixels_are_in_channel_row_column_order() {
    let folder = Folder::new();
    let picture = RgbImage::from_raw(3, 2, (0..18).collect()).unwrap();
    folder.write("a/0.png", encode(picture, ImageFormat::Png));
    let data = train(folder.path(), &plain());
    assert_eq!(data.schema(), &shape(3, 2, 3));
    assert_eq!(pixels(&data), [0, 3, 6, 9, 12, 15, 1, 4, 7, 10, 13, 16, 2, 5, 8, 11, 14, 17]);
}

#[test]
fn mixed_pictures_come_to_one_shape_and_the_changes_are_told() {
    let folder = Folder::new();
    folder.write("cat/0.PNG", png([10, 20, 30]));
    folder.write("cat/1.bmp", encode(flat(40, 50, [40, 50, 60]), ImageFormat::Bmp));
    folder.write("cat/2.png", encode(GrayImage::from_pixel(2, 1, [70].into()), ImageFormat::Png));
    let clear = RgbaImage::from_raw(2, 1, vec![0, 0, 0, 0, 5, 55, 255, 51]).unwrap();
    folder.write("dog/3.png", encode(clear, ImageFormat::Png));
    folder.write("dog/4.png", encode(ImageBuffer::from_pixel(2, 1, Luma([80u16 * 257])), ImageFormat::Png));
    folder.write("dog/young/5.jpg", png([1, 2, 3]));
    for stray in
        ["cat/notes.txt", "labels.csv", ".DS_Store", "dog/._3.png", "__MACOSX/dog/3.png", "cat/Thumbs.db"]
    {
        folder.write(stray, "");
    }
    let (splits, said) = attempt(&[folder.path()], &plain());
    let data = splits.unwrap().train;
    assert_eq!(classes(&data), ["cat", "cat", "cat", "dog", "dog", "dog"]);
    let rows = [
        [10, 10, 20, 20, 30, 30],
        [40, 40, 50, 50, 60, 60],
        [70; 6],
        [255, 205, 255, 215, 255, 255],
        [80; 6],
        [1, 1, 2, 2, 3, 3],
    ];
    assert_eq!(pixels(&data), rows.concat());
    assert_says(
        &said,
        &["2 file(s)", "notes.txt", "labels.csv", "1 resized", "1 laid on white", "1 reduced to 8"],
    );
    assert_shares_make_the_whole(folder.path());
}

#[test]
fn a_picture_is_turned_as_its_exif_says() {
    let quarter_turn = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = PngEncoder::new(&mut bytes);
    encoder.set_exif_metadata(quarter_turn.to_vec()).unwrap();
    encoder.write_image(&[1, 2, 3, 4, 5, 6], 3, 2, image::ExtendedColorType::L8).unwrap();
    let folder = Folder::new();
    folder.write("a/0.png", bytes);
    let data = train(folder.path(), &plain());
    assert_eq!((data.schema(), pixels(&data)), (&shape(1, 3, 2), vec![4, 1, 5, 2, 6, 3]));

    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(quarter_turn.to_vec()).unwrap();
    encoder.write_image(&[9; 6], 3, 2, image::ExtendedColorType::L8).unwrap();
    assert_eq!(train(folder.write("photo.jpg", bytes), &task(Task::Outliers)).schema(), &shape(1, 3, 2));
}

#[test]
fn large_photos_are_stored_small() {
    let folder = Folder::new();
    folder.write("a/0.jpeg", encode(flat(640, 480, [128; 3]), ImageFormat::Jpeg));
    let data = train(folder.path(), &plain());
    assert_eq!(data.schema(), &shape(3, 55, 73));
    assert!(pixels(&data).iter().all(|&pixel| pixel == 128));
}

#[test]
fn train_is_a_split_beside_test_and_a_class_beside_car() {
    let folder = Folder::new();
    folder.write("vehicles/train/0.png", png([1; 3]));
    folder.write("vehicles/car/0.png", png([2; 3]));
    assert_eq!(classes(&train(folder.path().join("vehicles"), &plain())), ["car", "train"]);
    for name in [
        "split/Train/a/0.png",
        "split/Train/b/0.png",
        "split/val/b/0.png",
        "contest/train/a/0.png",
        "contest/test/0.png",
    ] {
        folder.write(name, png([3; 3]));
    }
    let Splits { train, test } = attempt(&[folder.path().join("split")], &plain()).0.unwrap();
    assert_eq!((classes(&train), classes(&test.unwrap())), (vec!["a", "b"], vec!["b"]));
    let (splits, said) = attempt(&[folder.path().join("contest")], &plain());
    assert!(splits.unwrap().test.is_none());
    assert_says(&said, &["not in class folders"]);
}

#[test]
fn prediction_takes_loose_pictures_in_the_models_shape_and_names_them() {
    let (folder, inputs) = (Folder::new(), io::digits().train.inputs());
    let files = [folder.write("2.png", png([9; 3])), folder.write("10.png", png([200; 3]))];
    let predict = |source: &Path| io::read(&[source], Purpose::Predict(&inputs), &plain(), &|_| {}).unwrap();
    let data = predict(folder.path());
    assert_eq!(pixels(&data), [[9; 64], [200; 64]].concat());
    assert_eq!(data.row_names().unwrap(), files.each_ref().map(|file| file.display().to_string()));
    assert_eq!(pixels(&predict(&files[1])), [200; 64]);
    assert_refused(folder.path(), &plain(), &["2.png", "no class"]);
}

#[test]
fn a_cut_off_picture_is_refused_by_name_and_only_by_its_owner() {
    let picture = RgbImage::from_raw(32, 32, planes(0, 32)).unwrap();
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        let (folder, bytes) = (Folder::new(), encode(picture.clone(), format));
        folder.write("a/0.jpg", [&bytes[..], b"a camera's trailer"].concat());
        folder.write("b/1.jpg", &bytes[..bytes.len() * 3 / 4]);
        assert_refused(folder.path(), &plain(), &["1.jpg", "replace or remove"]);
        assert_eq!(train(folder.path(), &share(0, 2)).rows(), 1);
    }
}

#[test]
fn parquet_pictures_have_their_splits_and_class_names() {
    let (folder, names) = (Folder::new(), Some(&["owl", "ant"][..]));
    folder.write("data/train-00000-of-00002.parquet", parquet(&[0, 1, 1, 0, 1], 4, names));
    folder.write("data/train-00001-of-00002.parquet", parquet(&[0, 0], 4, names));
    let held_out = folder.write("data/test-00000-of-00001.parquet", parquet(&[1], 4, names));
    let Splits { train: data, test } = attempt(&[folder.path()], &plain()).0.unwrap();
    assert_eq!(classes(&data), ["owl", "ant", "ant", "owl", "ant", "owl", "owl"]);
    assert_eq!(pixels(&data), [0, 1, 2, 3, 4, 0, 1].map(|row| planes(row, 4)).concat());
    assert_eq!((data.schema(), &data.row_names().unwrap()[4][..]), (&shape(3, 4, 4), "4.png"));
    assert_eq!(classes(&test.unwrap()), ["ant"]);
    assert_shares_make_the_whole(folder.path());

    assert_refused(
        &held_out,
        &ReadOptions { label: vec!["kind".into()], ..plain() },
        &["`label`", "\"img\""],
    );
    assert_refused(&held_out, &ReadOptions { weight: Some("label".into()), ..plain() }, &["`weight`"]);
    assert_eq!(
        classes(&train(folder.write("bare.parquet", parquet(&[10, 2], 4, None)), &plain())),
        ["10", "2"]
    );
    let hidden = folder.write("hidden.parquet", parquet(&[0, 0, 0, 0, -1], 4, names));
    assert_refused(hidden, &plain(), &["hidden.parquet", "row 4", "\"-1\""]);
}
