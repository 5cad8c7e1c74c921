//! The tests that cannot run on a simulated host, besides those that meet a refusal by themselves.

/// Each reason, with its tests as `suite::module::test`, or the start of that.
const SKIPPED: &[(&str, &[&str])] = &[
    (
        "it needs signals, child processes, devices, local sockets or a host loop",
        &[
            "executors::hosting::",
            "objects::children::",
            "objects::devices::",
            "objects::gateway::",
            "objects::unix_streams::",
            "objects::windows::",
            "signals::",
        ],
    ),
    (
        "it needs real sockets",
        &[
            "core::tcp::handing_a_listener_back",
            "core::true_ends::a_connection_that_was_reset_does_not_go_back_to_std",
            "model::faults::",
            "objects::segments::many_datagrams_share_a_system_call",
            "objects::segments::where_the_system_refuses",
            "objects::wildcards::",
            "platforms::selectors::",
            "platforms::sockets::a_datagram_socket_is_refused",
            "platforms::sockets::a_listener_holds_more_connections",
        ],
    ),
    (
        "it needs real files, links or devices",
        &[
            "ecosystem::adapters::small_writes_to_a_file",
            "files::opening::unix::the_null_device",
            "files::paths::stat_agrees_with_std",
            "files::paths::stat_follows_a_link",
            "files::sending::unix::",
            "files::streamed::a_file_that_refuses_offsets",
            "files::streamed::an_adopted_file",
            "objects::lending::",
        ],
    ),
    (
        "it expects a file to be sent while no thread runs its context",
        &["files::sending::a_dropped_send_that_has_begun"],
    ),
    (
        "it is about a limit of Windows, and the simulator follows Linux",
        &["platforms::endings::a_cancelled_write_fails_every_kind"],
    ),
    (
        "it reads the real clock",
        &[
            "core::timers::a_timer_that_a_handler_overran",
            "executors::priorities::a_high_timer_and_a_high_post",
            "streams::wall::a_timer_on_the_systems_clock",
            "streams::wall::waits_end_by_a_cancel",
        ],
    ),
    (
        "it is about the names, identities or thread-locals of real threads",
        &[
            "executors::pools::a_set_runs_local_work",
            "executors::pools::a_task_awaits_a_closure_on_a_pool",
            "executors::pools::contexts_and_pools_can_be_dropped_by_a_thread_local",
            "executors::stackful::a_coroutine_never_outlives_a_thread_local",
            "platforms::teardown::a_context_can_be_dropped_by_a_thread_local",
        ],
    ),
    (
        "its threads wait for each other by spinning, or with a channel or a lock of `std`",
        &[
            "core::observing::taking_a_blocked_threads_job",
            "core::shrinking::a_receive_follows_the_thread",
            "core::threads::a_blocked_handler_holds_up_no_bystander",
            "core::threads::a_busy_thread_still_serves",
            "core::threads::a_bystander_is_taken_over",
            "core::threads::no_wake_",
            "core::threads::operations_survive_the_exit",
            "core::threads::two_chains_of_blocking_handlers",
            "core::true_ends::a_reset_that_races_the_first_read",
            "core::timers::a_timer_armed_from_another_thread",
            "executors::pools::a_pool_or_a_set_can_be_dropped_by_its_own_handler",
            "executors::priorities::jobs_that_are_taken_from_a_blocked_thread",
            "executors::spawn_blocking::blocking_functions_run_side_by_side",
        ],
    ),
    (
        "it computes until a deadline, and simulated jobs take next to no time",
        &["ecosystem::tls_deadlines::a_transport_that_is_always_ready"],
    ),
    ("it needs a tokio runtime", &["executors::tokio_"]),
    ("it counts allocations, and the simulated system makes some of its own", &["memory::"]),
];

pub(super) fn reason(test: &str) -> Option<&'static str> {
    let test = format!("{}::{test}", env!("CARGO_CRATE_NAME"));
    let is_listed = |tests: &[&str]| tests.iter().any(|start| test.starts_with(start));
    SKIPPED.iter().find(|(_, tests)| is_listed(tests)).map(|(reason, _)| *reason)
}
