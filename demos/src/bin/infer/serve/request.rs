//! Parses and checks the body of `POST /v1/embeddings`.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::answer::Encoding;
use super::limits::{Limits, MAX_INPUTS};
use super::model::Model;
use super::refusal::Refusal;

const FORMS: &str = "`input` to be a text, a list of token ids, or a list of either";

/// A setting that was passed over would change the result silently, so unknown fields are refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `input`")]
struct Fields {
    input: Inputs,
    encoding_format: Option<Encoding>,
    dimensions: Option<usize>,
    #[serde(rename = "model")]
    _model: Option<String>,
    #[serde(rename = "user")]
    _user: Option<String>,
}

pub struct Request {
    pub inputs: Vec<Input>,
    pub encoding: Encoding,
}

pub enum Input {
    Text(String),
    Tokens(Vec<u32>),
}

impl Request {
    pub fn parse(body: &[u8], model: &Model, limits: &Limits) -> Result<Self, Refusal> {
        let fields: Fields = serde_json::from_slice(body)
            .map_err(|error| Refusal::invalid(format!("the body is not valid: {error}")))?;
        let Inputs(inputs) = fields.input;
        if let Some(asked) = fields.dimensions.filter(|&n| n != model.dimensions) {
            let has = model.dimensions;
            let cause =
                format!("`dimensions` is {asked}, but this model gives {has}; leave it out");
            return Err(Refusal::invalid(cause).of("dimensions"));
        }
        check_inputs(&inputs, model, limits).map_err(|refusal| refusal.of("input"))?;
        let encoding = fields.encoding_format.unwrap_or_default();
        Ok(Self { inputs, encoding })
    }
}

fn check_inputs(inputs: &[Input], model: &Model, limits: &Limits) -> Result<(), Refusal> {
    if inputs.is_empty() {
        return Err(Refusal::invalid("`input` is an empty list"));
    }
    if inputs.len() > MAX_INPUTS {
        return Err(Refusal::too_large(format!(
            "there are over {MAX_INPUTS} inputs; send fewer at a time"
        )));
    }
    for (index, input) in inputs.iter().enumerate() {
        match input {
            Input::Text(text) if text.len() > limits.max_text => {
                let (bytes, most, read) = (text.len(), limits.max_text, model.max_length);
                return Err(Refusal::too_large(format!(
                    "input {index} has {bytes} bytes, and the limit is {most} (--max-text); \
                     split it, since the model reads only {read} tokens"
                )));
            }
            Input::Text(_) => {}
            Input::Tokens(ids) => (model.check_tokens)(ids)
                .map_err(|error| Refusal::invalid(format!("input {index}: {error:#}")))?,
        }
    }
    Ok(())
}

impl Input {
    /// It errs on the high side, as if each byte were a token, with two more to frame them.
    pub fn estimate_tokens(&self, model: &Model) -> usize {
        match self {
            Self::Text(text) => (text.len() + 2).min(model.max_length),
            Self::Tokens(ids) => ids.len(),
        }
    }
}

/// The four forms of `input`, read in one pass. An untagged enum would first build a tree that is
/// many times the body's size, and could not say what was wrong.
struct Inputs(Vec<Input>);

/// One element of the list.
enum Element {
    Input(Input),
    Id(u32),
}

impl<'de> Deserialize<'de> for Inputs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(InputsVisitor).map(Self)
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ElementVisitor)
    }
}

struct InputsVisitor;

impl<'de> Visitor<'de> for InputsVisitor {
    type Value = Vec<Input>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![Input::Text(text.into())])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let (mut inputs, mut ids) = (Vec::new(), Vec::new());
        while let Some(element) = list.next_element()? {
            match element {
                Element::Id(id) => ids.push(id),
                // One too many is enough to have the request refused.
                Element::Input(_) if inputs.len() > MAX_INPUTS => {}
                Element::Input(input) => inputs.push(input),
            }
        }
        match (inputs.is_empty(), ids.is_empty()) {
            (_, true) => Ok(inputs),
            (true, false) => Ok(vec![Input::Tokens(ids)]),
            (false, false) => Err(de::Error::custom(
                "`input` mixes token ids with whole inputs",
            )),
        }
    }
}

struct ElementVisitor;

impl<'de> Visitor<'de> for ElementVisitor {
    type Value = Element;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Element, E> {
        Ok(Element::Input(Input::Text(text.into())))
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<Element, E> {
        u32::deserialize(de::value::U64Deserializer::new(id)).map(Element::Id)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Element, A::Error> {
        let ids = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
        Ok(Element::Input(Input::Tokens(ids)))
    }
}
