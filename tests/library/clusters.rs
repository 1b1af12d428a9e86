//! Several processes, played by threads, against one.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use candle_linear::cluster::Cluster;
use candle_linear::{Select, Training};

use crate::*;

/// A channel to and from every rank, so that a rank which ends early fails the others at once.
struct Rank {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
}

impl Cluster for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn sum(&self, values: &mut [f64]) {
        let parts = self.gather_bytes(bytemuck::cast_slice(values).to_vec());
        values.fill(0.0);
        for part in parts {
            assert_eq!(part.len(), size_of_val(values), "the ranks are out of step");
            values
                .iter_mut()
                .zip(bytemuck::pod_collect_to_vec::<_, f64>(&part))
                .for_each(|(sum, part)| *sum += part);
        }
    }

    fn gather_bytes(&self, bytes: Vec<u8>) -> Vec<Vec<u8>> {
        self.to.iter().for_each(|to| to.send(bytes.clone()).unwrap());
        self.from.iter().map(|from| from.recv().unwrap()).collect()
    }
}

pub fn train_shares(shares: &[Dataset], options: &TrainOptions) -> candle_linear::Result<(Model, Training)> {
    let mut ranks: Vec<_> =
        (0..shares.len()).map(|rank| Rank { rank, to: Vec::new(), from: Vec::new() }).collect();
    for pair in 0..shares.len().pow(2) {
        let (to, from) = channel();
        ranks[pair / shares.len()].to.push(to);
        ranks[pair % shares.len()].from.push(from);
    }
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for (rank, share) in ranks.into_iter().zip(shares) {
            let results = &results;
            scope.spawn(move || {
                let result = train_with(share, options, &|_| {}, &rank);
                results.lock().unwrap().push(result);
            });
        }
    });
    let mut results = results.into_inner().unwrap().into_iter().collect::<Result<Vec<_>, _>>()?;
    assert!(
        results.iter().all(|result| saved(&result.0) == saved(&results[0].0)),
        "the ranks' models differ"
    );
    Ok(results.swap_remove(0))
}

/// Uneven shares that keep groups whole. The first has never heard of class 1.
pub fn shares(data: &Dataset, count: usize) -> Vec<Dataset> {
    let owner = |row: usize| match data.targets() {
        Targets::Classes { labels, .. } if labels[row] == 1 => count - 1,
        Targets::Relevance { groups, .. } => (groups[row] as usize % 7 / 2).min(count - 1),
        _ => (row % 7 / 2).min(count - 1),
    };
    let share = |rank: usize| {
        let share = data.select(&(0..data.rows()).filter(|&row| owner(row) == rank).collect::<Vec<_>>());
        let Targets::Classes { labels, .. } = share.targets() else { return share };
        let own = Dataset::new(share.features().clone(), Targets::classes(labels)).unwrap();
        share.weights().map_or(own.clone(), |weights| own.with_weights(weights.to_vec()).unwrap())
    };
    (0..count).map(share).collect()
}

#[test]
fn uneven_shares_reach_the_optimum_of_one_process() {
    each(methods().into_iter().filter(|method| method.0 != Kind::Pairs), |method| {
        let plain = method.data((140, 6, 3), 1);
        let weighted = plain.clone().with_weights((0..140).map(|row| (row % 4) as f32).collect()).unwrap();
        let options = method.options(1e-2);
        let balanced = matches!(method.0, Kind::Classes(_));
        let settings = [
            (2, with_features(&plain, sparse(plain.features())), options.clone()),
            (2, plain, TrainOptions { backend: Some(Backend::Tensor), ..options.clone() }),
            (3, weighted, TrainOptions { balanced, ..options }),
        ];
        for (count, data, options) in settings {
            let (model, training) = train_shares(&shares(&data, count), &options).unwrap();
            let (alone, right) = certified(&data, &options);
            assert!(training.fit.unwrap().converged && training.rows_per_rank.len() == count);
            assert_eq!(model.inputs(), alone.inputs());
            assert_same_optimum(objective(&model, &data, &options), right.objective);
        }
    });
}

