//! One program, so that it is linked once. Run it with `tests/run rust [FILTER]`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

/// Makes two tests of a function that takes a [`Deployment`](im_tests::Deployment).
macro_rules! on_both_setups {
    ($test:ident) => {
        on_both_setups!($test, "");
    };
    ($test:ident, $toml:expr) => {
        mod $test {
            #[tokio::test]
            async fn in_one_process() {
                super::$test(im_tests::Deployment::single($toml).await).await;
            }

            #[tokio::test]
            async fn in_a_cluster() {
                super::$test(im_tests::Deployment::cluster($toml).await).await;
            }
        }
    };
}

mod chat;
mod command_line;
mod contracts;
mod delivery;

mod gateway;
mod outages;
mod scenarios;
mod store;
