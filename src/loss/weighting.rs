//! From the rows' losses `ℓ` to the result: `f ℓ` for each row, `Σ f ℓ`, or the mean `Σ f ℓ / Σ n`.
//!
//! A row's factor `f` and its count `n` are both 1, until weights or padding change them.

use std::ops::Range;

use candle_core::{DType, Device, Result, Shape, Tensor, bail};

use super::{Options, Reduction, working_type};
use crate::simd::math;
use crate::tensors::Elements;
use crate::tensors::cast;
use crate::tensors::sum_rows;

#[derive(Clone)]
pub(super) struct Weighting {
    shape: Shape,
    pub(super) reduction: Reduction,
    /// The types of the sums, and of the result.
    pub(super) working: DType,
    result: DType,
    /// `[rows]`.
    factors: Option<Tensor>,
    counts: Option<Tensor>,
    /// The mean where nothing counts.
    pub(super) mean_of_nothing: f64,
}

impl Weighting {
    /// For `scores` whose rows have this `shape`.
    pub(super) fn new(scores: &Tensor, shape: &[usize], options: &Options) -> Result<Self> {
        if scores.elem_count() == 0 || !scores.dtype().is_float() {
            bail!("scores must be floats and not empty, but are {:?} {:?}", scores.dtype(), scores.dims());
        }
        let mut weighting = Self {
            shape: shape.into(),
            reduction: options.reduction,
            working: working_type(scores),
            result: scores.dtype(),
            factors: None,
            counts: None,
            mean_of_nothing: f64::NAN,
        };
        if let Some(weights) = &options.weights {
            if weights.dims() != shape {
                bail!("weights must have the shape {shape:?}, not {:?}", weights.dims());
            }
            weighting.weigh(weights)?;
            weighting.mean_of_nothing = 0.0;
        }
        Ok(weighting)
    }

    pub(super) fn rows(&self) -> usize {
        self.shape.elem_count()
    }

    /// Multiplies each row's factor by its number in `by`.
    pub(super) fn scale(&mut self, by: &Tensor) -> Result<()> {
        self.factors = Some(self.times(self.factors.as_ref(), by)?);
        Ok(())
    }

    /// Multiplies each row's count.
    pub(super) fn count(&mut self, by: &Tensor) -> Result<()> {
        self.counts = Some(self.times(self.counts.as_ref(), by)?);
        Ok(())
    }

    /// Multiplies both.
    pub(super) fn weigh(&mut self, by: &Tensor) -> Result<()> {
        let by = &cast(by, self.working)?;
        self.scale(by).and_then(|()| self.count(by))
    }

    fn times(&self, old: Option<&Tensor>, by: &Tensor) -> Result<Tensor> {
        let by = cast(by, self.working)?.flatten_all()?.contiguous()?;
        old.map_or(Ok(by.clone()), |old| old * by)
    }

    /// The result, from each row's loss `[rows]`, in tensor operations.
    pub(super) fn reduce(&self, each: &Tensor) -> Result<Tensor> {
        let each = self.factors.as_ref().map_or(Ok(each.clone()), |factors| each * factors)?;
        let result = match (self.reduction, &self.counts) {
            (Reduction::None, _) => each.reshape(&self.shape),
            (Reduction::Sum, _) => sum_rows(&each),
            (Reduction::Mean, None) => sum_rows(&each)? / self.rows() as f64,
            (Reduction::Mean, Some(counts)) => {
                let (divisor, is_empty) = divisor(counts)?;
                let nothing =
                    is_empty.where_cond(&filled(&divisor, self.mean_of_nothing)?, &divisor.zeros_like()?)?;
                (sum_rows(&each)? / divisor)? + nothing
            }
        };
        self.finish(result?)
    }

    /// The slope of the result in each row's loss, `[rows]`.
    pub(super) fn slopes(&self, device: &Device) -> Result<Tensor> {
        let factors =
            self.factors.clone().map_or_else(|| Tensor::ones(self.rows(), self.working, device), Ok)?;
        match (self.reduction, &self.counts) {
            (Reduction::Mean, None) => factors / self.rows() as f64,
            (Reduction::Mean, Some(counts)) => factors.broadcast_div(&divisor(counts)?.0),
            _ => Ok(factors),
        }
    }

    /// Gives a result the type of the scores.
    pub(super) fn finish(&self, result: Tensor) -> Result<Tensor> {
        result.to_dtype(self.result)
    }

    /// The same slopes for a kernel, times the gradient `upstream` of the result.
    pub(super) fn coefficients(&self, upstream: Option<&Tensor>) -> Result<Coefficients> {
        let total = match (self.reduction, &self.counts) {
            (Reduction::Mean, None) => self.rows() as f64,
            (Reduction::Mean, Some(counts)) => math::sum_f64(Elements::of(counts)?.get()?),
            _ => 1.0,
        };
        let upstream =
            upstream.map(|upstream| self.times(self.factors.as_ref(), &upstream.broadcast_as(&self.shape)?));
        Ok(Coefficients {
            each: upstream
                .transpose()?
                .as_ref()
                .or(self.factors.as_ref())
                .map(Tensor::to_vec1)
                .transpose()?,
            divisor: if total == 0.0 { 1.0 } else { total as f32 },
            offset: if total == 0.0 { self.mean_of_nothing } else { 0.0 },
        })
    }

    /// A kernel's result in `f32`, from the rows' losses times their coefficients: each of them if nothing is
    /// reduced, and else their `sum`.
    pub(super) fn result_of(&self, coefficients: &Coefficients, each: Vec<f32>, sum: f64) -> Result<Tensor> {
        match self.reduction {
            Reduction::None => Tensor::from_vec(each, &self.shape, &Device::Cpu),
            _ => Tensor::new((sum + coefficients.offset) as f32, &Device::Cpu),
        }
    }
}

/// The sum of the counts, or 1 if that is zero; and whether it is.
fn divisor(counts: &Tensor) -> Result<(Tensor, Tensor)> {
    let total = sum_rows(counts)?;
    let is_empty = total.eq(0.0)?;
    Ok((is_empty.where_cond(&total.ones_like()?, &total)?, is_empty))
}

/// A constant of the shape and type of `like`.
pub(super) fn filled(like: &Tensor, value: f64) -> Result<Tensor> {
    like.zeros_like()? + value
}

/// What a kernel multiplies each row's loss and slopes by.
pub(super) struct Coefficients {
    each: Option<Vec<f32>>,
    divisor: f32,
    /// Added to a reduced result.
    offset: f64,
}

impl Coefficients {
    pub(super) fn is_zero(&self, row: usize) -> bool {
        self.each.as_ref().is_some_and(|each| each[row] == 0.0)
    }

    /// Writes the `values` of some rows, each times its row's coefficient. Where that is zero so is the
    /// product, since padding may hold any number.
    #[inline(always)]
    pub(super) fn multiply(&self, rows: Range<usize>, values: &[f32], products: &mut [f32]) {
        let (width, common) = (values.len() / rows.len(), self.divisor.recip());
        let times = |value: f32, factor: f32| if factor == 0.0 { 0.0 } else { value * (factor * common) };
        let Some(each) = &self.each else { return math::map(values, products, |value| value * common) };
        if width == 1 {
            let pairs = values.iter().zip(&each[rows]);
            return products
                .iter_mut()
                .zip(pairs)
                .for_each(|(to, (&value, &factor))| *to = times(value, factor));
        }
        for ((values, products), &factor) in
            values.chunks_exact(width).zip(products.chunks_exact_mut(width)).zip(&each[rows])
        {
            math::map(values, products, |value| times(value, factor));
        }
    }
}
