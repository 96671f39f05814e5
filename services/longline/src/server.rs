//! Both services in one process: the same code as in a cluster, calling each other directly.

use std::process::ExitCode;

use im_business::Role;
use im_connect::Business;
use im_runtime::{Process, config::Source};

pub(crate) fn run(source: Source, role: Role) -> ExitCode {
    let process =
        Process { name: "longline", source, ops_listen: |config| ("connect.ops_listen", config.connect.ops_listen) };
    process.run(async |runtime| {
        let config = runtime.owned_config();
        let verifier = im_auth::Verifier::start(&config.auth)?;
        let (sockets, http) = (im_connect::Listeners::bind(&config)?, im_business::Listeners::bind(&config, role)?);
        let cluster = runtime.join_cluster().await?;
        let business = im_business::start(runtime.clone(), cluster.clone(), verifier.clone(), http).await?;
        let gateway =
            im_connect::start(runtime, cluster, verifier, Business::in_process(business.in_process()), sockets).await?;
        if role == Role::Dev {
            crate::dev::announce(&config)?;
        }
        Ok(async {
            gateway.drain().await;
            business.drain().await;
        })
    })
}
