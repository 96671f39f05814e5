use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    reload::{flatten, merge},
    *,
};

fn parse(text: &str, environment: &[(&str, &str)]) -> Result<Config, String> {
    let environment = environment.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Source { environment, file: Some("longline.toml".into()), ..Source::default() }
        .parse(text)
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn variables_override_the_file_and_take_the_type_of_their_setting() {
    let environment = [("api_key", "0123"), ("limits.exempt", "10.0.0.0/8, ::1"), ("limits.devices_per_user", "7")];
    let config = parse("[limits]\ndevices_per_user = 2\nlogin_lock = '2m'", &environment).unwrap();
    assert_eq!(config.api_key.expose(), "0123");
    assert_eq!(
        (config.limits.exempt.len(), config.limits.devices_per_user, config.limits.login_lock.as_secs()),
        (2, 7, 120)
    );
}

#[test]
fn every_mistake_is_named() {
    for (text, environment, named) in [
        ("[limits]\ndevices = 2", &[][..], "limits.devices, in longline.toml"),
        ("[limit]\nx = 2", &[], "limit, in longline.toml"),
        ("[heartbeat]\nping_after = 'soon'", &[], "heartbeat.ping_after"),
        ("[heartbeat]\nping_after = '1h'", &[], "heartbeat.ping_after"),
        ("namespace = 'a.b'", &[], "namespace"),
        ("[log]\nlevel = 'loud'", &[], "log.level"),
        ("\napi_key = \"hunter2", &[], "line 2"),
        ("", &[("connect.listen", "8085")], "LONGLINE__CONNECT__LISTEN"),
        ("", &[("conect.listen", "127.0.0.1:1")], "LONGLINE__CONECT__LISTEN"),
        ("", &[("limits.exempt", "10.0.0.0/99")], "LONGLINE__LIMITS__EXEMPT"),
    ] {
        let error = parse(text, environment).err().unwrap();
        assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_with_a_byte_order_mark_and_crlf_reads_like_a_clean_one() {
    assert!(
        parse("\u{feff}[limits]\r\ndevices_per_user = 2\r\n", &[]) == parse("[limits]\ndevices_per_user = 2\n", &[])
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"\xff\xfe[\0l\0").unwrap();
    let error = Source { file: Some(file.path().into()), ..Source::default() }.load().err().unwrap();
    assert!(error.to_string().contains("UTF-8"));
}

#[test]
fn a_reload_takes_limits_and_names_what_needs_a_restart() {
    let wanted = parse("[limits]\ndevices_per_user = 2\n[connect]\nbacklog = 5", &[]).unwrap();
    let (merged, changed, held_back) = merge(&Config::default(), &wanted);
    assert_eq!((merged.limits.devices_per_user, merged.connect.backlog), (2, 4096));
    assert_eq!((changed, held_back), (vec!["limits.devices_per_user".to_owned()], vec!["connect.backlog".to_owned()]));
}

#[test]
fn the_manual_lists_every_setting_with_its_default() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md")).unwrap();
    let rows = manual.lines().filter_map(|line| {
        let mut cells = line.strip_prefix("| `")?.split('|').map(|cell| cell.trim().trim_matches('`').to_owned());
        Some((cells.next()?, cells.next()?))
    });
    // The keys of a list's entries have no one default.
    let listed: BTreeMap<_, _> = rows.filter(|(key, _)| !key.contains("[]")).collect();
    let actual = flatten(&Config::default()).into_iter().map(|(key, value)| match value {
        Value::Null => (key, String::new()),
        Value::String(text) => (key, text),
        Value::Array(items) => (key, if items.is_empty() { "" } else { "all" }.to_owned()),
        Value::Object(entries) if entries.is_empty() => (key, String::new()),
        other => (key, other.to_string()),
    });
    assert_eq!(listed, actual.collect());
}
