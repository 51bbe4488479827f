//! A model's chat template, rendered as transformers renders it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use crosswire_layers::Config;
use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value, json};

pub const CONFIG: &str = "tokenizer_config.json";
pub const TEMPLATE: &str = "chat_template.jinja";

/// Instructions that one rendering may take. Real templates need a few thousand.
const FUEL: u64 = 1_000_000;

pub struct Template {
    environment: Environment<'static>,
    path: PathBuf,
    variables: Map<String, Value>,
    system: Option<Value>,
}

impl Template {
    pub fn open(folder: &Path, system: Option<&str>) -> Result<Self> {
        let config = Config::open_optional(folder.join(CONFIG))?;
        let setting = |key| {
            config
                .as_ref()
                .map_or(Ok(None), |config| config.get::<Value>(key))
        };
        let mut path = folder.join(TEMPLATE);
        let source = if path.symlink_metadata().is_ok() {
            std::fs::read_to_string(&path).with_context(|| path.display().to_string())?
        } else {
            path.set_file_name(CONFIG);
            let source = setting("chat_template")?.and_then(default_template);
            source.with_context(|| {
                format!(
                    "--chat: the model has no chat template, in {TEMPLATE} or in {}",
                    path.display()
                )
            })?
        };

        let mut variables = Map::from_iter([("add_generation_prompt".into(), true.into())]);
        for key in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            // Older files store a token as an object.
            let token = setting(key)?.map(|token| token.get("content").unwrap_or(&token).clone());
            variables.extend(token.map(|token| (key.into(), token)));
        }
        variables.extend(["tools", "documents"].map(|key| (key.into(), Value::Null)));

        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(refusal(message))
        });
        // One moment for every prompt, so that a file's prompts agree on the date.
        let now = ZonedDateTime::now();
        environment.add_function("strftime_now", move |format: &str| {
            strtime::format(format, &now)
                .map_err(|error| refusal(format!("strftime_now({format:?}): {error}")))
        });
        // transformers' own `generation` block only marks text for training.
        let source = source
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace(" endgeneration ", " endwith ");
        let source = ["{% generation ", "{%- generation "]
            .iter()
            .fold(source, |source, tag| {
                source.replace(tag, &tag.replace("generation", "with"))
            });
        environment
            .add_template_owned("chat", source)
            .with_context(|| format!("the chat template in {}", path.display()))?;
        Ok(Self {
            environment,
            path,
            variables,
            system: system.map(|text| json!({"role": "system", "content": text})),
        })
    }

    /// The text of a conversation in which the assistant is about to answer `message`.
    pub fn apply(&self, message: &str) -> Result<String> {
        let messages = self
            .system
            .iter()
            .cloned()
            .chain([json!({"role": "user", "content": message})]);
        let mut variables = self.variables.clone();
        variables.insert("messages".into(), messages.collect());
        let rendered = self
            .environment
            .get_template("chat")
            .and_then(|template| template.render(variables));
        rendered.with_context(|| format!("the chat template in {}", self.path.display()))
    }
}

fn refusal(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}

/// The template itself, or the one named "default" in a list.
fn default_template(value: Value) -> Option<String> {
    let named = value
        .as_array()
        .and_then(|list| list.iter().find(|entry| entry["name"] == "default"));
    named
        .map_or(&value, |entry| &entry["template"])
        .as_str()
        .map(String::from)
}
