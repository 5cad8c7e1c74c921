//! tokio's futures go on inside a context that is entered from a tokio task, with default features.

use crate::support::*;

#[test]
fn tokios_futures_do_not_run_out_of_budget_inside_block_on() {
    on_every_backend(|backend| {
        needs_real("a tokio runtime");
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let spend = async {
                for _ in 0..1000 {
                    tokio::task::consume_budget().await;
                }
            };
            shared(backend).block_on(spend).unwrap();
        });
    });
}
