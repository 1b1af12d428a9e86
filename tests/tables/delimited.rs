//! CSV and TSV files, and the features that columns give.

use candle_linear::io::{Purpose, ReadOptions};
use candle_linear::{Dataset, Matrix};
use proptest::prelude::*;

use crate::*;

const CLEAN: &str = "size,price,city,label\n1,1234.5,Oslo,yes\n2,-0.25,New York,no\n3,10,Oslo,no\n";

fn lines(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    std::iter::once(header.to_owned()).chain((0..count).map(line)).map(|line| line + "\n").collect()
}

#[test]
fn a_byte_order_mark_may_stand_before_a_row_of_data() {
    let options = ReadOptions { label: strings(&["column2"]), ..Default::default() };
    assert_eq!(rows(&train("t.csv", "\u{feff}\"1\",0\n2,1\n", &options).data()), [[1.], [2.]]);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let each_line = |edit: &dyn Fn(&str) -> String| CLEAN.lines().map(|line| edit(line) + "\n").collect();
    let variants: [String; 17] = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace('-', "−"),
        CLEAN.to_uppercase().replace("YES", "yes").replace("NO", "no"),
        format!("Prices in May\n\n{CLEAN}"),
        format!("Prices,,,\n# Source: survey, second wave\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        each_line(&|line| format!("\"{}\"", line.replace(',', "\", \""))),
        each_line(&|line| format!("{line},")),
    ];
    for text in variants {
        let data = train("t.CSV", &text, &ReadOptions::default()).data();
        assert_eq!(rows(&data), [[1., 1234.5, 0., 1.], [2., -0.25, 1., 0.], [3., 10., 0., 1.]], "{text:?}");
        assert_eq!(*data.targets(), classes(&["no", "yes"], &[1, 0, 0]), "{text:?}");
    }
}

#[test]
fn faults_are_refused_with_their_place() {
    csv(&CLEAN.replace("-0.25", "cheap")).refuses(&["t.csv: line 3", "\"price\"", "\"cheap\"", "`ignore`"]);
    csv(&CLEAN.replace("1234.5", "inf").replace('\n', "\r\n")).refuses(&["line 2", "\"price\"", "finite"]);
    csv(&CLEAN.replace("New York", "New York, NY")).refuses(&["line 3", "5 cell(s)", "quotes"]);
    csv(&CLEAN.replace("New York", "\"New York")).refuses(&["line 3", "quote"]);
    csv(&CLEAN.replace("yes", "")).refuses(&["line 2", "\"label\"", "missing"]);
    csv(&CLEAN.replace("label", "sold")).refuses(&["`label`", "\"size\", \"price\", \"city\", \"sold\""]);
    csv(&CLEAN.replace("price", "size")).refuses(&["2 columns are called \"size\""]);
    csv("price,label\n$5,a\n€7,b\n").refuses(&["mixes units", "\"$5\", \"€7\""]);
    csv("day,label\n01/02/2024,a\n03/02/2024,b\n").refuses(&["line 2", "2024-01-31"]);
    csv("x,label\n").refuses(&["t.csv", "no rows"]);
    csv("").refuses(&["t.csv", "empty"]);
    csv("label\na\nb\n").refuses(&["no column is left"]);
    train("t.csv", b"city,label\nK\xf6ln,a\n", &ReadOptions::default()).refuses(&["line 2", "UTF-8"]);
}

#[test]
fn a_file_without_a_header_keeps_its_first_row() {
    let text = "5.1,3.5,setosa\n7,3.25,versicolor\n";
    csv(text).refuses(&["no header", "`label`", "column3"]);
    let data =
        train("t.csv", text, &ReadOptions { label: strings(&["column3"]), ..Default::default() }).data();
    assert_eq!(rows(&data), [[5.1, 3.5], [7., 3.25]]);
    assert_eq!(rows(&evaluate(&data, "t.csv", text).data()), rows(&data));
    assert_eq!(rows(&predict(&data, "t.csv", "1,2\n").says("no header").data()), [[1., 2.]]);
    assert_eq!(rows(&csv(",0,1,label\n0,5,6,a\n1,7,8,b\n").says("index").data()), [[5., 6.], [7., 8.]]);
}

