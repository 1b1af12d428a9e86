//! Which architecture `config.json` describes, and what its tensors are called.

use serde::Deserialize;

use super::files::{Files, unreadable};
use crate::Result;
use crate::error::refuse;

const FILE: &str = "config.json";
const SUPPORTED: &str = "bert, distilbert, roberta, xlm-roberta, camembert, mpnet, vit or dinov2";
/// The most tokens in one text or picture.
pub(super) const MOST_TOKENS: usize = 8192;
/// Far above any encoder's sizes, and low enough that their products cannot overflow.
const LARGEST_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Bert,
    DistilBert,
    Roberta,
    MpNet,
    Vit,
    Dinov2,
}

/// The names of a block's tensors, after the block's own.
pub(super) struct Names {
    pub blocks: &'static str,
    pub qkv: [&'static str; 3],
    pub mix: &'static str,
    pub up: &'static str,
    pub down: &'static str,
    pub norms: [&'static str; 2],
}

impl Family {
    pub fn takes_pictures(self) -> bool {
        matches!(self, Self::Vit | Self::Dinov2)
    }

    pub fn names(self) -> Names {
        let bert = Names {
            blocks: "encoder.layer",
            qkv: ["attention.self.query", "attention.self.key", "attention.self.value"],
            mix: "attention.output.dense",
            up: "intermediate.dense",
            down: "output.dense",
            norms: ["attention.output.LayerNorm", "output.LayerNorm"],
        };
        let qkv = ["attention.attention.query", "attention.attention.key", "attention.attention.value"];
        match self {
            Self::Bert | Self::Roberta => bert,
            Self::DistilBert => Names {
                blocks: "transformer.layer",
                qkv: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
                mix: "attention.out_lin",
                up: "ffn.lin1",
                down: "ffn.lin2",
                norms: ["sa_layer_norm", "output_layer_norm"],
            },
            Self::MpNet => Names {
                qkv: ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
                mix: "attention.attn.o",
                norms: ["attention.LayerNorm", "output.LayerNorm"],
                ..bert
            },
            Self::Vit => Names { qkv, norms: ["layernorm_before", "layernorm_after"], ..bert },
            Self::Dinov2 => Names { qkv, up: "mlp.fc1", down: "mlp.fc2", norms: ["norm1", "norm2"], ..bert },
        }
    }
}

/// The settings that the tensors' shapes do not show.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Config {
    #[serde(rename = "hidden_size", alias = "dim")]
    pub width: usize,
    #[serde(rename = "num_hidden_layers", alias = "n_layers")]
    pub blocks: usize,
    #[serde(rename = "num_attention_heads", alias = "n_heads")]
    pub heads: usize,
    #[serde(rename = "layer_norm_eps", default = "bert_epsilon")]
    pub epsilon: f64,
    #[serde(rename = "max_position_embeddings", default)]
    pub positions: usize,
    pub pad_token_id: Option<u32>,
    #[serde(rename = "patch_size", default)]
    pub patch: usize,
}

fn bert_epsilon() -> f64 {
    1e-12
}

/// Refuses, by its name, whatever the block of `network.rs` would not compute.
pub(super) fn read(files: &mut Files) -> Result<(Family, Config)> {
    let json: serde_json::Value = files.json(FILE)?;
    let family = match json["model_type"].as_str() {
        Some("bert") => Family::Bert,
        Some("distilbert") => Family::DistilBert,
        Some("roberta" | "xlm-roberta" | "camembert") => Family::Roberta,
        Some("mpnet") => Family::MpNet,
        Some("vit") => Family::Vit,
        Some("dinov2") => Family::Dinov2,
        _ => {
            let name = ["model_type", "architecture"].iter().find_map(|&key| json[key].as_str());
            let name = name.map_or("unnamed".to_owned(), |name| format!("{name:?}"));
            refuse!(Model, "its architecture is {name}; choose an encoder of the type {SUPPORTED}")
        }
    };
    let only = [
        ("hidden_act", "gelu".into()),
        ("activation", "gelu".into()),
        ("position_embedding_type", "absolute".into()),
        ("is_decoder", false.into()),
        ("use_swiglu_ffn", false.into()),
        ("num_channels", serde_json::Value::from(3)),
    ];
    if let Some((key, value)) = only.iter().find(|(key, value)| !json[key].is_null() && json[key] != *value) {
        refuse!(Model, "its {key} is {}, and only {value} is supported; choose another encoder", json[key]);
    }
    if let Some(key) = ["auto_map", "quantization_config"].into_iter().find(|&key| !json[key].is_null()) {
        refuse!(Model, "its {key} asks for code of its own; choose an encoder of the plain type {SUPPORTED}");
    }
    let config: Config = serde_json::from_value(json).map_err(unreadable(FILE))?;
    let input = if family.takes_pictures() { config.patch } else { config.positions };
    let is_sound = [config.width, config.blocks, config.heads, input]
        .iter()
        .all(|size| (1..LARGEST_SIZE).contains(size));
    if !is_sound || !config.width.is_multiple_of(config.heads) || !(0.0..1.0).contains(&config.epsilon) {
        return Err(unreadable(FILE)("a size is missing or impossible"));
    }
    Ok((family, config))
}

impl Config {
    /// The position embedding of the first token. Some families keep the earlier ones for padding.
    pub fn first_position(&self, family: Family) -> usize {
        match family {
            Family::Roberta | Family::MpNet => self.pad_token_id.unwrap_or(1) as usize + 1,
            _ => 0,
        }
    }
}
