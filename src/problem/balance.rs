//! Makes duals feasible: within the conjugate's domain, and with each output's slopes summing to zero
//! if its bias is free. The gap does not rely on this. It measures what imbalance is left, and charges for it.
//!
//! A margin's dual is a flow from one output to another, or for a single score into or out of its output.
//! Flows are only ever scaled down, which stays in the domain because zero is in it.

use std::hint::select_unpredictable;

use super::{Bias, Problem};
use crate::loss::CACHED_SCORES;
use crate::loss::margins::{ABSENT, Margin};
use crate::simd::vector::zipped;

/// Rounds of diffusion. Each about halves the imbalance between well-linked outputs.
const DIFFUSIONS: usize = 16;

pub(super) fn make_feasible(problem: &Problem, duals: &mut [f64]) {
    let (datafit, exact) = (&problem.datafit, problem.datafit.loss.exact());
    datafit.visit_duals(duals, |(): &mut (), _, rows, duals| exact.restrict(&rows, duals));
    if datafit.bias != Bias::Free || exact.margins().is_none() {
        return;
    }
    // Moving a dual that sits on a kink costs the bound nothing to first order, so those go first.
    if datafit.loss.is_kinked() {
        balance(problem, duals, |dual| (dual != 0.0) & (dual.abs() < 1.0));
    }
    balance(problem, duals, |_| true);
}

/// Scales down the duals that are `movable`.
fn balance(problem: &Problem, duals: &mut [f64], movable: impl Fn(f64) -> bool + Sync) {
    let (datafit, exact) = (&problem.datafit, problem.datafit.loss.exact());
    let Some(margins) = exact.margins() else { return };
    let (outputs, width, is_joint) = (datafit.outputs, datafit.loss.width(), datafit.loss.compares_outputs());
    // The origin's slope is one, or `N` before the mean is taken. The one-class SVM's duals make up for
    // it when they all stand at `−N / Σ weights`, so it is toward that level that they are scaled.
    let mut level = 0.0;
    if datafit.adds_origin {
        let rows = problem.columns.features.rows();
        let weight =
            datafit.row_weights.as_ref().map_or(rows as f64, |all| all.iter().map(|&w| f64::from(w)).sum());
        level = -datafit.normaliser / problem.cluster.total(weight);
    }
    // Joint edges are [from, to]. Those of single scores are [output, whether the slope is positive].
    let per_output = if is_joint { outputs } else { 2 };
    let slots: Vec<u32> = (0..width as u32).cycle().take(CACHED_SCORES + width).collect();
    let edge = |margin: &Margin, dual: f64| {
        let slot = |place: u32| slots[place as usize] as usize;
        if is_joint {
            (slot(margin.plus), slot(margin.minus))
        } else {
            (slot(margin.plus.min(margin.minus)), usize::from((dual > level) == (margin.minus == ABSENT)))
        }
    };

    // Each edge's fixed flow and its movable flow.
    let mut flows = vec![0.0; 2 * outputs * per_output];
    let parts = datafit.visit_duals(duals, |part: &mut Vec<f64>, _, rows, duals| {
        part.resize(2 * width * per_output, 0.0);
        for (margin, &dual) in margins.list(&rows).iter().zip(&*duals).filter(|pair| !pair.0.is_label()) {
            let (slot, other) = edge(margin, dual);
            part[2 * (slot * per_output + other) + usize::from(movable(dual))] +=
                margin.weight * (dual - level).abs();
        }
    });
    for ((segment, _), part) in datafit.tasks(0).into_iter().zip(parts).filter(|pair| !pair.1.is_empty()) {
        datafit.segments[segment].add_to(&mut flows, &part);
    }
    problem.cluster.sum(&mut flows);

    let (fixed, before): (Vec<f64>, Vec<f64>) =
        flows.as_chunks().0.iter().map(|&[fixed, movable]| (fixed, movable)).unzip();
    let mut after = before.clone();
    if is_joint {
        let fixed = excess(&fixed, &vec![0.0; outputs]);
        (0..DIFFUSIONS).for_each(|_| diffuse(&mut after, &fixed));
        cancel_paths(&mut after, &fixed);
    } else {
        for (after, fixed) in after.as_chunks_mut::<2>().0.iter_mut().zip(fixed.as_chunks::<2>().0) {
            let totals = [after[0] + fixed[0], after[1] + fixed[1]];
            let heavier = usize::from(totals[1] > totals[0]);
            after[heavier] = (totals[1 - heavier] - fixed[heavier]).clamp(0.0, after[heavier]);
        }
    }
    let cuts =
        zipped(&before, &after, |before, after| if after < before { (before - after) / before } else { 0.0 });
    datafit.visit_duals(duals, |(): &mut (), segment, rows, duals| {
        for (margin, dual) in margins.list(&rows).iter().zip(duals).filter(|pair| !pair.0.is_label()) {
            let (slot, other) = edge(margin, *dual);
            let cut = cuts[segment.outputs[slot] * per_output + other];
            *dual -= (*dual - level) * select_unpredictable(movable(*dual), cut, 0.0);
        }
    });
}

