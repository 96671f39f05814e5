//! Applying changes to the file while the process runs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::signal::unix::Signal;

use super::{Config, Source};
use crate::{Runtime, logs::Logs};

/// Reloads on SIGHUP, and when the file's content changes. Polling also follows a file that is
/// replaced by a rename or through a link, as Kubernetes does it.
pub(crate) async fn watch(source: Source, runtime: Runtime, logs: Logs, mut hangup: Signal) {
    let mut applied = source.read().ok();
    let mut previous = applied.clone();
    loop {
        let asked = tokio::time::timeout(Duration::from_millis(500), hangup.recv()).await.is_ok();
        let text = source.read();
        let current = text.as_ref().ok().cloned();
        // Only what stays the same for two looks: a file that is being written reads as half of one.
        let settled = std::mem::replace(&mut previous, current.clone()) == current;
        if !(asked || (settled && current != applied)) {
            continue;
        }
        applied = current;
        match text.and_then(|text| source.parse(&text)) {
            Ok(wanted) => {
                let (config, changed, held_back) = merge(&runtime.config(), &wanted);
                logs.set_level(&config.log.level);
                runtime.0.config.store(Arc::new(config));
                tracing::info!(changed = changed.join(", "), "reloaded the configuration");
                held_back.iter().for_each(|key| tracing::warn!("{key} has changed, and needs a restart"));
            }
            Err(error) => tracing::error!("keeping the old configuration: {error:#}"),
        }
    }
}

/// The running configuration with what can change at run time, the keys that did, and those that cannot.
pub(super) fn merge(running: &Config, wanted: &Config) -> (Config, Vec<String>, Vec<String>) {
    let Config { api_key, second_api_key, heartbeat, device_heartbeat, limits, devices, chat, .. } = wanted.clone();
    let mut merged =
        Config { api_key, second_api_key, heartbeat, device_heartbeat, limits, devices, chat, ..running.clone() };
    // A key that the start would have refused is not taken either.
    if merged.api_key.require("api_key").is_err() {
        merged.api_key = running.api_key.clone();
    }
    merged.log.level.clone_from(&wanted.log.level);
    let (changed, held_back) = (differences(running, &merged), differences(&merged, wanted));
    (merged, changed, held_back)
}

fn differences(old: &Config, new: &Config) -> Vec<String> {
    let (old, new) = (flatten(old), flatten(new));
    new.iter().filter(|(key, value)| old.get(*key) != Some(value)).map(|(key, _)| key.clone()).collect()
}

/// Every setting by its dotted key.
pub(super) fn flatten(config: &Config) -> BTreeMap<String, Value> {
    let Ok(Value::Object(sections)) = serde_json::to_value(config) else { return BTreeMap::new() };
    let settings = sections.into_iter().flat_map(|(name, value)| match value {
        Value::Object(section) => section.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect(),
        value => vec![(name, value)],
    });
    settings.collect()
}
