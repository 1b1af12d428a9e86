//! Problems that are the same, however differently they are posed.

use crate::*;

fn tight(options: TrainOptions) -> TrainOptions {
    TrainOptions { tolerance: 1e-6, ..options }
}

#[test]
fn preferences_listing_every_pair_are_the_sum_rule() {
    let data = HINGE.data((120, 6, 4), 1);
    let Targets::Classes { labels, .. } = data.targets() else { unreachable!() };
    let listed = |&y: &u32| Preference::Pairs((0..4).filter(|&c| c != y).map(|c| (y, c)).collect());
    let mixed = |(row, y): (usize, &u32)| if row % 2 == 0 { listed(y) } else { Preference::Label(*y) };
    for loss in [Loss::Hinge, Loss::SquaredHinge] {
        let right = certified(&data, &Method(HINGE.0, loss).options(1e-2)).1.objective;
        for rows in [labels.iter().map(listed).collect(), labels.iter().enumerate().map(mixed).collect()] {
            let data = Dataset::new(data.features().clone(), Targets::Preferences { names: names(4), rows })
                .unwrap();
            assert_same_optimum(
                certified(&data, &Method(Kind::Preferences, loss).options(1e-2)).1.objective,
                right,
            );
        }
    }
}

#[test]
fn two_class_softmax_is_logistic_at_half_the_penalty() {
    let data = peers::real_data("cancer", Task::Classify);
    let (softmax, logistic) =
        (fitted(&data, &tight(SOFTMAX.options(2e-2))), fitted(&data, &tight(LOGISTIC.options(1e-2))));
    assert_same_optimum(softmax.1.objective, logistic.1.objective);
    assert_close(&probabilities(&softmax.0, &data), &probabilities(&logistic.0, &data), 3e-3);
    assert_eq!([&softmax.0, &logistic.0].map(|model| saved(model).get("bias").len()), [2, 1]);
}

#[test]
fn weights_are_rows_dropped_or_repeated() {
    let weights: Vec<usize> = (0..90).map(|row| if row < 6 { 1 } else { [0, 1, 3, 1, 3][row % 5] }).collect();
    let copies: Vec<usize> = (0..90).flat_map(|row| vec![row; weights[row]]).collect();
    let plain = methods().into_iter().filter(|method| method.0 != Kind::Pairs).map(|method| (method, false));
    each(plain.chain(classifiers().map(|method| (method, true))), |&(method, balanced)| {
        let (data, options) = (method.data((90, 5, 3), 2), TrainOptions { balanced, ..method.options(0.1) });
        let weighted =
            data.clone().with_weights(weights.iter().map(|&weight| weight as f32).collect()).unwrap();
        let repeated = data.select(&copies);
        let [(a, first), (b, second)] =
            [&weighted, &repeated].map(|data| fitted(data, &tight(options.clone())));
        assert_same_optimum(first.objective, second.objective);
        assert_same_optimum(objective(&a, &repeated, &options), second.objective);
        assert_close(&saved(&a).get("weight"), &saved(&b).get("weight"), 2e-2);
    });
}

#[test]
fn the_unit_of_the_weights_does_not_matter() {
    each(methods(), |method| {
        let (data, options) = (method.data((50, 4, 3), 3), method.options(0.1));
        let right = certified(&data, &options).1.objective;
        for weight in [1e-30, 1e37] {
            let data = data.clone().with_weights(vec![weight; 50]).unwrap();
            assert_same_optimum(certified(&data, &options).1.objective, right);
        }
    });
}

#[test]
fn a_class_whose_rows_weigh_nothing_is_dropped() {
    let data = dataset(vec![0., 1., 2., 3., 4., 5.], 1, Targets::classes(["a", "a", "b", "b", "c", "c"]));
    let model = fitted(&data.with_weights(vec![1., 1., 0., 0., 1., 1.]).unwrap(), &SOFTMAX.options(0.1)).0;
    assert_eq!(model.inputs().names, ["a", "c"]);
}

#[test]
fn least_squares_without_a_penalty_copes_with_collinear_columns() {
    let data = peers::real_data("diabetes", Task::Regress);
    let wider =
        rows_of(data.features()).into_iter().flat_map(|row| [&row[..], &[row[0], row[2] + row[3]]].concat());
    let wider = dataset(wider.collect(), 12, data.targets().clone());
    let (model, fit) = fitted(&wider, &RIDGE.options(0.0));
    assert!(!fit.converged && fit.gap.is_none());
    assert_same_optimum(
        objective(&model, &wider, &RIDGE.options(0.0)),
        fitted(&data, &RIDGE.options(0.0)).1.objective,
    );
}
