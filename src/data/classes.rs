//! How classes are numbered: by their place among the sorted names.

use std::collections::HashMap;
use std::fmt::Write;

use super::targets::Targets;

/// Sorts class names, numerically if all are numbers, and drops repeats.
pub(crate) fn sort_names(names: &mut Vec<String>) {
    names.sort_unstable();
    names.dedup();
    let number = |name: &String| name.parse::<f64>().ok().filter(|number| number.is_finite());
    if names.iter().all(|name| number(name).is_some()) {
        names.sort_by(|a, b| number(a).partial_cmp(&number(b)).unwrap_or(std::cmp::Ordering::Equal));
    }
}

impl Targets {
    /// Classes from one label for each row. They sort numerically if all are numbers, else by name.
    ///
    /// ```
    /// let targets = candle_linear::Targets::classes([10, 2, 10]);
    /// assert_eq!(targets.names(), ["2", "10"]);
    /// ```
    pub fn classes<L: std::fmt::Display>(labels: impl IntoIterator<Item = L>) -> Self {
        let (mut names, mut numbers, mut name) = (Vec::new(), HashMap::new(), String::new());
        let number = |label: L| {
            name.clear();
            write!(name, "{label}").expect("writing to a string succeeds");
            numbers.get(&name).copied().unwrap_or_else(|| {
                numbers.insert(name.clone(), names.len() as u32);
                names.push(name.clone());
                names.len() as u32 - 1
            })
        };
        let labels = labels.into_iter().map(number).collect();
        Self::Classes { names, labels }.sorted()
    }

    /// The same targets with their classes in sorted order.
    pub(crate) fn sorted(self) -> Self {
        let mut names = self.names().to_vec();
        sort_names(&mut names);
        self.renumbered(&names)
    }

    /// The same targets with classes numbered as in `known`. Other classes follow those.
    pub(crate) fn renumbered(mut self, known: &[String]) -> Self {
        let mut all = known.to_vec();
        let numbers: HashMap<&String, u32> = known.iter().zip(0..).collect();
        let place = |name: &String| {
            numbers.get(name).copied().unwrap_or_else(|| {
                all.push(name.clone());
                all.len() as u32 - 1
            })
        };
        let places: Vec<u32> = self.names().iter().map(place).collect();
        self.for_each_class(|class| *class = places[*class as usize]);
        if let Self::Classes { names, .. } | Self::LabelSets { names, .. } | Self::Preferences { names, .. } =
            &mut self
        {
            *names = all;
        }
        self
    }
}
