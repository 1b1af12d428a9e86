//! `--validation-out`: each held-out row's prediction as CSV, in the order of the training data.

use std::io::Write;

use candle_linear::{Dataset, Decisions, Inputs, OutOfFold, Preference, Targets, Task};

use crate::predictions::inert;

/// `data` is the training data, and `inputs` are the model's.
pub fn write(out: &mut dyn Write, held: &OutOfFold, data: &Dataset, inputs: &Inputs) -> std::io::Result<()> {
    let (mut writer, names) = (csv::Writer::from_writer(out), &inputs.names);
    let titles = |title: &str| match inputs.task {
        Task::Regress if names.len() > 1 => names.iter().map(|name| format!("{title} {name}")).collect(),
        _ => vec![title.to_owned()],
    };
    let mut header = vec!["row".to_owned()];
    header.extend(data.row_names().map(|_| "id".to_owned()));
    header.extend([vec!["fold".to_owned()], titles("actual"), titles("prediction")].concat());
    let probabilities = held.predictions.probabilities.as_deref();
    header.extend(probabilities.iter().flat_map(|_| names).map(|name| inert(name).into_owned()));
    writer.write_record(header)?;

    let mut order: Vec<usize> = (0..held.rows.len()).collect();
    order.sort_by_key(|&place| held.rows[place]);
    for place in order {
        let row = held.rows[place];
        let predicted = match &held.predictions.decisions {
            Decisions::Classes(classes) => labels(&classes[place..=place], names),
            Decisions::LabelSets(sets) => labels(&sets[place], names),
            Decisions::Values(values) => numbers(values, place, held.predictions.outputs),
            _ => Vec::new(),
        };
        let id = data.row_names().map(|ids| inert(&ids[row]));
        let shares = probabilities.map_or(&[][..], |all| &all[place * names.len()..][..names.len()]);
        writer.serialize((
            row,
            id.as_slice(),
            held.folds[place],
            actual(data.targets(), row),
            predicted,
            shares,
        ))?;
    }
    writer.flush()
}

fn actual(targets: &Targets, row: usize) -> Vec<String> {
    let names = targets.names();
    match targets {
        Targets::Classes { labels: classes, .. } => labels(&classes[row..=row], names),
        Targets::LabelSets { sets, .. } => labels(&sets[row], names),
        Targets::Values { values, .. } => numbers(values, row, names.len()),
        Targets::Relevance { relevance, .. } => numbers(relevance, row, 1),
        Targets::Preferences { rows, .. } => match &rows[row] {
            Preference::Label(class) => labels(&[*class], names),
            other => {
                let pair = |(a, b): (u32, u32)| format!("{}>{}", names[a as usize], names[b as usize]);
                vec![
                    inert(&other.pairs(names.len()).into_iter().map(pair).collect::<Vec<_>>().join(";"))
                        .into_owned(),
                ]
            }
        },
        _ => vec![String::new()],
    }
}

/// One cell.
fn labels(set: &[u32], names: &[String]) -> Vec<String> {
    let words: Vec<&str> = set.iter().map(|&label| names[label as usize].as_str()).collect();
    vec![inert(&words.join(";")).into_owned()]
}

/// A cell for each number in a row.
fn numbers(values: &[f64], row: usize, width: usize) -> Vec<String> {
    values[row * width..][..width].iter().map(f64::to_string).collect()
}
