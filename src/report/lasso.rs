//! The lasso's path: each weight as λ₁ falls.

use std::collections::BTreeMap;

use super::Report;
use super::axis::Axis;
use super::colour::{BLUE, GREY, INK, category};
use super::html::{self, panels};
use super::plot::{Plot, legend};
use crate::PathPoint;
use crate::cluster::Alone;

/// The most weights that are drawn, and that are named.
const DRAWN: usize = 60;
const NAMED: usize = 10;

pub(super) fn section(report: &Report) -> Option<String> {
    let fit = report.training?.fit.as_ref()?;
    let path: Vec<&PathPoint> = fit.path.iter().filter(|point| point.l1 > 0.0).collect();
    if path.len() < 2 {
        return None;
    }
    let variances = report.data.features.moments(report.data.weights(), &Alone).variance;
    let mut curves = BTreeMap::new();
    for (step, point) in path.iter().enumerate() {
        for weight in &point.weights {
            let curve =
                curves.entry((weight.output, weight.feature)).or_insert_with(|| vec![0.0; path.len()]);
            curve[step] = f64::from(weight.value) * variances.get(weight.feature)?.sqrt();
        }
    }
    let chosen = path.iter().position(|point| Some(point.l1) == fit.l1).unwrap_or(path.len() - 1);
    let mut curves: Vec<_> = curves.into_iter().collect();
    let size = |curve: &[f64]| (curve[chosen].abs(), curve[curve.len() - 1].abs());
    curves.sort_by(|a, b| size(&b.1).partial_cmp(&size(&a.1)).unwrap_or(std::cmp::Ordering::Equal));
    let all = curves.len();
    curves.truncate(DRAWN);

    let places: Vec<f64> = path.iter().map(|point| point.l1.log10()).collect();
    let chart = |title: &str, curves: Vec<(&[f64], _)>| {
        let values = || curves.iter().flat_map(|curve| curve.0.iter().copied()).chain([0.0]);
        let powers = places.iter().flat_map(|place| [place.floor(), place.ceil()]);
        let x = Axis::whole("l1", powers, |power| Some(format!("1e{}", power as i32)));
        let (mut plot, (low, high)) =
            (Plot::new(x, Axis::linear(title, values())), super::axis::extent(values()));
        plot.line(&[(places[chosen], low), (places[chosen], high)], INK);
        for (curve, colour) in curves.iter().rev() {
            plot.line(&places.iter().copied().zip(curve.iter().copied()).collect::<Vec<_>>(), *colour);
        }
        plot.svg()
    };
    let colour = |place: usize| if place < NAMED { category(place) } else { GREY };
    let counts: Vec<f64> = path.iter().map(|point| point.weights.len() as f64).collect();
    let charts = [
        chart(
            "weight × standard deviation",
            curves.iter().enumerate().map(|(at, own)| (&own.1[..], colour(at))).collect(),
        ),
        chart("weights that are not zero", vec![(&counts, BLUE)]),
    ];

    let (schema, outputs) = (&report.model.inputs().schema, report.model.output_names());
    let name = |&(output, feature): &(usize, usize)| match outputs.get(output).filter(|_| outputs.len() > 1) {
        Some(output) => format!("{} for {output}", schema.feature_name(feature)),
        None => schema.feature_name(feature),
    };
    let names =
        legend(curves.iter().take(NAMED).enumerate().map(|(place, own)| (colour(place), name(&own.0))));
    let mut note =
        "The weights of all training rows at each penalty. The upright line marks the model's.".to_owned();
    if all > DRAWN {
        note += &format!(" Of the {all} that ever leave zero, its {DRAWN} largest are drawn.");
    }
    Some(html::section("Lasso path", &note, &(panels(charts) + &names)))
}
