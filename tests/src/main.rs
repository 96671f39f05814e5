//! The runs that take too long to be tests. `tests/run` builds this, and installs what it needs.

use clap::Parser;
use im_tests::{
    compare::Compare,
    endurance::{Hold, Overload, Soak},
    faults::Faults,
    survey::Survey,
};

#[derive(Parser)]
enum Run {
    /// Check the six promises while parts fail
    Faults(Faults),
    /// Offer three times what the cluster can take
    Overload(Overload),
    /// Look for what grows under steady traffic
    Soak(Soak),
    /// Hold 100,000 connections
    Hold(Hold),
    /// Measure Longline and its peers
    Compare(Compare),
    /// Time each feature through each interface
    Survey(Survey),
}

fn main() -> anyhow::Result<()> {
    let run = Run::parse();
    // Where the load has one core to itself, it is this thread that is moved there.
    let mut runtime = match run {
        Run::Overload(_) | Run::Compare(_) | Run::Survey(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    runtime.enable_all().build()?.block_on(async {
        match run {
            Run::Faults(faults) => faults.run().await,
            Run::Overload(overload) => overload.run().await,
            Run::Soak(soak) => soak.run().await,
            Run::Hold(hold) => hold.run().await,
            Run::Compare(compare) => compare.run().await,
            Run::Survey(survey) => survey.run().await,
        }
    })
}
