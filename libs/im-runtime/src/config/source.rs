//! Reading the configuration: defaults, then a TOML file, then `LONGLINE__SECTION__KEY`.

use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use figment::{
    Figment,
    providers::{Env, Format as _, Serialized, Toml},
};
use serde_json::Value;

use super::Config;

const PREFIX: &str = "LONGLINE__";

#[derive(Clone, Default)]
pub struct Source {
    pub defaults: Config,
    pub file: Option<PathBuf>,
    /// Dotted keys with their values as they were typed.
    pub environment: Vec<(String, String)>,
}

impl Source {
    pub fn new(file: Option<PathBuf>) -> Self {
        let variables = Env::prefixed(PREFIX).split("__");
        let environment = variables.iter().map(|(key, value)| (key.as_str().to_owned(), value)).collect();
        Self { defaults: Config::default(), file, environment }
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        self.parse(&self.read()?)
    }

    pub(super) fn read(&self) -> anyhow::Result<String> {
        let Some(file) = &self.file else { return Ok(String::new()) };
        std::fs::read_to_string(file).with_context(|| format!("cannot read {} as UTF-8 text", file.display()))
    }

    pub(super) fn parse(&self, text: &str) -> anyhow::Result<Config> {
        let defaults = serde_json::to_value(&self.defaults)?;
        let mut figment = Figment::from(Serialized::defaults(&self.defaults)).merge(Toml::string(text));
        // Variables stay text until a setting asks for a type: by their look, a secret of digits
        // would become a number.
        for (key, value) in &self.environment {
            figment = match key.split('.').fold(&defaults, |section, name| &section[name]) {
                Value::Array(_) => {
                    let items: Vec<_> = value.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
                    figment.merge(Serialized::default(key, items))
                }
                _ => figment.merge(Serialized::default(key, value.trim())),
            };
        }
        let config: Config = figment.extract_lossy().map_err(|error| self.explain(error))?;
        config.check()?;
        Ok(config)
    }

    fn explain(&self, error: figment::Error) -> anyhow::Error {
        let key = error.path.join(".");
        let place = match self.environment.iter().find(|(name, _)| name.starts_with(&key) || key.starts_with(name)) {
            Some((name, _)) if !key.is_empty() => format!("{PREFIX}{}", name.to_uppercase().replace('.', "__")),
            _ => self.file.as_ref().map_or("the configuration".into(), |file| file.display().to_string()),
        };
        if !key.is_empty() {
            return anyhow!("{key}, in {place}: {}", error.kind);
        }
        // A syntax error quotes its line, which may hold a secret.
        let message = error.kind.to_string();
        let unquoted: Vec<_> = message.lines().filter(|line| !line.contains(" |")).collect();
        anyhow!("{place}: {}", unquoted.join(": "))
    }
}