#[test]
fn training_rules_are_applied_again_by_name() {
    let text = "x,city,label\n1,Oslo,a\n,Rome,b\n2,,a\nNA,Oslo,b\n9,Oslo,a\n";
    let data = csv(text).says("2 in \"x\" with 2").says("\"Oslo\", \"Rome\"").data();
    assert_eq!(rows(&data)[1..3], [[2., 0., 0., 1.], [2., 1., 0., 0.]]);
    let new = predict(&data, "t.tsv", "CITY\tnote\tx\nRome\thi\t\nBern\tho\t0.1\n").says("\"Bern\"").data();
    assert_eq!(rows(&new), [[2., 0., 0., 1.], [0.1, 0., 0., 0.]]);
    predict(&data, "t.csv", "x,town\n1,Oslo\n").refuses(&["no column \"city\"", "\"town\""]);
    evaluate(&data, "t.csv", "x,city\n1,Oslo\n").refuses(&["no column \"label\""]);
}

#[test]
fn accents_match_however_they_are_encoded() {
    assert_eq!(rows(&csv("city,label\nK\u{f6}ln,a\nKo\u{308}ln,b\n").data()), [[1.], [1.]]);
}

#[test]
fn times_keep_every_second() {
    let text = "unix,at,label\n1700000001,2023-11-14T23:13:21+01:00,a\n1700000599,1970-01-02,b\n";
    assert_eq!(rows(&csv(text).says("dates").data()), [[1700000001., 1700000001.], [1700000599., 86400.]]);
}

#[test]
fn the_row_names_of_r_are_no_feature() {
    let quoted = "\"x\" \"city\" \"label\"\n\"1\" 5 \"New York\" \"a\"\n\"2\" 7 \"Oslo\" \"b\"\n";
    for text in
        ["x\tcity\tlabel\nr1\t5\tBern\ta\nr2\t7\tOslo\tb\n", "x,city,label\n1,5,Bern,a\n2,7,Oslo,b\n", quoted]
    {
        let data = csv(text).says("index").data();
        assert_eq!(rows(&data), [[5., 1., 0.], [7., 0., 1.]]);
        assert_eq!(rows(&evaluate(&data, "t.txt", text).data()), rows(&data));
    }
    csv("x,label\n1,5,a\n1,7,b\n").refuses(&["line 2", "3 cell(s)"]);
}

#[test]
fn codes_among_numbers_make_text_and_a_slip_does_not() {
    let spread: fn(usize) -> bool = |row| row % 4 == 0;
    for is_code in [spread, |row| row >= 600] {
        let ticket = |row: usize| format!("{}{}", if is_code(row) { "A/5 " } else { "" }, row % 40);
        csv(&lines("ticket,label", 800, |row| format!("{},a", ticket(row))))
            .says("\"ticket\" is text")
            .data();
    }
    let column = |cell: fn(usize) -> Option<&'static str>| {
        csv(&lines("x,label", 800, |row| {
            format!("{},a", cell(row).map_or((row % 50).to_string(), str::to_owned))
        }))
    };
    column(|row| (row == 700).then_some("1O")).refuses(&["line 702", "\"1O\""]);
    column(|row| (row % 4 == 1).then_some("unknown")).refuses(&["line 3", "\"unknown\""]);
}

#[test]
fn amounts_and_percentages_are_numbers() {
    let text = "price,share,label\n\"$1,234.50\",12%,a\n-$5,-0.5 %,b\n($7.25),100%,a\n$-2,,b\n";
    assert_eq!(rows(&csv(text).data()), [[1234.5, 0.12], [-5., -0.005], [-7.25, 1.], [-2., 0.12]]);
    assert_eq!(rows(&csv("price;label\n1.234,50\u{a0}€;a\n-5,25 €;b\n").data()), [[1234.5], [-5.25]]);
    csv("price,label\n$5,a\n$$7,b\n$8,b\n").refuses(&["line 3", "\"$$7\""]);
}

