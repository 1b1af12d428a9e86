use rand::RngExt;

use super::*;
use crate::cluster::Alone;
use crate::{ImageShape, Targets};

/// Noisy waves, as bytes.
fn pictures(count: usize, [channels, height, width]: [usize; 3]) -> Dataset {
    let (shape, mut random) = (ImageShape { channels, height, width }, crate::system::random::seeded(1));
    let mut pixels = Vec::new();
    for _ in 0..count * channels {
        let [down, across] = [0; 2].map(|_| random.random_range(-1.0..1.0));
        let wave = |at: usize| (down * (at / width) as f32 + across * (at % width) as f32).sin();
        pixels.extend(
            (0..height * width).map(|at| (100.0 * wave(at) + random.random_range(100.0..155.0)) as u8),
        );
    }
    let features = Matrix::from_vec(pixels, shape.features()).unwrap().with_unit(1.0 / 255.0);
    let data = Dataset::new(features, Targets::classes(["a", "b"].into_iter().cycle().take(count)));
    data.unwrap().with_schema(Schema::Image(shape)).unwrap()
}

fn features(basis: &Patches, pictures: &Matrix) -> Vec<f32> {
    basis.features(pictures, &Device::Cpu, &|_| {}).unwrap().to_vec()
}

fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

#[test]
fn kernel_and_tensors_agree_on_every_shape() {
    for shape in [[1, 4, 4], [1, 8, 8], [3, 7, 19], [2, 11, 10], [3, 32, 32], [1, 131, 140]] {
        for (size, symmetric, views) in [(5, false, 1), (19, true, 1), (6, false, 9), (7, true, 4)] {
            let data = pictures(3, shape);
            let basis = Patches::fit(&data, size, symmetric, 0, &Alone).unwrap().with_views(views);
            assert!(basis.views.is_sound(&basis.geometry), "{shape:?}");
            let (fast, module) = (features(&basis, &data.features), basis.module(&Device::Cpu).unwrap());
            let plain = module.forward(&data.features.to_tensor(&Device::Cpu).unwrap()).unwrap();
            let plain: Vec<f32> = plain.flatten_all().unwrap().to_vec1().unwrap();
            assert!(largest_difference(&fast, &plain) < 1.5 / LEVELS, "{shape:?}");
            assert!(plain.iter().any(|&feature| feature > 0.3), "{shape:?}");

            let mut bytes = vec![0; 2 * basis.size()];
            basis.extract_on(&module, &Device::Cpu, &data.features, 1, 1, &mut bytes).unwrap();
            let rounded: Vec<f32> = bytes.into_iter().map(|byte| f32::from(byte) / LEVELS).collect();
            assert!(largest_difference(&rounded, &plain[basis.size()..]) < 0.51 / LEVELS, "{shape:?}");
        }
    }
}

#[test]
fn only_a_symmetric_basis_ignores_a_mirror() {
    for shape in [[1, 8, 8], [3, 12, 17], [3, 32, 32]] {
        let data = pictures(4, shape);
        let mut pixels = data.features.to_vec();
        pixels.chunks_exact_mut(shape[2]).for_each(<[f32]>::reverse);
        let mirrored = Matrix::from_vec(pixels, data.features.columns()).unwrap();
        for (symmetric, views) in
            [(false, 1), (false, 5)].into_iter().chain((1..=MOST_VIEWS).map(|views| (true, views)))
        {
            let basis = Patches::fit(&data, 16, symmetric, 0, &Alone).unwrap().with_views(views);
            let change = largest_difference(&features(&basis, &data.features), &features(&basis, &mirrored));
            assert_eq!(change < 1.5 / LEVELS, symmetric, "{shape:?} changes by {change}");
        }
    }
}

#[test]
fn regions_cover_every_patch() {
    for side in SHORTEST_SIDE..200 {
        let geometry = Geometry::new(ImageShape { channels: 1, height: side, width: side + 3 });
        assert!(geometry.is_sound());
        for (axis, count) in geometry.positions().into_iter().enumerate() {
            assert!((0..count).all(|at| geometry.regions().iter().any(|region| region[axis].contains(&at))));
        }
    }
}

#[test]
fn blank_pictures_have_zero_features() {
    let mut data = pictures(2, [1, 8, 8]);
    data.features = Matrix::from_vec(vec![0.7f32; 128], 64).unwrap();
    let basis = Patches::fit(&data, 8, false, 0, &Alone).unwrap();
    assert!(features(&basis, &data.features).iter().all(|&feature| feature == 0.0));
}

/// The central region is far from the edges, so there a view must equal the picture that is really shifted.
#[test]
fn a_view_has_the_features_of_the_shifted_picture() {
    let data = pictures(2, [1, 32, 32]);
    let plain = Patches::fit(&data, 8, true, 0, &Alone).unwrap();
    let (basis, pixels) = (plain.clone().with_views(4), data.features.to_vec());
    let views = basis.features_of_views(&data.features, &Device::Cpu, &|_| {}).unwrap().to_vec();
    let (size, shift) = (basis.size(), basis.views.shift as isize);
    for (view, [down, across]) in [[-1, -1], [-1, 1], [1, -1], [1, 1]].into_iter().enumerate() {
        let from = |at: isize| pixels[(1024 + (at + shift * (32 * down + across)).rem_euclid(1024)) as usize];
        let right = features(&plain, &Matrix::from_vec((0..1024).map(from).collect(), 1024).unwrap());
        let central = 4 * size / 9..5 * size / 9;
        assert!(
            largest_difference(&views[(4 + view) * size..][central.clone()], &right[central]) < 1.5 / LEVELS
        );
    }
    let mut bytes = vec![0; views.len()];
    basis
        .extract_on(&basis.module(&Device::Cpu).unwrap(), &Device::Cpu, &data.features, 0, 4, &mut bytes)
        .unwrap();
    let by_tensors: Vec<f32> = bytes.into_iter().map(|byte| f32::from(byte) / LEVELS).collect();
    assert!(largest_difference(&by_tensors, &views) < 1.5 / LEVELS);
}
