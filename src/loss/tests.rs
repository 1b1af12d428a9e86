//! Ties each kernel to its formula, and both to finite differences.

use candle_core::{DType, Device::Cpu, Tensor, Var};
use rand::RngExt;

use super::*;
use crate::system::random::{Random, seeded};

pub(super) const ROWS: usize = 13;

pub(super) fn every_loss(width: usize, random: &mut Random) -> Vec<Box<dyn RowLoss>> {
    let classes: Vec<u32> = (0..ROWS).map(|_| random.random_range(0..width as u32)).collect();
    let labels = || Labels { labels: classes.clone(), classes: width };
    let signs: Vec<f32> = (0..ROWS * width).map(|_| random.random_range(-1..=1) as f32).collect();
    let pairs: Vec<_> =
        (0..40).map(|pair| (pair % ROWS * width, random.random_range(1..ROWS * width), 0.5)).collect();
    fn each<C: Curve>(curve: C, comparison: Comparison, table: &[f32]) -> Box<dyn RowLoss> {
        Box::new(PerOutput::new(
            curve,
            comparison,
            table.len() / ROWS,
            table.iter().map(|&t| t.into()).collect(),
            None,
        ))
    }
    vec![
        Box::new(Softmax(labels())),
        Box::new(MaxHinge { labels: labels(), margin: 0.7 }),
        Box::new(Rivals { curve: Hinge(0.7), labels: labels() }),
        Box::new(Rivals { curve: SquaredHinge(0.7), labels: labels() }),
        Box::new(Pairs::new(Hinge(0.7), (ROWS, width), pairs.clone())),
        Box::new(Pairs::new(Logistic, (ROWS, width), pairs)),
        each(Hinge(0.7), Comparison::Sign, &signs),
        each(SquaredHinge(0.7), Comparison::Sign, &signs),
        each(Logistic, Comparison::Sign, &signs),
        each(Squared, Comparison::Residual, &signs),
        each(EpsilonInsensitive(0.3), Comparison::Residual, &signs),
    ]
}

pub(super) fn implied_pairs(random: &mut Random) -> Box<dyn RowLoss> {
    let row = |row: u32| (row / 7, f64::from(random.random_range(0..4)), random.random_range(0.5..2.0));
    Box::new(Groups::new((0..ROWS as u32).map(row), 0.7))
}

fn flat(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

#[track_caller]
fn assert_near(kernel: &[f32], formula: &[f64]) {
    assert_eq!(kernel.len(), formula.len());
    for (&a, b) in kernel.iter().zip(formula) {
        assert!((f64::from(a) - b).abs() <= 2e-5 * (1.0 + b.abs()), "{kernel:?}\n{formula:?}");
    }
}

#[test]
fn kernels_match_formulas_and_finite_differences() -> candle_core::Result<()> {
    let mut random = seeded(0);
    for width in [2, 3, 8, 10, 17, 35] {
        for loss in every_loss(width, &mut random) {
            let scores: Vec<f32> = (0..ROWS * width).map(|_| random.random_range(-2.0..2.0)).collect();
            let wide = |values: &[f32]| Tensor::from_slice(values, values.len(), &Cpu)?.to_dtype(DType::F64);
            let variable = Var::from_tensor(&wide(&scores)?.reshape((ROWS, width))?)?;
            let widen = |t: Tensor| if t.dtype().is_float() { t.to_dtype(DType::F64).unwrap() } else { t };
            let targets: Vec<Tensor> = loss.targets(0..ROWS, &Cpu)?.into_iter().map(widen).collect();
            let slopes =
                |each: &Tensor| flat(each.sum_all().unwrap().backward().unwrap().get(&variable).unwrap());
            let (mut terms, mut multipliers) = (Terms::default(), vec![0.0; loss.duals_before(ROWS)]);

            terms.fill(
                &*loss,
                &Block {
                    rows: 0..ROWS,
                    scores: &scores,
                    multipliers: &multipliers,
                    sharpness: Block::SHARP,
                    wants: Wants::Nothing,
                },
            );
            let value = loss.formula(&variable, &targets)?;
            assert_near(&terms.value, &flat(&value));
            assert_near(&terms.slopes, &slopes(&value));
            let direction: Vec<f32> = scores.iter().map(|_| random.random_range(-1.0..1.0)).collect();
            let moved = |step: f64| {
                let scores = (variable.as_tensor() + (wide(&direction)?.reshape((ROWS, width))? * step)?)?;
                loss.formula(&scores, &targets)?.sum_all()?.to_scalar::<f64>()
            };
            let along: f32 = terms.slopes.iter().zip(&direction).map(|(a, b)| a * b).sum();
            assert_near(&[along], &[(moved(1e-7)? - moved(-1e-7)?) / 2e-7]);

            for mu in [2.0, 0.5].into_iter().filter(|_| loss.duals_before(ROWS) > 0) {
                terms.fill(
                    &*loss,
                    &Block {
                        rows: 0..ROWS,
                        scores: &scores,
                        multipliers: &multipliers,
                        sharpness: 1.0 / mu,
                        wants: Wants::Bounds,
                    },
                );
                let smoothed = loss.smoothed(&variable, &targets, &wide(&multipliers)?, mu.into())?;
                assert_near(&terms.minorant, &flat(&smoothed.minorant));
                assert_near(&terms.distance, &flat(&smoothed.distance));
                assert_near(&terms.duals, &flat(&smoothed.duals));
                assert_near(&terms.slopes, &slopes(&smoothed.minorant));
                assert!(terms.minorant.iter().zip(&terms.value).all(|(below, value)| *below <= value + 1e-5));
                multipliers.clone_from(&terms.duals);
            }
        }
    }
    Ok(())
}

#[test]
fn implied_pairs_match_listed_pairs() {
    let mut random = seeded(1);
    for levels in [1, 2, 5, 1000] {
        let rows: Vec<_> = (0..90)
            .map(|row| (row / 40, f64::from(random.random_range(0..levels)), random.random_range(0.0..2.0)))
            .collect();
        let groups = Groups::new(rows.iter().copied(), 1.0);
        let all = (0..90).flat_map(|a| (0..90).map(move |b| (a, b)));
        let implied = all.filter(|&(a, b): &(usize, usize)| rows[a].0 == rows[b].0 && rows[a].1 > rows[b].1);
        let pairs: Vec<_> = implied.map(|(a, b)| (a, b, rows[a].2 * rows[b].2)).collect();
        assert_eq!(groups.pairs().count(), pairs.len());
        assert_near(&[pairs.iter().map(|pair| pair.2 as f32).sum()], &[groups.total_weight()]);

        let scores: Vec<f32> = (0..90).map(|_| 100.0 + random.random_range(-8..8) as f32 / 4.0).collect();
        let block =
            Block { rows: 0..90, scores: &scores, multipliers: &[], sharpness: 1.0, wants: Wants::Curvature };
        let (mut swept, mut listed) = (Terms::default(), Terms::default());
        swept.fill(&groups, &block);
        listed.fill(&Pairs::new(SquaredHinge(1.0), (90, 1), pairs), &block);
        for (a, b) in
            [(swept.value, listed.value), (swept.slopes, listed.slopes), (swept.curvature, listed.curvature)]
        {
            assert_near(&a, &b.into_iter().map(f64::from).collect::<Vec<_>>());
        }
    }
}