#[test]
fn dates_may_be_spelt_in_any_settled_order() {
    let table = |[early, late]: [&str; 2]| {
        lines("day\tlabel", 400, |row| format!("{}\ta", if row < 399 { early } else { late }))
    };
    let clean = rows(&csv(&table(["2024-02-01", "2024-01-31 14:30:00"])).data());
    for days in [
        ["01.02.2024", "31.01.2024 14:30"],
        ["2/1/2024", "1/31/2024 2:30:00 PM"],
        ["2/1/24", "1/31/24 14:30"],
        ["01-02-2024", "31-01-2024 14:30:00.000"],
        ["1 Feb 2024", "31 January 2024 14:30"],
        ["01-Feb-24", "31-JAN-2024 14:30"],
        ["Feb 1, 2024", "January 31, 2024, 2:30 pm"],
        ["2024/2/1", "2024-01-31 14:30"],
    ] {
        let data = csv(&table(days)).data();
        assert_eq!(rows(&data), clean, "{days:?}");
        // The model remembers the order, and a file that shows another is believed.
        assert_eq!(rows(&predict(&data, "t.tsv", format!("day\tx\n{}\t1\n", days[0])).data()), clean[..1]);
        assert_eq!(rows(&predict(&data, "t.csv", "day\n2/1/2024\n2/13/2024\n").data())[0], clean[0]);
    }
    csv(&table(["13/01/2024", "01/31/2024"])).refuses(&["line 401", "day first"]);
    csv(&table(["13/01/2024", "31/02/2024"])).refuses(&["line 401", "not a date"]);
}

#[test]
fn lists_in_cells_are_numbers() {
    assert_eq!(rows(&csv("v,label\n\"[1, 2.5]\",a\n[3 4],b\n").data()), [[1., 2.5], [3., 4.]]);
    csv("v,label\n[1 2],a\n[3],b\n").refuses(&["line 3", "must have 2"]);
}

#[test]
fn identifiers_give_no_features() {
    for count in [50, 3000] {
        let text = lines("user,x,label", count, |row| format!("u{row},{},{}", row % 7, row % 2));
        assert_eq!(csv(&text).says("\"user\" is left out").data().features().columns(), 1);
        let named =
            train("t.csv", &text, &ReadOptions { id: Some("user".into()), ..Default::default() }).data();
        assert_eq!(predict(&named, "t.csv", "x,user\n1,ann\n").data().row_names().unwrap(), ["ann"]);
    }
}

#[test]
fn a_column_that_numbers_the_rows_is_no_feature_unless_alone_or_asked_for() {
    let text = lines("CustomerNo,x,label", 30, |row| format!("{},{},{}", row + 501, row % 7, row / 15));
    let data = csv(&text).says("\"CustomerNo\" is left out").says("`numeric`").data();
    assert_eq!(rows(&data)[..2], [[0.], [1.]]);
    assert_eq!(rows(&predict(&data, "t.csv", "x\n5\n").data()), [[5.]]);
    let asked = ReadOptions { numeric: strings(&["customerno"]), ..Default::default() };
    assert_eq!(rows(&train("t.csv", &text, &asked).data())[1], [502., 1.]);
    let alone = ReadOptions { ignore: strings(&["x"]), ..Default::default() };
    assert_eq!(rows(&train("t.csv", &text, &alone).data())[1], [502.]);
}

#[test]
fn many_categories_are_stored_sparse() {
    let text = lines("x,zip,label", 6000, |row| format!("{},{},{}", row % 5, row / 2, row % 2));
    let data =
        train("t.csv", text, &ReadOptions { categorical: strings(&["zip"]), ..Default::default() }).data();
    assert_eq!((data.features().columns(), data.features().entries()), (3001, 6000 + 4800));
    let row = rows(&predict(&data, "t.csv", "zip,x\n10.0,3\n").data()).remove(0);
    assert_eq!((row[0], row[11], row.iter().sum()), (3., 1., 4.));
}

#[test]
fn the_whole_column_decides_its_kind() {
    let late = |row: usize| if row < 500 { String::new() } else { (row % 3).to_string() };
    let text = lines("x,label", 1000, |row| format!("{},a", late(row)));
    assert_eq!(rows(&csv(&text).data())[998..], [[2.], [0.]]);
    csv(&(text + "oops,a\n")).refuses(&["line 1002", "\"oops\""]);
}