#[test]
fn shares_choose_a_penalty_and_a_basis_together() {
    let methods = [SOFTMAX, HINGE, RIDGE, Method(Kind::Relevance, Loss::SquaredHinge)];
    each(methods.into_iter().flat_map(|method| [(method, 2), (method, 3)]), |&(method, count)| {
        let data = method.data((280, 6, 3), 2);
        // Chosen by their loss, regression targets share one λ.
        let automatic =
            TrainOptions { select: (method == RIDGE).then_some(Select::Loss), ..method.automatic() };
        let (model, training) = train_shares(&shares(&data, count), &automatic).unwrap();
        let (fit, sizes) =
            (training.fit.unwrap(), shares(&data, count).iter().map(Dataset::rows).collect::<Vec<_>>());
        assert_eq!(training.rows_per_rank, sizes);
        assert_same_optimum(fit.objective, certified(&data, &method.options(fit.l2)).1.objective);
        assert_close(&[headline(&model, &data)], &[headline(&fitted(&data, &automatic).0, &data)], 0.05);

        let rbf = TrainOptions { basis: Some(BasisKind::Rbf), basis_size: Some(20), ..automatic };
        let (model, training) = train_shares(&shares(&data, count), &rbf).unwrap();
        assert_same_optimum(training.fit.unwrap().objective, objective(&model, &data, &rbf));
    });
}

#[test]
fn shares_validate_like_one_process() {
    let methods = [SOFTMAX, RIDGE, Method(Kind::LabelSets, Loss::Logistic)];
    each(
        methods.into_iter().flat_map(|method| [0, 1, 2].map(|split| (method, split))),
        |&(method, split)| {
            let data = method.data((200, 6, 3), 2);
            let data = match split {
                0 => data.select(&(0..400).map(|row| row % 200).collect::<Vec<_>>()),
                1 => data.with_groups((0..200).map(|row| row % 23).collect()).unwrap(),
                _ => data.with_times((0..200).map(|row| f64::from(row % 23)).collect()).unwrap(),
            };
            let parts = [0..70, 70..data.rows()].map(|rows| data.select(&rows.collect::<Vec<_>>()));
            let [shared, alone] =
                [train_shares(&parts, &method.automatic()), train(&data, &method.automatic())]
                    .map(|run| run.unwrap().1);
            assert_same_optimum(shared.fit.unwrap().objective, alone.fit.unwrap().objective);
            let [shared, alone] = [shared.validation.unwrap(), alone.validation.unwrap()];
            assert_eq!(shared.split, alone.split);
            assert_close(&[shared.metrics.headline().1], &[alone.metrics.headline().1], 0.01);
        },
    );
}

#[test]
fn a_process_may_have_no_rows() {
    each(methods(), |method| {
        let (data, options) = (method.data((50, 4, 3), 3), method.options(1e-2));
        let training = train_shares(&[data.select(&[]), data.clone()], &options).unwrap().1;
        assert_same_optimum(training.fit.unwrap().objective, certified(&data, &options).1.objective);
    });
}

#[test]
fn what_cannot_be_split_is_refused_on_every_rank() {
    let [narrow, wide] = [3, 4].map(|columns| SOFTMAX.data((30, columns, 2), 4));
    for (model, name) in [(ModelKind::Knn, "`model: Knn`"), (ModelKind::RiskScore, "`model: RiskScore`")] {
        assert_refused(
            train_shares(&shares(&wide, 2), &TrainOptions { model, ..Default::default() }),
            &[name, "split"],
        );
    }
    assert_refused(train_shares(&[narrow, wide], &Default::default()), &["process 1", "4 columns against 3"]);
}

#[test]
fn shares_learn_the_patch_basis_of_one_process() {
    let shape = candle_linear::ImageShape { channels: 1, height: 6, width: 6 };
    let data = SOFTMAX.data((90, 36, 3), 5).with_schema(candle_linear::Schema::Image(shape)).unwrap();
    let options =
        TrainOptions { basis: Some(BasisKind::Patches), basis_size: Some(8), ..SOFTMAX.options(0.1) };
    let shares = [0..0, 0..30, 30..90].map(|rows| data.select(&rows.collect::<Vec<_>>()));
    let training = train_shares(&shares, &options).unwrap().1;
    assert_same_optimum(training.fit.unwrap().objective, certified(&data, &options).1.objective);
}

#[test]
fn shares_of_free_text_count_terms_over_all_processes() {
    let text = |row: usize| format!("w{} w{} only{}", row % 6, row * row % 23, row / 2);
    let texts: Vec<String> = (0..90).map(text).collect();
    let data = Dataset::from_texts(&texts, Targets::classes((0..90).map(|row| row % 6 / 2))).unwrap();
    let options = TrainOptions { l2: vec![1e-2, 1e-3], ..Default::default() };
    let losses = |training: Training| -> Vec<f64> {
        training.validation.unwrap().candidates.iter().map(|candidate| candidate.loss.unwrap()).collect()
    };
    let alone = losses(train(&data, &options).unwrap().1);
    let shares = [0..20, 20..90].map(|rows| data.select(&rows.collect::<Vec<_>>()));
    let shared = losses(train_shares(&shares, &options).unwrap().1);
    assert!(alone.iter().zip(&shared).all(|(a, b)| (a / b - 1.0).abs() < 0.02), "{alone:?} {shared:?}");
}