/// What each node sends less what it receives, along `flows` [from, to], on top of some `fixed` excess.
fn excess(flows: &[f64], fixed: &[f64]) -> Vec<f64> {
    let [sent, received] = totals(flows, fixed.len());
    (0..fixed.len()).map(|node| fixed[node] + (sent[node] - received[node])).collect()
}

/// What each node sends, and what it receives.
fn totals(flows: &[f64], nodes: usize) -> [Vec<f64>; 2] {
    let mut received = vec![0.0; nodes];
    flows
        .chunks_exact(nodes)
        .for_each(|row| received.iter_mut().zip(row).for_each(|(sum, flow)| *sum += flow));
    [flows.chunks_exact(nodes).map(|row| row.iter().sum()).collect(), received]
}

/// Each node takes half its imbalance off its heavier side, in proportion. A change that is spread over
/// many rows moves `v` far less than the same change in a few.
fn diffuse(flows: &mut [f64], fixed: &[f64]) {
    let [sent, received] = totals(flows, fixed.len());
    let kept =
        |excess: f64, total: f64| if excess > 0.0 { 1.0 - 0.5 * (excess / total).min(1.0) } else { 1.0 };
    let excess = |node: usize| fixed[node] + (sent[node] - received[node]);
    let incoming: Vec<f64> = (0..fixed.len()).map(|node| kept(-excess(node), received[node])).collect();
    for (node, row) in flows.chunks_exact_mut(fixed.len()).enumerate() {
        let outgoing = kept(excess(node), sent[node]);
        row.iter_mut().zip(&incoming).for_each(|(flow, incoming)| *flow *= outgoing * incoming);
    }
}

/// Lowers `flows` until as much enters each node as leaves it. Any flow is a circulation plus paths from the
/// nodes that send too much to those that receive too much, so such paths are taken away, widest first.
/// Weakly linked nodes lose only about what is out of balance, not a share of all that they have.
fn cancel_paths(flows: &mut [f64], fixed: &[f64]) {
    let (nodes, mut excess) = (fixed.len(), excess(flows, fixed));
    // Near the optimum each node needs about one path. Far from it, the bound is of no use anyway.
    let mut paths_left = 16 * nodes + 1000;
    for source in 0..nodes {
        while excess[source] > 0.0 && paths_left > 0 {
            let Some(path) = widest_path(flows, &excess, source) else { break };
            let edges = || path.windows(2).map(|ends| ends[1] * nodes + ends[0]);
            let amount = edges().map(|edge| flows[edge]).fold(excess[source].min(-excess[path[0]]), f64::min);
            edges().for_each(|edge| flows[edge] -= amount);
            excess[source] -= amount;
            excess[path[0]] += amount;
            paths_left -= 1;
        }
    }
}

/// The path whose least flow is greatest, by Dijkstra's method, from a node with a deficit back to `source`.
fn widest_path(flows: &[f64], excess: &[f64], source: usize) -> Option<Vec<usize>> {
    let nodes = excess.len();
    let (mut widths, mut previous, mut is_done) = (vec![0.0; nodes], vec![source; nodes], vec![false; nodes]);
    let (mut node, mut width) = (source, f64::INFINITY);
    while excess[node] >= 0.0 {
        is_done[node] = true;
        for (next, flow) in flows[node * nodes..][..nodes].iter().enumerate() {
            if !is_done[next] && flow.min(width) > widths[next] {
                (widths[next], previous[next]) = (flow.min(width), node);
            }
        }
        let open = (0..nodes).filter(|&next| !is_done[next] && widths[next] > 0.0);
        node = open.max_by(|&a, &b| widths[a].total_cmp(&widths[b]))?;
        width = widths[node];
    }
    Some(std::iter::successors(Some(node), |&node| (node != source).then(|| previous[node])).collect())
}
