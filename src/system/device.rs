//! Choosing the device that tensors live on.

use candle_core::Device;

use crate::Result;
use crate::error::refuse;
use crate::message::setting;

/// Opens `cpu`, `cuda` or `cuda:N`. It never falls back to another device.
pub fn open_device(name: &str) -> Result<Device> {
    let ordinal = match name.to_ascii_lowercase().as_str() {
        "cpu" => return Ok(Device::Cpu),
        "cuda" => Some(0),
        other => other.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()),
    };
    let Some(ordinal) = ordinal else {
        refuse!(Options, "there is no device `{name}`; choose cpu, cuda or cuda:N")
    };
    if !cfg!(feature = "cuda") {
        refuse!(
            Device,
            [
                "this build has no CUDA support; install it again with `--features cuda`, or use ",
                setting("device", Device::Cpu)
            ]
        );
    }
    Device::new_cuda(ordinal).or_else(|mut cause| {
        while let candle_core::Error::WithBacktrace { inner, .. } = cause {
            cause = *inner;
        }
        refuse!(
            Device,
            [
                "no usable CUDA card {ordinal} was found ({cause}); check the driver, or use ",
                setting("device", Device::Cpu)
            ]
        )
    })
}

/// The memory free on a card. The CPU gives `None`: its features are in memory or mapped already.
pub(crate) fn free_bytes(device: &Device) -> Result<Option<usize>> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(card) => {
            let (free, _) = card.cuda_stream().context().mem_get_info().map_err(candle_core::Error::wrap)?;
            Ok(Some(free))
        }
        _ => Ok(None),
    }
}
