//! Files of any name, compression, encoding and container.

use std::io::Write;

use candle_linear::io::Format;

use crate::*;

const TABLE: &str = "x,city,label\n1.5,Köln,a\n2,Oslo,b\n";
const SPARSE: &str = "# two rows\n1\n-1 qid:3 1:1.5 2:1 # a remark\n";

fn open(name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    train(name, bytes, &ReadOptions::default())
}

#[track_caller]
fn assert_is_the_table(outcome: Outcome) {
    let (data, right) = (outcome.data(), csv(TABLE).data());
    assert_eq!((rows(&data), data.inputs(), data.targets()), (rows(&right), right.inputs(), right.targets()));
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn contents_decide_where_the_name_does_not() {
    for name in ["rows", "rows.txt", "rows.data", "rows.t"] {
        assert_is_the_table(open(name, TABLE));
        assert_eq!(rows(&open(name, SPARSE).data()), [[0., 0.], [1.5, 1.]]);
    }
    assert_eq!(open("times", "label\tat\na\t10:30\nb\t11:45\n").says("\"at\" is text").data().rows(), 2);
    let libsvm = ReadOptions { format: Some(Format::Libsvm), ..Default::default() };
    assert_eq!(train("t.csv", SPARSE, &libsvm).data().rows(), 2);
    open("rows.bin", [1, 0, 2]).refuses(&["rows.bin", "not text", ".csv"]);
}

#[test]
fn compressed_files_are_unpacked_whole_or_refused() {
    let bytes = TABLE.as_bytes();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    bzip2.write_all(bytes).unwrap();
    for (name, packed) in [
        ("t.csv.gz", [gzip(&bytes[..20]), gzip(&bytes[20..])].concat()),
        ("t.bz2", bzip2.finish().unwrap()),
        ("t.data.xz", include_bytes!("../data/table.csv.xz").to_vec()),
        ("t.csv", zstd::encode_all(bytes, 0).unwrap()),
    ] {
        assert_is_the_table(open(name, &packed));
        open(name, &packed[..packed.len() - 6]).refuses(&[name, "cut off"]);
    }
    open("t.gz", gzip(b"1 1:1\n2 1:1\n1 x\n")).refuses(&["t.gz: line 3"]);
    open("t.zst", zstd::encode_all(&[b'0'; 1 << 20][..], 0).unwrap().repeat(1 << 14)).refuses(&["512 MiB"]);
}

#[test]
fn encodings_come_from_the_option_or_a_byte_order_mark() {
    let latin: Vec<u8> = TABLE.chars().map(|letter| letter as u8).collect();
    let encoded = |label: &str| ReadOptions { encoding: Some(label.into()), ..Default::default() };
    assert_is_the_table(train("t.csv", &latin, &encoded("windows-1252")));
    open("t.csv", &latin).refuses(&["line 2", "`encoding`"]);
    train("t.csv", &latin, &encoded("klingon")).refuses(&["`encoding`", "\"klingon\""]);
    let wide: Vec<u8> = format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_is_the_table(open("t.txt", wide));
}

#[test]
fn json_lines_are_a_table() {
    let text = "{\"x\": 1.5, \"city\": \"K\\u00f6ln\", \"label\": \"a\"}\n\n{\"label\": \"b\", \"city\": \"Oslo\", \"x\": 2}";
    assert_is_the_table(open("t.jsonl", text));
    assert_is_the_table(open("t.json.gz", gzip(text.as_bytes())));
    let nested = "{\"v\": [1, 2], \"label\": [\"a\"]}\n{\"v\": [3, 4], \"label\": [\"a\", \"b\"], \"user\": {\"age\": 7}}";
    let data = train("t.jsonl", nested, &task(Task::Multilabel)).says("\"user.age\"").data();
    assert_eq!(
        (rows(&data), data.targets().names()),
        (vec![vec![1., 2., 7.], vec![3., 4., 7.]], &strings(&["a", "b"])[..])
    );
    let late =
        "{\"x\": 1, \"label\": \"a\"}\n".repeat(30_000) + r#"{"label": "\"\u00e9\",", "a\u0062": -2e0}"#;
    let data = open("t.jsonl", late).says("\"ab\"").data();
    assert_eq!(
        (&rows(&data)[30_000], data.targets().names()),
        (&vec![1., -2.], &strings(&["\"é\",", "a"])[..])
    );
    for line in
        [r#"{"x": 1,}"#, r#"{"x": 01}"#, r#"{"x": 1} 2"#, r#"{1: 1}"#, "[1]", &r#"{"x":"#.repeat(9999)]
    {
        open("t.jsonl", line).refuses(&["line 1 is not a JSON object"]);
    }
    assert_is_the_table(open("t.jsonl", text.replace('\n', "\r")));
    let gap = open("t.jsonl", "{\"x\": NaN, \"label\": 0}\n{\"x\": 2, \"label\": 1}").says("filled").data();
    assert_eq!(rows(&gap), [[2.], [2.]]);
    open("t.jsonl", &text[..text.len() - 1]).refuses(&["t.jsonl: line 3"]);
    open("t.jsonl", text.replace("\"b\"", "null")).refuses(&["t.jsonl: row 2", "missing"]);
}

#[test]
fn a_workbook_gives_its_first_sheet() {
    let book = include_bytes!("../data/table.xlsx");
    let options = |ignored: &[&str]| ReadOptions { ignore: strings(ignored), ..Default::default() };
    assert_is_the_table(train("t.xlsx", book, &options(&["day", "slip"])).says("first of 2 sheets"));
    assert_eq!(
        rows(&train("t.xlsx", book, &options(&["x", "city", "slip"])).data()),
        [[86_400.], [216_000.]]
    );
    open("t.xlsx", book).refuses(&["t.xlsx: row 5", "\"slip\""]);
    open("t.xlsx", &book[..500]).refuses(&["t.xlsx", "damaged"]);
}