#[test]
fn quoted_line_breaks_survive_parallel_reading() {
    let notes = ["plain", "\"7,decoy,z\n8,decoy,z\n9,\"\"decoy\"\",z\n\"", "\"two\r\nlines\""];
    let text = lines("x,note,label", 60_000, |row| format!("{row}.1,{},{}", notes[row % 3], row % 2));
    let data = csv(&text).data();
    assert_eq!((data.rows(), data.features().columns()), (60_000, 4));
    assert_eq!(*data.targets(), Targets::classes((0..60_000).map(|row| row % 2)));
    for (row, values) in rows(&data).iter().enumerate() {
        assert_eq!((values[0], values[1 + [1, 0, 2][row % 3]]), (format!("{row}.1").parse().unwrap(), 1.));
    }
    csv(&(text + "oops,plain,1\n")).refuses(&["line 140002"]);
}

#[test]
fn stray_quotes_never_swallow_rows() {
    for (separator, ending) in [("\t", "\n"), (",", "\n"), (";", "\r\n")] {
        for (closed, column) in [(3, 0), (3, 1), (5, 1), (25, 0), (25, 1), (25, 2), (39, 2)] {
            let text = lines("a,b,label", 40, |row| {
                let mut cells =
                    [["red", "blue"][row % 2], ["short", "wide"][row / 20], ["p", "q", "r"][row % 3]];
                match row {
                    2 => cells[column] = "\"tall",
                    _ if row == closed => cells[column] = "5 ft 6\"",
                    _ => {}
                }
                cells.join(",")
            });
            csv(&text.replace(',', separator).replace('\n', ending)).refuses(&["line 4", "quote"]);
        }
    }
    let prose = "text,label\n\"Hello, you\nthere\",a\n\"Dear Sir,\nwell, no\nBye\",b\n5 ft 6\",a\n";
    assert_eq!(csv(prose).data().rows(), 3);
}

#[test]
fn shards_are_matched_by_name() {
    let files = [("a.csv", &b"x,city,label\n1,Rome,b\n"[..]), ("b.csv", b"label;city;x\na;Oslo;0,1\n")];
    let data = read_files(&files, Purpose::Train, &ReadOptions::default()).data();
    assert_eq!(rows(&data), [[1., 0., 1.], [0.1, 1., 0.]]);
    assert_eq!(*data.targets(), classes(&["a", "b"], &[1, 0]));
}

#[test]
fn a_model_of_arrays_takes_numbers_by_position() {
    let data = Dataset::new(Matrix::from_vec(vec![0f32; 2], 2).unwrap(), Targets::classes([1])).unwrap();
    assert_eq!(rows(&predict(&data, "t.csv", "b,label,a\n1,1,2\n").data()), [[1., 2.]]);
    assert_eq!(rows(&predict(&data, "t.csv", "3,4\n").data()), [[3., 4.]]);
    predict(&data, "t.csv", "a,b,c\n1,2,3\n").refuses(&["takes 2 numbers", "has 3"]);
    predict(&data, "t.csv", "a,b\n1,\n").refuses(&["line 2", "missing"]);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn numbers_come_back_exactly(table in prop::collection::vec([-1e9..1e9f64, -1e-9..1e-9], 1..20), german: bool) {
        let text = lines("a,b,label", table.len(), |row| format!("{},{:e},x", table[row][0], table[row][1]));
        let text = if german { text.replace(',', ";").replace('.', ",") } else { text };
        prop_assert_eq!(rows(&csv(&text).data()), table);
    }

    #[test]
    fn any_text_is_read_or_refused(
        header in "(a,b,label\n|label;a\n|)",
        body in r#"(([0-9]|1e99|-|\.|a|é|NA|>|;|"|\[1 2\]|2024-01-02|#| |\x00){0,2}(,|,|,|;|\t|\n|\n|\r)){0,12}"#,
        task in prop::sample::select(&TASKS[..]),
    ) {
        let text = header + &body;
        match train("t.csv", &text, &crate::task(task)).result {
            Ok(data) => if let Ok(again) = evaluate(&data, "t.csv", &text).result {
                prop_assert_eq!(again.features().columns(), data.features().columns());
            },
            Err(error) => prop_assert!(error.to_string().contains("t.csv"), "{error}"),
        }
    }
}
