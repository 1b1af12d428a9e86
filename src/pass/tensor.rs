//! The same pass in candle tensors, on any device: the losses' formulas, differentiated by autodiff.
//!
//! Autodiff stops at the scores. The product with the features is written out, because candle's own
//! backward step for `matmul` would also form the features' gradient, which is as large as the data.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor, Var};

use super::{Batch, Evaluator, Pass, Request};
use crate::Result;
use crate::simd::Precision;
use crate::simd::vector::update;
use crate::system::device::free_bytes;
use crate::tensors::sum_rows;

pub(crate) struct Tensors {
    batch: Arc<Batch>,
    device: Device,
    pieces: Vec<Piece>,
    /// The last pass's bias, for each segment.
    bias: Vec<Tensor>,
    /// [outputs, columns], and what the next pass adds to them.
    weights: Vec<f64>,
    step: Option<Vec<f32>>,
    /// The last gradient, and the totals of its slopes.
    gradient: Vec<f64>,
    totals: Vec<f64>,
}

/// A block of rows on the device.
struct Piece {
    segment: usize,
    rows: Range<usize>,
    /// Stored numbers and their unit, unless the device is full and they are sent on each use.
    resident: Option<(Tensor, f64)>,
    targets: Vec<Tensor>,
    weights: Option<Tensor>,
    /// The scores without the bias.
    products: Tensor,
    multipliers: Option<Tensor>,
}

impl Tensors {
    pub(crate) fn new(batch: Arc<Batch>, device: &Device) -> Result<Self> {
        // Every row's scores and multipliers stay on the device. Half of the rest is left for widened blocks and autodiff.
        let rows = batch.features.rows();
        let state = size_of::<f32>() * (rows * batch.loss.width() + batch.loss.duals_before(rows));
        let room = free_bytes(device)?.map_or(0, |free| free.saturating_sub(state) / 2);
        Self::with_room(batch, device, room, if device.is_cpu() { 1 << 21 } else { 1 << 26 })
    }

    /// Keeps up to `room` bytes of features on the device, in blocks of about `block` numbers.
    pub(crate) fn with_room(
        batch: Arc<Batch>,
        device: &Device,
        mut room: usize,
        block: usize,
    ) -> Result<Self> {
        let (features, loss) = (&batch.features, &*batch.loss);
        let size = block.div_ceil(features.columns().max(loss.width()));
        let mut pieces = Vec::new();
        for (segment, part) in batch.segments.iter().enumerate() {
            for rows in loss.blocks(part.rows.clone(), size) {
                let own = features.select(&rows.clone().collect::<Vec<_>>());
                let left = room.checked_sub(own.bytes_on(device));
                room = left.unwrap_or(0);
                let duals = loss.duals_of(&rows).len();
                pieces.push(Piece {
                    segment,
                    resident: left.map(|_| own.to_narrow_tensor(device)).transpose()?,
                    targets: loss.targets(rows.clone(), device)?,
                    weights: None,
                    products: Tensor::zeros((rows.len(), loss.width()), DType::F32, device)?,
                    multipliers: (duals > 0).then(|| Tensor::zeros(duals, DType::F32, device)).transpose()?,
                    rows,
                });
            }
        }
        let weights = vec![0.0; batch.outputs * features.columns()];
        let (bias, gradient, totals) = (Vec::new(), Vec::new(), Vec::new());
        Ok(Self { batch, device: device.clone(), pieces, bias, weights, step: None, gradient, totals })
    }

    /// Each segment's rows of a matrix [outputs, columns].
    fn by_segment(&self, all: &[f64]) -> Result<Vec<Tensor>> {
        let columns = all.len() / self.batch.outputs;
        let all: Vec<f32> = all.iter().map(|&value| value as f32).collect();
        let shape = (self.batch.loss.width(), columns);
        let send = |segment: &crate::problem::Segment| {
            Ok(Tensor::from_vec(segment.pick(&all, columns), shape, &self.device)?)
        };
        self.batch.segments.iter().map(send).collect()
    }

    /// Some rows, in rising order, as `f32`.
    fn gather(&self, mut rows: &[usize]) -> Result<Tensor> {
        let mut parts = Vec::new();
        for piece in &self.pieces {
            let inside;
            (inside, rows) = rows.split_at(rows.partition_point(|&row| row < piece.rows.end));
            let (stored, unit) = match &piece.resident {
                _ if inside.is_empty() => continue,
                Some((stored, unit)) => {
                    let places = Tensor::from_iter(
                        inside.iter().map(|row| (row - piece.rows.start) as u32),
                        &self.device,
                    )?;
                    (stored.index_select(&places, 0)?, *unit)
                }
                None => upload(&self.batch, inside.iter().copied(), &self.device)?,
            };
            parts.push((stored.to_dtype(DType::F32)? * unit)?);
        }
        Ok(Tensor::cat(&parts, 0)?)
    }
}

fn upload(batch: &Batch, rows: impl Iterator<Item = usize>, device: &Device) -> Result<(Tensor, f64)> {
    batch.features.select(&rows.collect::<Vec<_>>()).to_narrow_tensor(device)
}

