//! Deleting events that are older than they are kept, in small steps beside live traffic.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use im_chat::{Extra, Write, records::Conversation};
use im_proto::{ConversationId, now_ms, v1::Error};
use im_runtime::config::Retention;

use crate::Service;

pub(crate) async fn run(service: Arc<Service>) {
    let settings = service.runtime.config().retention.clone();
    let ages = [settings.direct, settings.groups, settings.devices]
        .into_iter()
        .chain(settings.kinds.values().map(|age| **age));
    let Some(shortest) = ages.filter(|age| !age.is_zero()).min() else { return };
    loop {
        // Instances that started together do not all sweep together.
        tokio::time::sleep(settings.interval.mul_f64(rand::random_range(0.5..1.0))).await;
        if let Err(error) = sweep(&service, &settings, shortest).await {
            tracing::warn!(%error, "retention was interrupted, and goes on next time");
        }
    }
}

/// Zero is for ever.
fn kept_for(conversation: &Conversation, settings: &Retention) -> Duration {
    match &conversation.group {
        Some(group) => settings.kinds.get(&group.kind).map_or(settings.groups, |age| **age),
        None if conversation.is_device_log => settings.devices,
        None => settings.direct,
    }
}

fn ago(age: Duration) -> i64 {
    now_ms().saturating_sub_unsigned(age.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Looks at a 256th of the conversations at a time, so that no query runs long.
async fn sweep(service: &Service, settings: &Retention, shortest: Duration) -> Result<(), Error> {
    let mut after = ConversationId([0; 16]);
    for first_byte in 0..=u8::MAX {
        let last = ConversationId(std::array::from_fn(|index| if index == 0 { first_byte } else { u8::MAX }));
        while after < last {
            let aged = service
                .database
                .aged_conversations(after, last, ago(shortest))
                .await
                .map_err(|error| service.store_failed(error))?;
            after = aged.last().map_or(last, |(id, _)| *id);
            let ages = aged
                .into_iter()
                .map(|(id, conversation)| (id, conversation.oldest_at, kept_for(&conversation, settings)));
            let due: Vec<_> = ages.filter(|(_, oldest_at, age)| !age.is_zero() && *oldest_at < ago(*age)).collect();
            let expire = |(id, _, age)| async move {
                let before = ago(age);
                while let Extra::GoOnAfter(Some(_)) = service.write(Write::expire(id, before)).await?.extra {}
                Ok(())
            };
            stream::iter(due).map(Ok::<_, Error>).try_for_each_concurrent(2, expire).await?;
        }
    }
    Ok(())
}
