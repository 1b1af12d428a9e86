//! From a text to tokens, and the pooling that follows, as sentence-transformers configures them.

use serde::Deserialize;
use serde_json::Value;
use tokenizers::{PostProcessor, Tokenizer, TruncationDirection};

use super::config::{Config, Family, MOST_TOKENS};
use super::files::{Files, unreadable};
use super::network::Pooling;
use crate::error::refuse;
use crate::{Error, Result};

const TOKENIZER: &str = "tokenizer.json";
/// Cutting a text changes no token this far before the cut: WordPiece gives up on words of over 100 letters.
const MARGIN: usize = 128;
/// Few texts have longer tokens than this on average.
const TOKEN_BYTES: usize = 8;

pub(super) struct TextReader {
    tokenizer: Tokenizer,
    prompt: String,
    is_lower_case: bool,
    pub most_tokens: usize,
    pub padding: u32,
    /// The token that stands for whatever is not in the vocabulary.
    pub unknown: Option<u32>,
    pub pooling: Pooling,
    /// Whether embeddings are scaled to length 1.
    pub is_normalised: bool,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl TextReader {
    /// A model that sentence-transformers has not configured takes the mean of its tokens, as it does there.
    pub fn new(files: &mut Files, family: Family, config: &Config) -> Result<Self> {
        let mut settings = |name| files.find_json::<Value>(name).map(Option::unwrap_or_default);
        let (sentence, general) =
            (settings("sentence_bert_config.json")?, settings("config_sentence_transformers.json")?);
        let own = settings("tokenizer_config.json")?;
        let prompt =
            general["default_prompt_name"].as_str().and_then(|name| general["prompts"][name].as_str());
        let prompt = prompt.unwrap_or_default().to_owned();

        let (mut pooling, mut is_normalised) = (Pooling::Mean, false);
        for Module { path, class } in files.find_json::<Vec<Module>>("modules.json")?.unwrap_or_default() {
            match class.rsplit('.').next() {
                Some("Transformer") => {}
                Some("Pooling") => {
                    pooling = read_pooling(&files.json(&format!("{path}/config.json"))?, &prompt)?
                }
                Some("Normalize") => is_normalised = true,
                _ => refuse!(Model, "its module {class:?} is not supported; choose an encoder without one"),
            }
        }

        let asked = sentence["max_seq_length"].as_f64().or(own["model_max_length"].as_f64());
        let positions = config.positions.saturating_sub(config.first_position(family));
        let most_tokens = asked.map_or(positions, |asked| positions.min(asked as usize)).min(MOST_TOKENS);
        let Some(bytes) = files.find(TOKENIZER)? else {
            refuse!(Model, "there is no {TOKENIZER}; save the encoder again with a current transformers")
        };
        let mut tokenizer = Tokenizer::from_bytes(&*bytes).map_err(unreadable(TOKENIZER))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unreadable(TOKENIZER))?;
        if most_tokens <= special_tokens(&tokenizer) {
            refuse!(
                Model,
                "its limit of {most_tokens} tokens leaves no room for a text; raise max_seq_length"
            );
        }
        let token = |key: &str| tokenizer.token_to_id(own[key].as_str().or(own[key]["content"].as_str())?);
        let padding = token("pad_token").or(config.pad_token_id).unwrap_or(0);
        let unknown = token("unk_token").or_else(|| tokenizer.token_to_id("[UNK]"));
        let is_lower_case = sentence["do_lower_case"] == true;
        Ok(Self { tokenizer, prompt, is_lower_case, most_tokens, padding, unknown, pooling, is_normalised })
    }

    /// The first tokens of a text. Of a long one, only as much is read as those need.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let (text, enough) = (text.trim(), self.most_tokens + MARGIN);
        let mut end = text.floor_char_boundary(enough * TOKEN_BYTES);
        while end < text.len() && self.first_tokens(&text[..end], enough)?.len() < enough {
            end = text.floor_char_boundary(4 * end);
        }
        self.first_tokens(&text[..end], self.most_tokens)
    }

    fn first_tokens(&self, text: &str, count: usize) -> Result<Vec<u32>> {
        let text = [&self.prompt, text].concat();
        let text = if self.is_lower_case { text.to_lowercase() } else { text };
        let encoding = self.tokenizer.encode_fast(text, false).and_then(|mut encoding| {
            encoding.truncate(count - special_tokens(&self.tokenizer), 0, TruncationDirection::Right);
            encoding.take_overflowing();
            self.tokenizer.post_process(encoding, None, true)
        });
        let failure = |cause| Error::Data(format!("the tokeniser failed: {cause}").into());
        Ok(encoding.map_err(failure)?.get_ids().to_vec())
    }
}

fn special_tokens(tokenizer: &Tokenizer) -> usize {
    tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false))
}

/// Older files have a flag for each mode, and newer ones name it.
fn read_pooling(json: &Value, prompt: &str) -> Result<Pooling> {
    let flags = json.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
    let mut modes: Vec<&str> = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).collect();
    let named = &json["pooling_mode"];
    modes.extend(named.as_array().into_iter().flatten().chain([named]).filter_map(Value::as_str));
    if !prompt.is_empty() && json["include_prompt"] == false {
        refuse!(Model, "its pooling leaves out the prompt, which is not supported; choose another encoder");
    }
    Ok(match modes[..] {
        ["cls" | "cls_token"] => Pooling::First,
        ["mean" | "mean_tokens"] => Pooling::Mean,
        ["max" | "max_tokens"] => Pooling::Max,
        ["mean_sqrt_len_tokens"] => Pooling::RootMean,
        _ => refuse!(Model, "its pooling is {modes:?}; choose an encoder with one of cls, mean and max"),
    })
}