impl Piece {
    /// Value, minorant, distance and bias gradient, followed by the weights' gradient if it is wanted.
    fn pass(
        &mut self,
        batch: &Batch,
        weights: Option<&Tensor>,
        bias: &Tensor,
        request: Request,
    ) -> Result<Tensor> {
        let mut features = None;
        if weights.is_some() || request.gradient.is_some() {
            let sent =
                self.resident.clone().map_or_else(|| upload(batch, self.rows.clone(), bias.device()), Ok)?;
            features = Some((sent.0.to_dtype(DType::F32)?, sent.1));
        }
        if let (Some(weights), Some((features, unit))) = (weights, &features) {
            self.products = (features.matmul(&weights.t()?)? * *unit)?;
        }
        let scores = Var::from_tensor(&self.products.broadcast_add(&bias.t()?)?)?;
        let value = batch.loss.formula(&scores, &self.targets)?;
        let (mut minorant, mut distance) = (value.clone(), value.zeros_like()?);
        if let Some(multipliers) = &mut self.multipliers {
            let smoothed = batch.loss.smoothed(&scores, &self.targets, multipliers, request.mu)?;
            (minorant, distance) = (smoothed.minorant, smoothed.distance);
            if request.gradient.is_none() {
                *multipliers = smoothed.duals.detach();
            }
        }
        let weigh = |each: Tensor| self.weights.as_ref().map_or(Ok(each.clone()), |weights| &each * weights);
        let terms = [weigh(value)?, weigh(minorant)?, weigh(distance)?];
        // The backward step of a vector is that of its sum.
        let slopes = terms[1].backward()?.remove(&scores).map_or_else(|| scores.zeros_like(), Ok)?.detach();

        let total = |each: &Tensor| sum_rows(&each.detach().to_dtype(DType::F64)?);
        let sums = Tensor::cat(&[total(&Tensor::stack(&terms, 1)?)?, total(&slopes)?], 0)?;
        let Some((features, unit)) = request.gradient.and(features) else { return Ok(sums) };
        let gradient = (slopes.t()?.matmul(&features)?.to_dtype(DType::F64)? * unit)?;
        Ok(Tensor::cat(&[sums, gradient.flatten_all()?], 0)?)
    }
}

impl Evaluator for Tensors {
    fn weigh(&mut self, row_weights: Option<Arc<[f32]>>) -> Result<()> {
        for piece in &mut self.pieces {
            let own =
                row_weights.as_ref().map(|weights| Tensor::new(&weights[piece.rows.clone()], &self.device));
            piece.weights = own.transpose()?;
        }
        Ok(())
    }

    fn prepare(&mut self, step: &mut [f32], _: Precision) {
        self.step = Some(step.to_vec());
    }

    fn pass(&mut self, request: Request) -> Result<Pass> {
        let mut weights = None;
        if let Some(step) = self.step.take() {
            update(&mut self.weights, &step, |weight, step| weight + f64::from(step));
            weights = Some(self.by_segment(&self.weights)?);
        }
        self.bias = self.by_segment(request.bias)?;
        let batch = &*self.batch;
        let mut totals: Vec<Option<Tensor>> = vec![None; batch.segments.len()];
        for piece in &mut self.pieces {
            let at = piece.segment;
            let sums = piece.pass(batch, weights.as_ref().map(|all| &all[at]), &self.bias[at], request)?;
            totals[at] = Some(totals[at].take().map_or(Ok(sums.clone()), |total| total + sums)?);
        }
        let mut pass = Pass::zeros(batch.outputs);
        let mut gradient = request.gradient.map(|_| vec![0.0; self.weights.len()]);
        for (segment, total) in batch.segments.iter().zip(totals) {
            let Some(total) = total else { continue };
            let total = total.to_vec1::<f64>()?;
            let (bias_gradient, sums) = total[3..].split_at(segment.outputs.len());
            let bias_gradient = bias_gradient.to_vec();
            pass.add(
                segment,
                &Pass { value: total[0], minorant: total[1], distance: total[2], bias_gradient },
            );
            gradient.iter_mut().for_each(|gradient| segment.add_to(gradient, sums));
        }
        if let Some(gradient) = gradient {
            (self.gradient, self.totals) = (gradient, pass.bias_gradient.clone());
        }
        Ok(pass)
    }

    fn gradient(&self, gradient: &mut [f64]) -> Vec<f64> {
        update(gradient, &self.gradient, |sum, own| sum + own);
        self.totals.clone()
    }

    fn restart(&mut self) {
        self.weights.fill(0.0);
        self.step = Some(vec![0.0; self.weights.len()]);
    }

    fn state(&self) -> Result<[Cow<'_, [f32]>; 2]> {
        let (mut scores, mut multipliers) = (Vec::new(), Vec::new());
        for piece in &self.pieces {
            scores.extend(
                piece
                    .products
                    .broadcast_add(&self.bias[piece.segment].t()?)?
                    .flatten_all()?
                    .to_vec1::<f32>()?,
            );
            multipliers.extend(piece.multipliers.as_ref().map_or(Ok(Vec::new()), Tensor::to_vec1::<f32>)?);
        }
        Ok([scores.into(), multipliers.into()])
    }

    fn project(&self, rows: &[usize], vectors: &mut [f32], _: Precision) -> Result<Vec<f32>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let vectors = Tensor::from_slice(vectors, ((), self.batch.features.columns()), &self.device)?;
        Ok(self.gather(rows)?.matmul(&vectors.t()?)?.flatten_all()?.to_vec1()?)
    }

    fn combine(
        &self,
        rows: &[usize],
        coefficients: &[f32],
        count: usize,
        _: Precision,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        if rows.is_empty() {
            return Ok((vec![0.0; count * self.batch.features.columns()], vec![0.0; count]));
        }
        let coefficients = Tensor::from_slice(coefficients, (rows.len(), count), &self.device)?;
        let sums = coefficients.t()?.matmul(&self.gather(rows)?)?.flatten_all()?.to_dtype(DType::F64)?;
        Ok((sums.to_vec1()?, sum_rows(&coefficients.to_dtype(DType::F64)?)?.to_vec1()?))
    }
}
