//! Rows and options that cannot be trained on.

use crate::*;

#[test]
fn options_that_make_no_sense_are_refused_with_the_valid_choices() {
    type Change = fn(&mut TrainOptions);
    let cases: [(Task, Change, &[&str]); 14] = [
        (
            Task::Regress,
            |o| o.loss = Some(Loss::Softmax),
            &["`loss: Softmax`", "`Squared`, `EpsilonInsensitive`"],
        ),
        (
            Task::Classify,
            |o| o.loss = Some(Loss::EpsilonInsensitive),
            &["`Softmax`, `Hinge`", "`task: Regress`"],
        ),
        (Task::Multilabel, |o| o.loss = Some(Loss::HingeMax), &["`loss: HingeMax`", "`Logistic`, `Hinge`"]),
        (Task::Rank, |o| o.loss = Some(Loss::Squared), &["`SquaredHinge`, `Hinge`, `Logistic`"]),
        (
            Task::Classify,
            |o| (o.loss, o.multiclass) = (Some(Loss::Softmax), Some(Multiclass::Ecoc)),
            &["`multiclass: Ecoc`", "`Logistic`"],
        ),
        (Task::Regress, |o| o.model = ModelKind::Knn, &["`model: Knn`", "`model: Linear`"]),
        (Task::Regress, |o| o.balanced = true, &["`balanced`", "`task: Classify`"]),
        (Task::Outliers, |o| o.l2 = vec![1.0], &["`l2`", "`nu`"]),
        (Task::Outliers, |o| o.nu = Some(0.0), &["`nu`", "above 0"]),
        (Task::Classify, |o| o.gamma = vec![1.0], &["`gamma`", "`basis: Rbf`"]),
        (Task::Classify, |o| o.l2 = vec![-1.0], &["`l2`", "from 0"]),
        (Task::Classify, |o| o.l2 = vec![f64::NAN], &["`l2`", "from 0"]),
        (Task::Classify, |o| o.folds = Some(1), &["`folds`", "from 2"]),
        (Task::Classify, |o| o.tolerance = 0.0, &["`tolerance`", "above 0"]),
    ];
    for (task, change, words) in cases {
        let mut options = TrainOptions::default();
        change(&mut options);
        assert_refused(options.check(task), words);
    }
}

#[test]
fn rows_that_teach_nothing_are_refused() {
    each(methods(), |method| {
        let (data, options) = (method.data((20, 2, 2), 1), method.automatic());
        assert_refused(train(&data.select(&[]), &options), &["no rows"]);
        assert_refused(train(&data.with_weights(vec![0.0; 20]).unwrap(), &options), &["weight 0"]);
        let level = dataset(vec![1., 2., 3.], 1, method.sides(&[true; 3]));
        match method.0 {
            Kind::Classes(_) => assert_refused(train(&level, &options), &["`1`", "second class"]),
            Kind::Relevance | Kind::Pairs => assert_refused(train(&level, &options), &["no pairs"]),
            _ => {}
        }
    });
    let three = SOFTMAX.data((20, 2, 3), 1);
    assert_refused(train(&three, &TrainOptions { folds: Some(50), ..Default::default() }), &["`folds`"]);
    assert_refused(
        train(&three, &TrainOptions { model: ModelKind::RiskScore, ..Default::default() }),
        &["two classes"],
    );
}

#[test]
fn every_model_refuses_rows_of_another_width_or_with_bad_numbers() {
    each(model_files::every_kind(), |(_, data, options)| {
        let (model, columns) = (train(data, options).unwrap().0, data.features().columns());
        assert_refused(model.predict(&Matrix::from_vec(vec![0f32; 9], 9).unwrap()), &["features", "9"]);
        for bad in [f32::NAN, f32::INFINITY] {
            let mut values = vec![0.0; 2 * columns];
            values[columns + 1] = bad;
            assert_refused(model.predict(&Matrix::from_vec(values, columns).unwrap()), &["row 1, column 1"]);
        }
        assert_eq!(model.predict(&data.features().select(&[])).unwrap().rows(), 0);
    });
}
