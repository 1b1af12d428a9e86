//! Parquet files.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, DictionaryArray, Int64Array, ListArray, RecordBatch,
    TimestampMillisecondArray,
};
use candle_linear::Storage;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;

use crate::*;

/// A file with two rows in each row group.
fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn lists(lists: [&[f32]; 3]) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(
        lists.map(|list| Some(list.iter().copied().map(Some))),
    ))
}

fn labels() -> (&'static str, ArrayRef) {
    ("label", Arc::new(Int64Array::from(vec![10, 2, 10])))
}

fn mixed() -> Vec<u8> {
    file(vec![
        ("count", Arc::new(Int64Array::from(vec![Some(1), None, Some(4)]))),
        labels(),
        ("grade", Arc::new(DictionaryArray::<Int32Type>::from_iter(["2", "1", "2"]))),
        ("sold", Arc::new(BooleanArray::from(vec![true, false, true]))),
        ("day", Arc::new(Date32Array::from(vec![1, 2, 3]))),
        (
            "at",
            Arc::new(TimestampMillisecondArray::from(vec![1_700_000_000_500; 3]).with_timezone("Asia/Tokyo")),
        ),
        ("vector", lists([&[1., 2.], &[3., 4.], &[5., 6.]])),
    ])
}

#[test]
fn every_column_type_matches_its_text_form() {
    let data = train("t.parquet", mixed(), &ReadOptions::default()).data();
    assert_eq!(rows(&data)[1], [2.5, 1., 0., 0., 172_800., 1_700_000_000.5, 3., 4.]);
    assert_eq!(*data.targets(), classes(&["2", "10"], &[1, 0, 1]));
    let text = "vector,at,day,sold,grade,count\n[5 6],2023-11-14 22:13:20.5,1970-01-04,True,2,4\n";
    assert_eq!(rows(&predict(&data, "t.csv", text).data()), rows(&data)[2..]);
}

#[test]
fn embeddings_stay_in_single_precision() {
    let bytes = file(vec![("vector", lists([&[0.1, 0.2], &[0.3, 0.4], &[0.5, 0.6]])), labels()]);
    let data = train("t.parquet", bytes, &ReadOptions::default()).data();
    assert_eq!(data.features().storage(), Some(Storage::F32));
    assert_eq!(data.features().to_vec(), [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]);
}

#[test]
fn a_list_can_hold_the_labels() {
    let bytes = file(vec![("x", labels().1), ("label", lists([&[1., 2.], &[], &[2.]]))]);
    let sets =
        Targets::LabelSets { names: strings(&["1.0", "2.0"]), sets: vec![vec![0, 1], vec![], vec![1]] };
    assert_eq!(*train("t.parquet", bytes, &task(Task::Multilabel)).data().targets(), sets);
}

#[test]
fn faults_are_refused_with_their_place() {
    let read = |column| train("t.parquet", file(vec![("v", column), labels()]), &ReadOptions::default());
    read(lists([&[1.], &[2.], &[3., 4.]])).refuses(&["t.parquet: row 2", "\"v\"", "must have 1"]);
    read(lists([&[1.], &[f32::NAN], &[3.]])).refuses(&["row 1", "finite"]);
    read(Arc::new(BinaryArray::from_vec(vec![b"a"; 3]))).refuses(&["\"v\"", "`ignore`"]);
    train("t.parquet", &mixed()[..200], &ReadOptions::default()).refuses(&["t.parquet", "Parquet"]);
}

#[test]
fn partition_folders_are_columns() {
    let part = file(vec![("x", labels().1), labels()]);
    let folder = tempfile::tempdir().unwrap();
    let (root, mut flat) = (folder.path().join("run=3"), "x,label,by,year\n".to_owned());
    for (path, cells) in [
        ("_temporary/0/by=bus/year=2020", None),
        ("by=__HIVE_DEFAULT_PARTITION__/year=2021", Some(",2021")),
        ("by=night%20bus/year=2022", Some("night bus,2022")),
        ("by=train/year=2024", Some("train,2024")),
    ] {
        std::fs::create_dir_all(root.join(path)).unwrap();
        std::fs::write(root.join(path).join("part-0.parquet"), &part).unwrap();
        flat.extend(cells.map(|cells| format!("10,10,{cells}\n2,2,{cells}\n10,10,{cells}\n")));
    }
    let data = io::read_training(&[root], &ReadOptions::default(), &|_| {}).unwrap().train;
    let flat = csv(&flat).data();
    assert_eq!((rows(&data), data.inputs()), (rows(&flat), flat.inputs()));
    assert_eq!(rows(&predict(&data, "year=2024/by=train/t.parquet", &part).data()), rows(&data)[6..]);

    let files = [("label=a/0.csv", &b"x\n1\n"[..]), ("label=b/0.csv", b"x\n2\n")];
    let data = read_files(&files, Purpose::Train, &ReadOptions::default()).data();
    assert_eq!(*data.targets(), classes(&["a", "b"], &[0, 1]));
}

#[test]
fn sparks_times_reach_the_year_9999() {
    use parquet::data_type::{Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;
    let schema = parquet::schema::parser::parse_message_type("message m { required int96 until; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // The Julian days of 1970-01-02 and 9999-12-31.
    let days = [2_440_589, 5_373_484].map(|day| Int96::from(vec![0, 0, day]));
    column.typed::<Int96Type>().write_batch(&days, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let data = train("t.parquet", writer.into_inner().unwrap(), &task(Task::Outliers)).data();
    assert_eq!(rows(&data), [[86_400.], [253_402_214_400.]]);
}

#[test]
fn a_time_in_any_zone_can_be_the_group() {
    for zone in ["UTC", "Asia/Tokyo", "+02:00"] {
        let times = TimestampMillisecondArray::from(vec![1, 2, 1]).with_timezone(zone);
        let bytes = file(vec![("x", labels().1), ("at", Arc::new(times)), labels()]);
        let data =
            train("t.parquet", bytes, &ReadOptions { group: Some("at".into()), ..task(Task::Rank) }).data();
        assert_eq!(
            *data.targets(),
            Targets::Relevance { relevance: vec![10., 2., 10.], groups: vec![0, 1, 0] }
        );
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_file_is_read_or_refused(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut bytes = mixed();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        match train("t.parquet", bytes, &ReadOptions::default()).result {
            Ok(data) => prop_assert!(data.rows() <= 3),
            Err(error) => prop_assert!(error.to_string().contains("t.parquet"), "{error}"),
        }
    }
}
