//! A risk score as text, for a person to apply by hand.

use std::collections::BTreeSet;

use chrono::DateTime;

use super::{Condition, RiskScore};
use crate::system::text_table::{count, text_table};
use crate::{Column, Inputs, Schema};

impl Condition {
    /// The condition in words, such as `age ≥ 75` or `city is not Oslo`.
    pub fn describe(&self, schema: &Schema) -> String {
        let name = schema.feature_name(self.feature);
        match self.column(schema) {
            Some((Column::Text { name, categories }, place)) if self.indicator => {
                let category = Some(&categories[place][..]).filter(|category| !category.is_empty());
                format!(
                    "{name} {} {}",
                    if self.at_least { "is" } else { "is not" },
                    category.unwrap_or("empty")
                )
            }
            Some((Column::Time { .. }, _)) => {
                let time = DateTime::from_timestamp_micros((self.threshold * 1e6).round() as i64);
                let time = time.map_or_else(|| number(self.threshold), |time| time.to_string());
                format!("{name} is {} {time}", if self.at_least { "at or after" } else { "before" })
            }
            _ if self.indicator => format!("{name} = {}", u8::from(self.at_least)),
            _ => format!("{name} {} {}", if self.at_least { '≥' } else { '<' }, number(self.threshold)),
        }
    }

    /// Whether the number that stands in for an empty cell meets it.
    fn is_met_when_empty(&self, schema: &Schema) -> bool {
        match self.column(schema) {
            Some((Column::Number { fill, .. } | Column::Time { fill, .. }, _)) => {
                (*fill >= self.threshold) == self.at_least
            }
            Some((Column::NumberOrEmpty { fill, .. }, 0)) => (*fill >= self.threshold) == self.at_least,
            _ => false,
        }
    }

    /// The table column that gives the feature, and the feature's place among that column's.
    fn column<'a>(&self, schema: &'a Schema) -> Option<(&'a Column, usize)> {
        let Schema::Table(table) = schema else { return None };
        let mut features =
            table.columns.iter().flat_map(|column| (0..column.features()).map(move |at| (column, at)));
        features.nth(self.feature)
    }
}

impl RiskScore {
    /// The conditions with their points, then the risk and the training rows at each total.
    pub fn card(&self, inputs: &Inputs) -> String {
        let mut text = format!(
            "Add the points of each condition that holds.\n\n{}\n",
            self.points_table(&inputs.schema)
        );
        let met = self.conditions.iter().filter(|condition| condition.is_met_when_empty(&inputs.schema));
        let met: Vec<String> = met.map(|condition| condition.describe(&inputs.schema)).collect();
        if !met.is_empty() {
            let list = met.join("; ").replace(char::is_control, " ");
            text += &format!("An empty cell counts as meeting: {list}.\n\n");
        }
        text + self.risk_table(inputs.names.last().map_or("1", String::as_str)).trim_end()
    }

    fn points_table(&self, schema: &Schema) -> String {
        let mut lines = vec![vec!["condition".to_owned(), "points".to_owned()]];
        lines.extend(self.conditions.iter().map(|c| vec![c.describe(schema), format!("+{}", c.points)]));
        text_table(&lines)
    }

    fn risk_table(&self, class: &str) -> String {
        let header = ["total", &format!("risk of {class}"), "training rows", &format!("of them {class}")];
        let mut lines = vec![header.map(str::to_owned).into()];
        for total in self.reachable_totals() {
            let [others, cases] = self.observed.get(total).copied().unwrap_or_default();
            lines.push(vec![
                total.to_string(),
                percent(self.risk(total)),
                count(others + cases),
                count(cases),
            ]);
        }
        text_table(&lines)
    }

    /// The totals of all subsets of the conditions.
    fn reachable_totals(&self) -> BTreeSet<usize> {
        self.conditions.iter().fold(BTreeSet::from([0]), |totals, condition| {
            totals.into_iter().flat_map(|total| [total, total + usize::from(condition.points)]).collect()
        })
    }
}

fn number(value: f64) -> String {
    if value == 0.0 || (1e-6..1e15).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

fn percent(risk: f64) -> String {
    match risk {
        ..0.001 => "< 0.1%".to_owned(),
        0.999.. => "> 99.9%".to_owned(),
        _ => format!("{:.1}%", 100.0 * risk),
    }
}
